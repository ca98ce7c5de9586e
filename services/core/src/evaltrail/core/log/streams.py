"""The connection to NATS, and what the journal and content streams share."""

import ssl
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import tenacity
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, ServiceUnavailableError

from evaltrail.core.errors import Fatal, Unavailable
from evaltrail.core.log.doubts import Doubts, Lagging
from evaltrail.core.settings import Settings
from evaltrail.core.telemetry import log
from evaltrail.core.tls import internal_certificates

# Well below NATS's default of 1 MiB, even in base64, which is how its API returns a message.
# nats-py leaves headers out of its own check, and an oversize message ends the connection for good.
MESSAGE_BYTES_MAX = 640 * 1024
REQUEST_SECONDS_MAX = 3
FORMING_SECONDS_MAX = 120

# A follower answers its leader every second.
_SILENCE_SECONDS_MAX = 3
_TOO_FEW_NODES = 10005
_NO_MESSAGE_FOUND = 10037
_NOT_DELETED = (10043, 10057)
_NO_STREAM_FOUND = 10059
_STREAM_EXISTS_WITH_OTHER_CONFIG = 10058


class Entity(NamedTuple):
    """What has a subject, a revision and a lock of its own."""

    kind: str
    id: str

    def __str__(self) -> str:
        return f"{self.kind}.{self.id}"


# Matches every subject of a stream.
ANY_ENTITY = Entity("*", "*")


class Stored(msgspec.Struct, frozen=True):
    subject: str
    sequence: int = msgspec.field(name="seq")
    data: bytes = b""
    time: datetime | None = None

    @property
    def entity(self) -> Entity:
        return entity_of(self.subject)


class _State(msgspec.Struct):
    last_seq: int
    subjects: dict[str, int] = {}


class _Config(msgspec.Struct):
    num_replicas: int = 1


class _Follower(msgspec.Struct):
    name: str
    current: bool = False
    offline: bool = False
    # In nanoseconds. 0 if the leader has never heard from it.
    silence: int = msgspec.field(name="active", default=0)

    @property
    def is_away(self) -> bool:
        is_unheard = not (self.silence or self.current)
        return self.offline or is_unheard or self.silence > _SILENCE_SECONDS_MAX * 10**9


class _Group(msgspec.Struct):
    leader: str = ""
    replicas: list[_Follower] = []


class _Reply(msgspec.Struct):
    config: _Config | None = None
    cluster: _Group | None = None
    error: dict[str, Any] | None = None
    message: Stored | None = None
    state: _State | None = None
    total: int = 0


def entity_of(subject: str) -> Entity:
    return Entity(*subject.split(".")[-2:])


async def connect(settings: Settings) -> Client:
    """Wait for NATS, and stay connected through its outages."""

    async def report(error: Exception) -> None:
        log.warning("no connection to NATS", error=repr(error))

    certificates = internal_certificates(settings)

    class RenewingClient(Client):
        @property
        def ssl_context(self) -> ssl.SSLContext:  # It is read for each connection.
            return certificates.current().client if certificates else super().ssl_context

    client = RenewingClient()
    await client.connect(
        settings.nats_url.split(","),
        max_reconnect_attempts=-1,
        reconnect_time_wait=0.25,  # type: ignore[arg-type]
        ping_interval=5,
        error_cb=report,
        tls=client.ssl_context if certificates else None,  # Refuses a server without TLS.
    )
    return client


def _is_forming(error: BaseException) -> bool:
    if isinstance(error, APIError) and error.err_code == _TOO_FEW_NODES:
        return True
    return isinstance(error, TimeoutError | ServiceUnavailableError | Lagging)


