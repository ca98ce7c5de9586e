"""The stream of events. Its cursor is a place in each service's journal, so it keeps no state."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Self

import grpc
import msgspec

from evaltrail.api.v1 import audit_pb2 as api
from evaltrail.api.v1.audit_pb2_grpc import JournalServiceStub
from evaltrail.core.audit.events import as_seen_by
from evaltrail.core.errors import Unavailable
from evaltrail.core.paging import Int32, Int64, cursor_of, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.keyring import ALL_PROJECTS
from evaltrail.core.rpc.peers import JOURNAL_HOSTS, Peers
from evaltrail.core.rpc.statuses import code_of, status_of
from evaltrail.gateway.audit.service import in_time_order
from evaltrail.gateway.audit.types import known_type

if TYPE_CHECKING:
    from evaltrail.api.v1.audit_pb2_grpc import JournalServiceAsyncStub

POLL_SECONDS = 0.5
QUIET_SECONDS_MAX = 15
_READ_SECONDS_MAX = 5
_FILLS_PER_ANSWER_MAX = 50

_Request = api.WatchAuditEventsRequest | api.ReadAuditFeedRequest
_Cursor = dict[str, tuple[Int64, Int32, Annotated[bytes, msgspec.Meta(max_length=32)]]]


class _Feed:
    """One service's events, read a little ahead of what has been sent."""

    def __init__(self, journal: "JournalServiceAsyncStub", own_call: Call) -> None:
        self._read = journal.ReadJournal
        self._call = own_call
        self._read_to = api.JournalPlace()
        self.place = api.JournalPlace()
        self.ahead = deque[api.PlacedEvent]()
        self.has_more = False

    async def _after(self, place: api.JournalPlace | None) -> api.ReadJournalResponse:
        request = api.ReadJournalRequest(after=place)
        return await self._read(request, metadata=self._call.metadata, timeout=_READ_SECONDS_MAX)

    async def skip_to_the_end(self) -> None:
        self.place = (await self._after(None)).place

    async def fill(self) -> None:
        """A service that is away keeps its place, and does not hold up the others."""
        try:
            found = await self._after(self.place)
        except grpc.aio.AioRpcError as error:
            if code_of(status_of(error)) is not grpc.StatusCode.UNAVAILABLE:
                raise
            self.has_more = False
            return
        self.ahead, self.has_more, self._read_to = deque(found.events), found.has_more, found.place
        if not self.ahead:
            self.place = found.place

    def take(self) -> api.AuditEvent:
        taken = self.ahead.popleft()
        self.place = taken.place if self.ahead else self._read_to
        return taken.event


class _Reader:
    """All the services' events, for one caller, from a cursor on."""

    def __init__(self, feeds: dict[str, _Feed], call: Call, request: _Request) -> None:
        self._by_host = feeds
        self._feeds = list(feeds.values())
        self._call = call
        self._request = request

    async def begin(self) -> Self:
        request = self._request
        project_id = await self._call.projects(request.project_id or ALL_PROJECTS)
        request.project_id = project_id or ALL_PROJECTS
        request.type = known_type(request.type)
        places = read_cursor(request.cursor, _Cursor) or {}
        for host in self._by_host.keys() & places:
            sequence, entries, digest = places[host]
            place = api.JournalPlace(sequence=sequence, entries=entries, digest=digest)
            self._by_host[host].place = place
        if request.only_new and not request.cursor:
            await asyncio.gather(*(feed.skip_to_the_end() for feed in self._feeds))
        return self

    @property
    def cursor(self) -> str:
        places = {host: feed.place for host, feed in self._by_host.items()}
        return cursor_of({host: (p.sequence, p.entries, p.digest) for host, p in places.items()})

    @property
    def has_more(self) -> bool:
        return any(feed.has_more or feed.ahead for feed in self._feeds)

    async def fill(self) -> None:
        await asyncio.gather(*(feed.fill() for feed in self._feeds if not feed.ahead))

    def entries(self) -> Iterator[api.WatchAuditEventsResponse]:
        """By time, until a feed must be read further to tell which event is next."""
        while ready := [feed for feed in self._feeds if feed.ahead]:
            if any(feed.has_more and not feed.ahead for feed in self._feeds):
                return
            event = min(ready, key=lambda feed: in_time_order(feed.ahead[0].event)).take()
            if self._matches(event):
                seen = as_seen_by(event, self._call.caller)
                yield api.WatchAuditEventsResponse(event=seen, cursor=self.cursor)

    def _matches(self, event: api.AuditEvent) -> bool:
        request = self._request
        return (
            request.project_id in (ALL_PROJECTS, event.project_id)
            and request.entity_id in ("", event.entity_id)
            and request.actor in ("", event.actor.id, event.actor.name)
            and request.type in ("", event.type)
        )


class Watching:
    def __init__(self, peers: Peers, own_call: Call) -> None:
        self._journals = {host: JournalServiceStub(peers[host]) for host in JOURNAL_HOSTS}
        self._own_call = own_call
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    async def _require_open(self, call: Call) -> None:
        if self._stopping.is_set():
            raise Unavailable("the gateway is stopping; go on from the last cursor")
        await call.keyring.authenticate(call.api_key)

    async def _reader(self, call: Call, request: _Request) -> _Reader:
        feeds = {host: _Feed(journal, self._own_call) for host, journal in self._journals.items()}
        return await _Reader(feeds, call, request).begin()

    async def read_audit_feed(
        self, call: Call, request: api.ReadAuditFeedRequest
    ) -> api.ReadAuditFeedResponse:
        reader, size = await self._reader(call, request), page_size(request.limit)
        entries = list[api.WatchAuditEventsResponse]()
        for _ in range(_FILLS_PER_ANSWER_MAX):
            await reader.fill()
            entries += islice(reader.entries(), size - len(entries))
            if len(entries) == size or not reader.has_more:
                break
        return api.ReadAuditFeedResponse(
            entries=entries, cursor=reader.cursor, has_more=reader.has_more
        )

    async def watch_audit_events(
        self, call: Call, request: api.WatchAuditEventsRequest
    ) -> AsyncIterator[api.WatchAuditEventsResponse]:
        reader, sent_at = await self._reader(call, request), -math.inf
        while True:
            await reader.fill()
            await self._require_open(call)
            if time.monotonic() - sent_at > QUIET_SECONDS_MAX:
                yield api.WatchAuditEventsResponse(cursor=reader.cursor)
                sent_at = time.monotonic()
            for entry in reader.entries():
                await self._require_open(call)
                yield entry
                sent_at = time.monotonic()
            if not reader.has_more:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), POLL_SECONDS)
