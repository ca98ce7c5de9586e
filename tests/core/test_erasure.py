import asyncio

import pytest
from google.protobuf.empty_pb2 import Empty

from evaltrail.core.errors import NotFound, Unavailable
from evaltrail.core.log.content import Records
from evaltrail.core.log.streams import Entity
from evaltrail.core.store.erasing import Edits, Eraser
from tests.core.notes import call, written

BOOK = Entity("book", "a")


def without(text):
    return lambda _event, _entry: Edits(records=lambda record: None if record == text else record)


async def erase(eraser, text, plan=None):
    async def command(turn):
        await turn.db.execute("DELETE FROM notes WHERE text = $1", text)
        await turn.record(written("a"))
        return Empty()

    await eraser.erase(call(), BOOK, plan or without(text.encode()), command)


async def stored(notes):
    """All that the content stream holds for the book."""
    data, after = b"", 0
    while message := await notes.store.content.next_of(BOOK, after):
        data, after = data + message.data, message.sequence
    return data


async def test_a_chunk_that_a_failed_command_left_goes_with_the_next_search(notes):
    await notes.write("kept")
    await notes.store.content.write(BOOK, Records([b"stray"]))
    seen = [list(records) async for _, records in Eraser(notes.store).read_all(call(), BOOK)]
    assert seen == [[b"kept"]]
    assert b"stray" not in await stored(notes)
    assert (await notes.rebuild(), await notes.read()) == ([], ["kept"])


async def test_a_sweep_does_not_take_the_chunks_of_a_writer_that_lost_its_lock(start_notes):
    slow, other = await start_notes(), await start_notes()
    await slow.write("first")
    append, is_held, swept = slow.store.journal.append, asyncio.Event(), asyncio.Event()

    async def late(*arguments):
        is_held.set()
        await swept.wait()
        return await append(*arguments)

    impatient = await start_notes(stall_seconds=1)
    impatient.store.journal.append = late
    writing = asyncio.create_task(impatient.write("late"))
    await is_held.wait()
    await erase(Eraser(other.store), "first")
    swept.set()
    (outcome,) = await asyncio.gather(writing, return_exceptions=True)

    assert await other.rebuild() == []
    assert await other.read() == (["late"] if outcome == 1 else [])


async def test_deletion_cut_short_by_a_crash_is_finished_later(notes):
    await notes.write("private")
    await notes.write("kept")
    crashing, erase_message = Eraser(notes.store), notes.store.content.erase

    async def crash(_sequence):
        raise Unavailable("crashed")

    notes.store.content.erase = crash
    with pytest.raises(Unavailable):
        await erase(crashing, "private")
    assert (await notes.rebuild(), await notes.read()) == ([], ["kept"])
    assert b"private" in await stored(notes)

    notes.store.content.erase = erase_message
    sweeping = asyncio.create_task(Eraser(notes.store).sweeping.run())
    async with asyncio.timeout(30):
        while not await notes.store.fetch("SELECT FROM sweeps"):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    sweeping.cancel()
    assert b"private" not in await stored(notes)


async def test_tables_that_missed_an_erasure_lose_the_text_when_they_catch_up(notes, db):
    await notes.write("private")
    saved = await db.fetchrow("SELECT revision, sequence, digest FROM entities")
    await notes.write("kept")
    await erase(Eraser(notes.store), "private")
    await db.execute("DELETE FROM notes; INSERT INTO notes (book, text) VALUES ('a', 'private')")
    await db.execute("UPDATE entities SET (revision, sequence, digest) = ($1, $2, $3)", *saved)

    assert await notes.write("next") == 2
    assert await notes.read() == ["kept", "next"]


async def test_an_erasure_that_another_overtakes_is_refused_and_loses_nothing(start_notes):
    first, second = await start_notes(), await start_notes()
    await first.append("one")
    await first.append("two")
    execute = first.store.execute

    async def after_the_other(*arguments):
        await erase(Eraser(second.store), "two")
        return await execute(*arguments)

    first.store.execute = after_the_other
    with pytest.raises(Unavailable, match="an erasure changed"):
        await erase(Eraser(first.store), "one")
    assert (await second.rebuild(), await second.read()) == ([], ["one"])


async def test_an_entity_erased_whole_takes_no_more_writes(notes):
    await notes.write("private")
    await Eraser(notes.store).erase_everything(call(), BOOK)
    assert (await notes.rebuild(), await notes.read(), await stored(notes)) == ([], [], b"")
    with pytest.raises(NotFound):
        await notes.append("late")


async def test_a_search_beside_a_writer_records_no_erasure(notes):
    await notes.write("first")
    append, is_held = notes.store.journal.append, asyncio.Event()
    execute, is_queued = notes.store.execute, asyncio.Event()

    async def held(*arguments):
        is_held.set()
        await is_queued.wait()
        return await append(*arguments)

    async def queued(*arguments):
        is_queued.set()
        return await execute(*arguments)

    notes.store.journal.append = held
    writing = asyncio.create_task(notes.write("under way"))
    await is_held.wait()
    notes.store.execute = queued
    async for _ in Eraser(notes.store).read_all(call(), BOOK):
        pass
    is_queued.set()
    assert await writing == 2
    assert await notes.store.erased_revision(BOOK) == 0
