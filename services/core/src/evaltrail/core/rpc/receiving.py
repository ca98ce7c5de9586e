"""Taking in a call's messages, within the process's capacity.

gRPC would read every unary request whole before any code of ours ran. So each RPC is served as if
its client streamed, which is the same on the wire, and flow control holds a message back until it
is asked for.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from evaltrail.api.v1.options_pb2 import ROLE_VIEWER
from evaltrail.core.capacity import (
    RECORD_WEIGHT_BYTES,
    REQUESTS_MAX,
    SMALL_BYTES_MAX,
    Capacity,
    Share,
)
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import FILE_BYTES_MAX, MEGABYTE
from evaltrail.core.rpc.arrivals import Arrivals
from evaltrail.core.rpc.counting import check_counts, may_hold_too_many
from evaltrail.core.rpc.declarations import Method

_UNANSWERED_BYTES_MAX = 8 * MEGABYTE
FLOW_CONTROL = [
    ("grpc.http2.bdp_probe", 0),  # It would let each waiting call send several megabytes.
    ("grpc.http2.lookahead_bytes", SMALL_BYTES_MAX),
    ("grpc.http2.max_frame_size", MEGABYTE),
    # From 1,000 calls in a burst gRPC would cancel some at random, before we could say why.
    ("grpc.server.max_pending_requests", 8 * REQUESTS_MAX),
    ("grpc.server.max_pending_requests_hard_limit", 16 * REQUESTS_MAX),
]


class Receiver:
    """One for an RPC."""

    def __init__(self, method: Method, capacity: Capacity, arrivals: Arrivals) -> None:
        self._method = method
        self.arrivals = arrivals
        self.capacity = capacity
        self._lists = [f.name for f in method.descriptor.input_type.fields if f.is_repeated]
        self._is_read = method.rpc.role == ROLE_VIEWER or method.rpc.route.startswith("GET")
        self.lane = capacity.reads if self._is_read else capacity.writes
        is_export = "part" in method.descriptor.output_type.fields_by_name
        if is_export or method.shape == "stream_unary":
            self.lane = capacity.transfers
        elif method.shape != "unary_unary":
            self.lane = capacity.streams

    async def one(self, context: Any, share: Share) -> Any:
        if share.is_exempt:
            data = await context.read()
        elif self._is_read:
            data = await self.arrivals.read(context)
        else:
            data = await self.arrivals.read_in_turn(context, share)
        if data is grpc.aio.EOF:
            raise Invalid("the call has no message")
        return await self.parse(data, share)

    async def parts(self, context: Any, share: Share) -> AsyncIterator[Any]:
        """Of a file, which goes to disk part by part."""
        while (data := await self.arrivals.read(context)) is not grpc.aio.EOF:
            share.take(self.capacity.disk, len(data))
            with Share() as passing:
                part = await self.parse(data, passing)
            yield part

    async def skip_the_rest(self, context: Any) -> None:
        """Of a file that failed. Python's client loses a status that comes while it is writing."""
        size = 0
        while (data := await self.arrivals.read(context)) is not grpc.aio.EOF:
            size += len(data)
            if size > FILE_BYTES_MAX:
                return

    async def parse(self, data: bytes, share: Share) -> Any:
        memory = self.capacity.memory
        share.take(memory, len(data))
        if may_hold_too_many(data):
            await asyncio.to_thread(check_counts, data, self._method.descriptor.input_type)
        try:
            request = self._method.request_type.FromString(data)
        except DecodeError as error:
            raise Invalid(str(error)) from None
        if records := sum(len(getattr(request, name)) for name in self._lists):
            share.take(memory, records * RECORD_WEIGHT_BYTES)
        return request

    def reply(self, context: Any, data: bytes, *, is_exempt: bool) -> bytes:
        """A large one counts until the client has it. A write's is never refused."""
        if len(data) > SMALL_BYTES_MAX:
            share = Share(is_exempt=is_exempt or not self._is_read)
            share.take(self.capacity.memory, len(data))
            context.add_done_callback(lambda _context: share.release())
        return data


class Exchange:
    """A stream of answers. A message counts until its answer, and a scan by its largest batch."""

    def __init__(self, receiver: Receiver, context: Any, share: Share) -> None:
        self._receiver = receiver
        self._context = context
        self._share = share
        self._unanswered = deque[int]()
        self._answered = asyncio.Event()
        self._has_begun = False
        self._batch_bytes = 0

    def on_batch(self, size: int) -> None:
        """A batch is held as records and as the file's text. A file that has begun goes on."""
        more = 2 * int(size) - self._batch_bytes
        if more > 0 and self._share.held:  # Else the call has ended.
            hold = self._share.add if self._has_begun else self._share.take
            hold(self._receiver.capacity.memory, more)
            self._batch_bytes += more

    async def requests(self) -> AsyncIterator[Any]:
        held, memory = self._share.held, self._receiver.capacity.memory
        while (data := await self._receiver.arrivals.read(self._context)) is not grpc.aio.EOF:
            with Share() as arriving:
                request = await self._receiver.parse(data, arriving)
                self._unanswered.append(arriving.held[memory])
            self._share.add(memory, self._unanswered[-1])
            del data
            yield request
            while held[memory] > _UNANSWERED_BYTES_MAX:  # The client is slowed, and not refused.
                self._answered.clear()
                await self._answered.wait()

    def answered(self) -> None:
        self._has_begun = True
        if self._unanswered:
            self._share.add(self._receiver.capacity.memory, -self._unanswered.popleft())
            self._answered.set()