def _report_waiting(state: tenacity.RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    log.warning("waiting for NATS", error=str(error) or repr(error))


# A cluster takes connections before it has its nodes and its leaders.
once_formed = tenacity.retry(
    retry=tenacity.retry_if_exception(_is_forming),
    wait=tenacity.wait_fixed(0.25),
    stop=tenacity.stop_after_delay(FORMING_SECONDS_MAX),
    before_sleep=_report_waiting,
    reraise=True,
)


async def add_or_update(jetstream: JetStreamContext, config: StreamConfig) -> None:
    try:
        await jetstream.add_stream(config)
    except APIError as error:
        if error.err_code != _STREAM_EXISTS_WITH_OTHER_CONFIG:
            raise
        await jetstream.update_stream(config)


class Stream:
    """A stream with a subject for each entity.

    Reads go to the stream's leader, which may lag around an election. Nothing here sets
    Nats-Msg-Id: NATS acknowledges a repeat of one and stores nothing, whatever the body.
    """

    def __init__(self, client: Client, service: str, purpose: str) -> None:
        self.name = f"evaltrail-{service}-{purpose}"
        self._prefix = f"evaltrail.{service}.{purpose}"
        self._client = client
        self._jetstream = client.jetstream(timeout=REQUEST_SECONDS_MAX)
        self._doubts = Doubts(self.name)
        self._last_published = 0

    def subject(self, entity: Entity) -> str:
        return f"{self._prefix}.{entity}"

    @once_formed
    async def declare(self, replicas: int, **rules: Any) -> None:
        self._doubts.is_replicated = replicas > 1
        config = StreamConfig(
            name=self.name,
            subjects=[f"{self._prefix}.*.*"],
            storage=StorageType.FILE,
            discard=DiscardPolicy.NEW,
            num_replicas=replicas,
            **rules,
        )
        await add_or_update(self._jetstream, config)

    async def publish(
        self, entity: Entity, data: bytes, headers: dict[str, str] | None = None
    ) -> int:
        if len(data) > MESSAGE_BYTES_MAX:
            raise ValueError(f"a message of {len(data)} bytes is too large for {self.name}")
        sequence = (await self._jetstream.publish(self.subject(entity), data, headers=headers)).seq
        self._last_published = max(self._last_published, sequence)
        return sequence

    async def get(self, sequence: int) -> Stored | None:
        """For a sequence that has been given out. None means that the message is truly gone."""
        if stored := (await self._ask("MSG.GET", {"seq": sequence})).message:
            return stored
        await self.head(at_least=sequence)
        return (await self._ask("MSG.GET", {"seq": sequence})).message

    async def next_of(self, entity: Entity, after: int) -> Stored | None:
        query = {"seq": after + 1, "next_by_subj": self.subject(entity)}
        return (await self._ask("MSG.GET", query)).message

    @once_formed
    async def exists(self) -> bool:
        return await self._request("INFO", {}) is not None

    async def erase(self, sequence: int) -> None:
        """Overwrite a message in NATS's files. Purging would leave its bytes there."""
        if self._doubts.is_replicated:
            await self._require_every_node()
        try:
            await self._ask("MSG.DELETE", {"seq": sequence})
        except APIError as error:
            if error.err_code not in _NOT_DELETED or await self.get(sequence):
                raise

    async def _require_every_node(self) -> None:
        """One that catches up from a snapshot drops a message, and leaves its bytes."""
        group = (await self._ask("INFO", {})).cluster or _Group()
        if away := [node.name for node in group.replicas if node.is_away]:
            raise Unavailable(f"erasing waits for NATS's node {away[0]}, which is not answering")

    async def count(self, entity: Entity) -> int:
        state = (await self._ask("INFO", {"subjects_filter": self.subject(entity)})).state
        return sum(state.subjects.values()) if state else 0

    async def head(self, at_least: int = 0) -> int:
        """The stream's last sequence. It is under `at_least` only if messages are truly lost."""
        known = max(at_least, self._last_published)
        state = (await self._ask("INFO", {})).state
        head = state.last_seq if state else 0
        if head < known:
            self._doubts.raise_unless_certain(known)
            self._last_published = head
        self._doubts.settle(head)
        return head

    async def entities(self) -> list[Entity]:
        found: list[Entity] = []
        while True:  # NATS lists 100,000 subjects at a time.
            query = {"subjects_filter": f"{self._prefix}.>", "offset": len(found)}
            reply = await self._ask("INFO", query)
            found += map(entity_of, reply.state.subjects if reply.state else ())
            if len(found) >= reply.total:
                return found

    async def _ask(self, operation: str, query: dict[str, Any]) -> _Reply:
        reply = await self._request(operation, query)
        if reply is None:  # A node that is starting says so too, until it has loaded the stream.
            self._doubts.raise_unless_certain(0)
            raise Fatal(f"the stream {self.name} is gone; restore NATS's data from a backup")
        if reply.config and reply.config.num_replicas > 1:
            self._doubts.is_replicated = True
            if not (reply.cluster and reply.cluster.leader):  # Then any node answers.
                raise Lagging(f"{self.name} has no leader in NATS; try again")
        self._doubts.settle(reply.message.sequence if reply.message else 0)
        return reply

    async def _request(self, operation: str, query: dict[str, Any]) -> _Reply | None:
        """None if there is no such stream."""
        # nats-py's own calls cannot page subjects, and decode large messages far more slowly.
        answer = await self._client.request(
            f"$JS.API.STREAM.{operation}.{self.name}",
            msgspec.json.encode(query),
            timeout=REQUEST_SECONDS_MAX,
        )
        reply = msgspec.json.decode(answer.data, type=_Reply)
        if reply.error and reply.error.get("err_code") != _NO_MESSAGE_FOUND:
            if reply.error.get("err_code") == _NO_STREAM_FOUND:
                return None
            APIError.from_error(reply.error)
        return reply
