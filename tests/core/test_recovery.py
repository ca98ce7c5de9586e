import asyncio
import contextlib

import pytest

from evaltrail.core.errors import Damaged, Fatal
from evaltrail.core.log.streams import Entity
from evaltrail.core.outages import OUTAGES
from evaltrail.events.v1.envelope_pb2 import ChunkRef, Envelope

TABLES = ("notes", "entities", "envelopes", "audit_events", "follower")


async def first_answer(notes, book="a"):
    while True:
        with contextlib.suppress(*OUTAGES):
            return await notes.read(book)
        await asyncio.sleep(0)


async def test_after_postgres_loses_commits_the_first_answer_has_them(notes, db, service):
    await notes.write("first")
    for table in TABLES:
        await db.execute(f"CREATE TABLE old_{table} AS TABLE {table}")
    await notes.write("lost")
    await notes.read()
    await notes.store.following.refresh()

    async with db.transaction():  # What a failover to a lagging standby looks like.
        await db.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE application_name = $1",
            f"evaltrail-{service}",
        )
        for table in TABLES:
            await db.execute(f"DELETE FROM {table}; INSERT INTO {table} TABLE old_{table}")

    assert await first_answer(notes) == ["first", "lost"]


async def test_after_the_schema_is_dropped_the_first_answer_is_whole(notes, db, service):
    for n in range(50):
        await notes.write(str(n), book=f"book{n}")
    await notes.read()
    await db.execute(f"DROP SCHEMA {service} CASCADE")
    assert await first_answer(notes, "book49") == ["49"]


async def test_a_journal_behind_the_tables_stops_the_service(notes, nats):
    await notes.write("first")
    await notes.stop_following()
    await nats.jetstream().delete_stream(notes.store.journal.name)
    await notes.store.open()
    with pytest.raises(Fatal, match="ends at 0"):
        await notes.store.following.run()


async def test_an_entity_whose_content_is_missing_halts_alone(notes, nats, db, service):
    await notes.write("damaged")
    await notes.write("whole", book="b")
    await nats.jetstream().delete_msg(notes.store.content.name, 1)
    await db.execute(f"DROP SCHEMA {service} CASCADE")
    await notes.store.following.refresh()

    for attempt in (notes.read(), notes.write("more")):
        with pytest.raises(Damaged, match=r"book a is halted: message 1 .* is missing"):
            await attempt
    assert await notes.write("more", book="b") == 2


async def test_a_rebuild_from_a_damaged_log_says_so_and_keeps_the_tables(notes, nats):
    await notes.write("only copy")
    await nats.jetstream().delete_msg(notes.store.content.name, 1)

    (damage,) = await notes.rebuild()
    assert "book a" in damage
    assert await notes.read() == ["only copy"]


async def test_an_envelope_that_breaks_the_hash_chain_halts_its_entity(notes):
    await notes.write("first")
    forged = Envelope(entity_kind="book", entity_id="a", revision=2, previous_digest=b"wrong")
    await notes.store.journal.append(Entity("book", "a"), forged.SerializeToString(), 1)
    await notes.store.following.refresh()

    with pytest.raises(Damaged, match="does not follow revision 1"):
        await notes.read()


async def test_a_rebuild_mends_tables_that_were_changed_by_hand(notes, db):
    await notes.write("true")
    await db.execute("UPDATE notes SET text = 'false'")
    assert await notes.rebuild() == []
    assert await notes.read() == ["true"]


async def test_content_that_is_not_what_its_digest_says_is_damage(notes):
    await notes.write("true")
    await notes.write("false")
    named = Envelope.FromString((await notes.store.journal.get(1)).data).records[0]
    with pytest.raises(Damaged, match="altered"):
        await notes.store.content.read_one([ChunkRef(digest=named.digest, sequences=[2])])
