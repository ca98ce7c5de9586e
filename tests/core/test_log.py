import asyncio

import asyncpg
import pytest
from nats.js.errors import APIError

from evaltrail.core.errors import Unavailable
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log import journal, streams
from evaltrail.core.log.streams import Entity
from evaltrail.events.v1.envelope_pb2 import Envelope


async def test_equal_writes_are_all_stored_and_carry_no_message_id(notes, nats):
    for _ in range(3):
        await notes.write("same")
    await notes.rebuild()

    assert await notes.read() == ["same"] * 3
    for stream in (notes.store.journal, notes.store.content):
        stored = await nats.jetstream().get_msg(stream.name, 3)
        assert "Nats-Msg-Id" not in (stored.headers or {})


async def test_the_journal_refuses_deleting_and_purging(notes, nats):
    await notes.write("kept")
    with pytest.raises(APIError):
        await nats.jetstream().delete_msg(notes.store.journal.name, 1)
    with pytest.raises(APIError):
        await nats.jetstream().purge_stream(notes.store.journal.name)


async def test_the_journal_holds_no_content_and_equal_content_has_other_digests(notes):
    await notes.write("private words")
    await notes.write("private words")

    stored = [(await notes.store.journal.get(n)).data for n in (1, 2)]
    assert not any(b"private words" in data for data in stored)
    assert len({Envelope.FromString(data).records[0].digest for data in stored}) == 2


async def test_a_record_larger_than_a_message_comes_back_whole(notes):
    large = "0123456789" * (MEGABYTE // 3)
    await notes.write(large)
    await notes.rebuild()
    assert await notes.read() == [large]


async def test_an_oversize_message_is_refused_and_the_connection_lives(notes):
    with pytest.raises(ValueError, match="too large"):
        await notes.store.journal.append(Entity("book", "a"), bytes(MEGABYTE - 10), 0)
    assert await notes.write("after") == 1


async def test_an_event_that_cannot_be_projected_never_enters_the_log(notes):
    with pytest.raises(asyncpg.CheckViolationError):
        await notes.write("poison")
    assert await notes.store.journal.head() == 0


async def test_an_append_that_times_out_and_lands_later_counts_once(start_notes, link, monkeypatch):
    monkeypatch.setattr(streams, "REQUEST_SECONDS_MAX", 0.2)
    notes = await start_notes(link.client)
    link.hold_at = b".journal.book.a"
    asyncio.get_running_loop().call_later(0.7, link.open.set)

    assert await notes.write("late") == 1
    assert await notes.store.journal.head() == 1
    assert await notes.read() == ["late"]


async def test_an_append_that_lands_after_the_command_gave_up_is_found_by_its_repeat(
    start_notes, link, monkeypatch
):
    monkeypatch.setattr(streams, "REQUEST_SECONDS_MAX", 0.2)
    monkeypatch.setattr(journal, "APPEND_SECONDS_MAX", 0.3)
    notes = await start_notes(link.client)
    link.hold_at = b".journal.book.a"
    with pytest.raises(Unavailable):
        await notes.write("late", key="k")
    link.open.set()

    assert await notes.write("late", key="k") == 1
    assert await notes.read() == ["late"]
