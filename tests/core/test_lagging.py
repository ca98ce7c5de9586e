"""What a node of a NATS cluster can answer around an election. The drill meets the real thing."""

import asyncio
import json
from hashlib import sha256

import pytest
from nats.js.errors import APIError

from evaltrail.api.v1.access_pb2 import CreateProjectRequest
from evaltrail.api.v1.audit_pb2 import GetJournalEventRequest, ReadJournalRequest
from evaltrail.core.audit.trail import Trail
from evaltrail.core.errors import Damaged, Fatal, NotFound, Unavailable
from evaltrail.core.log import doubts
from evaltrail.core.log.doubts import Lagging
from evaltrail.core.log.journal import Journal
from evaltrail.core.log.streams import Entity
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.store.erasing import Eraser
from evaltrail.core.store.store import Store
from evaltrail.events.v1.envelope_pb2 import Envelope
from evaltrail.gateway.access.projection import ACCESS_PROJECTION
from evaltrail.gateway.access.service import AccessService
from tests.core.notes import BOOK, call
from tests.core.test_erasure import erase, stored

NO_MESSAGE = {"error": {"code": 404, "err_code": 10037}}
NO_STREAM = {"error": {"code": 404, "err_code": 10059}}
TOO_FEW_NODES = {"error": {"code": 400, "err_code": 10005}}
NO_LEADER = {"error": {"code": 503, "err_code": 10008}}


@pytest.fixture
def node(nats, monkeypatch):
    """NATS's answers say that it is one of three, and then pass through `node.says`."""
    real = nats.request

    async def request(subject, payload=b"", *arguments, **options):
        message = await real(subject, payload, *arguments, **options)
        reply = json.loads(message.data)
        if "config" in reply:
            reply["config"]["num_replicas"], reply["cluster"] = 3, {"leader": "nats-1"}
        message.data = json.dumps(request.says(subject, payload, reply)).encode()
        return message

    request.says = lambda _subject, _payload, reply: reply
    monkeypatch.setattr(nats, "request", request)
    return request


def ending_at(stream, last):
    def says(subject, _payload, reply):
        if subject.endswith(stream.name):
            if "state" in reply:
                reply["state"]["last_seq"] = last
            if reply.get("message", {}).get("seq", 0) > last:
                return NO_MESSAGE
        return reply

    return says


@pytest.fixture
async def notes(node, notes):
    await notes.write("first")
    await notes.write("second")
    await notes.read()  # Later, a new connection would wait for the follower.
    await notes.store.following.refresh()
    await notes.stop_following()
    return notes


async def test_a_journal_behind_the_tables_stops_the_service_only_once_that_has_lasted(
    notes, node, monkeypatch
):
    node.says = ending_at(notes.store.journal, 1)
    with pytest.raises(Lagging):
        await notes.store._follower.step()
    monkeypatch.setattr(doubts, "DOUBT_SECONDS", 0)
    with pytest.raises(Fatal, match="ends at 1"):
        await notes.store._follower.step()


async def test_content_is_missing_only_once_the_stream_has_reached_it(notes, node, nats):
    content = notes.store.content
    chunks = Envelope.FromString((await notes.store.journal.get(2)).data).records
    faithful, node.says = node.says, ending_at(content, 1)
    with pytest.raises(Lagging):
        await content.read_one(chunks)

    node.says = faithful
    assert await content.read_one(chunks) == b"second"
    await nats.jetstream().delete_msg(content.name, 2)
    with pytest.raises(Damaged, match="missing"):
        await content.read_one(chunks)


async def test_the_follower_passes_no_gap_that_it_has_not_filled(notes, node, db):
    last = (await notes.store.journal.get(2)).data
    third = Envelope.FromString(last)
    third.revision, third.previous_digest = 3, sha256(last).digest()
    await notes.store.journal.append(Entity("book", "a"), third.SerializeToString(), 2)
    faithful = node.says
    node.says = lambda _, asked, reply: NO_MESSAGE if b"next_by_subj" in asked else reply
    with pytest.raises(Lagging):
        await notes.store._follower.step()

    node.says = faithful
    await notes.store._follower.step()
    assert await db.fetchval("SELECT count(*) FROM notes") == 3


async def test_an_erasure_that_is_shown_part_of_the_journal_is_not_recorded(notes, node):
    faithful, node.says = node.says, ending_at(notes.store.journal, 1)
    with pytest.raises(Lagging):
        await erase(Eraser(notes.store), "second")
    node.says = faithful
    assert await notes.store.journal.head() == 2


async def test_a_sweep_that_is_shown_part_of_the_journal_deletes_nothing(notes, node):
    faithful, eraser = node.says, Eraser(notes.store)
    erasures_of = eraser._erasures_of

    async def then_lag(entity):
        erasures = await erasures_of(entity)
        if erasures.revision:
            node.says = ending_at(notes.store.journal, 1)
        return erasures

    eraser._erasures_of = then_lag
    with pytest.raises(Lagging):
        await erase(eraser, "first")
    node.says = faithful
    assert b"second" in await stored(notes)


