import asyncio

import pytest

from evaltrail.core import poller
from evaltrail.core.errors import Unauthenticated, Unavailable
from evaltrail.core.rpc import keyring as keyring_module
from evaltrail.core.rpc import sessions
from evaltrail.core.rpc.keyring import Keyring


@pytest.fixture
async def start_keyring(link, settings):
    tasks = []

    async def start():
        keyring = Keyring(link.client, settings)
        tasks.append(asyncio.create_task(keyring.following.run()))
        await keyring.following.refresh()
        return keyring

    yield start
    for task in tasks:
        task.cancel()


async def test_a_new_key_works_before_the_next_poll(start_keyring, new_api, monkeypatch):
    monkeypatch.setattr(keyring_module, "POLL_INTERVAL_SECONDS", 3600)
    keyring = await start_keyring()
    assert (await keyring.authenticate(new_api(name="new").key)).name == "new"


async def test_cut_off_from_nats_it_honours_keys_briefly_and_then_none(
    start_keyring, link, api, root, monkeypatch
):
    monkeypatch.setattr(keyring_module, "STALE_SECONDS_MAX", 2)
    keyring = await start_keyring()
    monkeypatch.setattr(poller, "REFRESH_SECONDS_MAX", 0.3)
    link.open.clear()
    assert (await keyring.authenticate(api.key)).id == api.key_id
    with pytest.raises(Unavailable):  # It cannot know that this one is not new.
        await keyring.authenticate("unknown")

    root.http.delete(f"keys/{api.key_id}")
    await asyncio.sleep(2)
    with pytest.raises(Unavailable):
        await keyring.authenticate(api.key)

    link.open.set()
    await keyring.following.refresh(10)
    with pytest.raises(Unauthenticated):
        await keyring.authenticate(api.key)


async def test_cut_off_from_nats_it_honours_a_session_briefly_and_then_not(
    start_keyring, link, api, monkeypatch
):
    monkeypatch.setattr(keyring_module, "STALE_SECONDS_MAX", 3600)
    patient = await start_keyring()
    monkeypatch.setattr(keyring_module, "STALE_SECONDS_MAX", 0)
    monkeypatch.setattr(sessions, "REFRESH_SECONDS_MAX", 0.3)
    impatient = await start_keyring()
    own_page = {"sec-fetch-site": "same-origin"}
    signed_in = api.http.post(f"{api.url}/sign-in", data={"key": api.key}, headers=own_page)
    (secret,) = signed_in.cookies.values()
    assert await patient.sessions.find(secret)
    link.open.clear()
    await asyncio.sleep(keyring_module.FRESH_SECONDS)
    assert (await patient.sessions.find(secret)).actor.id == api.key_id
    with pytest.raises(Unavailable):
        await impatient.sessions.find(secret)
    link.open.set()
