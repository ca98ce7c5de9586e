import asyncio

import pytest

from evaltrail.core.errors import Conflict
from evaltrail.core.outages import OUTAGES
from evaltrail.core.store.projector import Projector
from evaltrail.core.store.store import POOL_SIZE


async def crash_after_the_append(notes, text, monkeypatch, **options):
    async def crash(*_):
        raise ConnectionResetError

    with monkeypatch.context() as patch:
        patch.setattr(Projector, "advance", crash)
        with pytest.raises(ConnectionResetError):
            await notes.write(text, **options)


@pytest.fixture
async def behind(notes, monkeypatch):
    """A service whose tables lack the second of two notes in the log."""
    await notes.write("first")
    await notes.read()
    await notes.stop_following()
    await crash_after_the_append(notes, "second", monkeypatch, key="k")
    assert await notes.read() == ["first"]
    return notes


async def test_a_write_on_tables_that_are_behind_catches_up_and_decides_again(behind):
    assert await behind.write("third") == 3
    assert await behind.read() == ["first", "second", "third"]


async def test_nothing_changed_is_not_decided_on_old_state(behind):
    async def unless_last(earlier):
        return earlier[-1] != "first"

    assert await behind.write("first", check=unless_last) == 3


async def test_a_refusal_is_not_decided_on_old_state(behind):
    async def needs_second(earlier):
        if "second" not in earlier:
            raise Conflict("too early")

    assert await behind.write("third", check=needs_second) == 3


async def test_a_repeat_of_the_crashed_request_is_not_written_twice(behind):
    assert await behind.write("second", key="k") == 2
    assert await behind.read() == ["first", "second"]


async def test_the_follower_applies_what_a_crash_left(notes, monkeypatch):
    await notes.read()
    await notes.write("first")
    await notes.stop_following()
    await crash_after_the_append(notes, "orphan", monkeypatch)
    await notes.start()
    assert await notes.read() == ["first", "orphan"]


async def test_an_idempotency_key_outlives_the_database(notes, db, service):
    await notes.write("once", key="k")
    await notes.write("other")
    await db.execute(f"DROP SCHEMA {service} CASCADE")
    await notes.store.following.refresh()

    assert await notes.write("once", key="k") == 1
    with pytest.raises(Conflict, match="different request"):
        await notes.write("changed", key="k")
    assert await notes.read() == ["once", "other"]


async def test_a_repeat_of_a_request_that_changed_nothing_still_changes_nothing(notes):
    async def if_any(earlier):
        return bool(earlier)

    assert await notes.write("x", key="k", check=if_any) == 0
    await notes.write("other")
    assert await notes.write("x", key="k", check=if_any) == 0


async def test_waiters_on_one_entity_starve_neither_reads_nor_other_entities(notes):
    release = asyncio.Event()

    async def wait(_earlier):
        await release.wait()

    waiters = [asyncio.create_task(notes.write("w", check=wait)) for _ in range(POOL_SIZE * 4)]
    await asyncio.sleep(0.1)
    assert await notes.write("free", book="b") == 1
    assert await notes.read() == []
    release.set()
    assert sorted(await asyncio.gather(*waiters)) == list(range(1, POOL_SIZE * 4 + 1))


async def test_a_paused_replica_loses_its_lock_and_cannot_write_on_waking(start_notes):
    paused, other = await start_notes(stall_seconds=1), await start_notes()
    holding, wake = asyncio.Event(), asyncio.Event()

    async def pause(_earlier):
        holding.set()
        await wake.wait()

    stale = asyncio.create_task(paused.write("stale", check=pause))
    await holding.wait()
    assert await other.write("fresh") == 1
    wake.set()
    with pytest.raises(OUTAGES):
        await stale
    assert await other.read() == ["fresh"]
    assert await other.store.journal.head() == 1


async def test_queued_writes_share_appends_and_each_keeps_its_audit_entry(notes, db):
    texts = [str(n) for n in range(300)]
    await asyncio.gather(*map(notes.append, texts))

    assert await notes.read() == texts
    assert await notes.store.journal.head() == 2
    assert await db.fetchval("SELECT count(*) FROM audit_events") == 300


async def test_two_replicas_take_turns_on_one_entity(start_notes):
    replicas = [await start_notes(), await start_notes()]
    counts = await asyncio.gather(*(replicas[n % 2].write(str(n)) for n in range(60)))
    assert sorted(counts) == list(range(1, 61))