async def test_tables_do_not_pass_an_erasure_that_the_content_has_yet_to_show(notes, node, db):
    saved = await db.fetchrow("SELECT revision, sequence, digest FROM entities")
    await erase(Eraser(notes.store), "second")
    await db.execute("INSERT INTO notes (book, text) VALUES ('a', 'second')")
    await db.execute("DELETE FROM envelopes WHERE sequence > $1", saved["sequence"])
    await db.execute("DELETE FROM audit_events")
    await db.execute("UPDATE entities SET (revision, sequence, digest) = ($1, $2, $3)", *saved)
    faithful = node.says
    node.says = lambda _, asked, reply: NO_MESSAGE if b"book-erasures" in asked else reply
    with pytest.raises(Unavailable):
        await notes.store._follower.step()

    node.says = faithful
    await notes.store._follower.step()
    assert [text for (text,) in await db.fetch("SELECT text FROM notes")] == ["first"]


async def test_an_erased_chunk_halts_nothing_though_the_erasure_was_not_shown(notes, node, db):
    await erase(Eraser(notes.store), "first")
    await db.execute("TRUNCATE notes, envelopes, audit_events, entities")
    await db.execute("UPDATE follower SET position = 0")
    faithful = node.says
    node.says = lambda _, asked, reply: NO_MESSAGE if b"book-erasures" in asked else reply
    with pytest.raises(Unavailable):
        await notes.store._follower.step()

    node.says = faithful
    await notes.store._follower.step()
    assert notes.store._follower.halted == {}
    assert [text for (text,) in await db.fetch("SELECT text FROM notes")] == ["second"]


async def test_an_event_that_never_was_is_not_taken_for_a_lag(notes):
    request = GetJournalEventRequest(query={"event_id": "notes-000000000009-000"})
    with pytest.raises(NotFound):
        await Trail("notes", notes.store, [BOOK], {}).get_journal_event(call(), request)


async def test_a_lag_does_not_cost_a_reader_of_the_trail_their_cursor(notes, node):
    trail = Trail("notes", notes.store, [BOOK], {})
    place = (await trail.read_journal(call(), ReadJournalRequest())).place
    node.says = ending_at(notes.store.journal, 1)
    notes.store.journal._last_published = 0  # As in a replica that wrote none of it.
    with pytest.raises(Lagging):
        await trail.read_journal(call(), ReadJournalRequest(after=place))


async def test_nothing_is_decided_on_keys_and_projects_older_than_the_tables(
    node, nats, settings, service
):
    store = await Store(settings, nats, service, [ACCESS_PROJECTION]).open()
    keyring, request = Keyring(nats, settings), CreateProjectRequest(name="taken")
    keyring.journal, access = store.journal, AccessService(store, keyring)
    node.says = lambda _, asked, reply: NO_MESSAGE if b"next_by_subj" in asked else reply
    following = asyncio.gather(store.following.run(), keyring.following.run())
    try:
        await access.create_project(call(), request)
        with pytest.raises(Lagging):
            await access.create_project(call(), request)
    finally:
        following.cancel()
        await asyncio.wait([following])
        store.close()


@pytest.mark.parametrize(
    "change", [lambda _: NO_STREAM, lambda reply: reply | {"cluster": {"name": "c"}}]
)
async def test_a_node_without_the_stream_or_without_a_leader_is_an_outage(notes, node, change):
    node.says = lambda _subject, _payload, reply: change(reply)
    with pytest.raises(Lagging):
        await notes.store.journal.head()


async def test_a_stream_is_declared_once_the_cluster_has_formed(node, nats, service):
    answers = [TOO_FEW_NODES, NO_LEADER]
    node.says = lambda _subject, _payload, reply: answers.pop() if answers else reply
    await Journal(nats, service).create(1)
    assert answers == []


async def test_replicas_on_a_lone_server_are_refused_at_once(nats, service):
    with pytest.raises(APIError, match="non-clustered"):
        await Journal(nats, service).create(3)


@pytest.mark.parametrize("absence", [{"offline": True}, {"active": 10**10}, {"current": False}])
async def test_nothing_is_erased_behind_the_back_of_a_node(notes, node, absence):
    content = notes.store.content
    sequence = await content.publish(Entity("book", "a"), b"private")
    peer = {"name": "nats-2", "current": True, "active": 0} | absence
    node.says = lambda _subject, _payload, reply: (
        reply | {"cluster": {"leader": "nats-1", "replicas": [peer]}}
    )
    await content.head()
    with pytest.raises(Unavailable, match="nats-2"):
        await content.erase(sequence)
    peer = {"name": "nats-2", "current": False, "active": 10**8}
    await content.erase(sequence)
    assert await content.get(sequence) is None
