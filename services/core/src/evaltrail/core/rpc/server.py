"""The gRPC server. Every RPC passes through here for its key, role, errors, log line and metric."""

import contextlib
import time
import traceback
from collections.abc import AsyncIterator, Callable
from types import ModuleType
from typing import Any

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from evaltrail.api.v1.options_pb2 import ROLE_SERVICE, ROLE_UNSPECIFIED, Role
from evaltrail.core.capacity import Bound, Capacity, Share
from evaltrail.core.errors import Fatal, TooLarge
from evaltrail.core.rpc import calls
from evaltrail.core.rpc.arrivals import Arrivals, CutOff
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.declarations import Method, methods_of
from evaltrail.core.rpc.keyring import Keyring
from evaltrail.core.rpc.peers import MESSAGE_BYTES_MAX, PING_MILLISECONDS
from evaltrail.core.rpc.receiving import FLOW_CONTROL, Exchange, Receiver
from evaltrail.core.rpc.statuses import DETAILS_KEY, code_of, status_of
from evaltrail.core.scanning import ON_BATCH
from evaltrail.core.store.receipts import Idempotency
from evaltrail.core.telemetry import RPC_SECONDS, log
from evaltrail.core.tls import Certificates

GRACE_SECONDS = 10


class Server:
    def __init__(self, keyring: Keyring, memory_bytes_max: int) -> None:
        self._keyring = keyring
        self._health = health.aio.HealthServicer()
        self._capacity = Capacity("grpc")
        self._arrivals = Arrivals(self._capacity.memory, memory_bytes_max)
        self._names: list[str] = []
        self._server = grpc.aio.server(
            options=[
                ("grpc.max_receive_message_length", MESSAGE_BYTES_MAX),
                ("grpc.so_reuseport", 0),  # Else a taken port would be shared without a word.
                ("grpc.http2.min_ping_interval_without_data_ms", PING_MILLISECONDS // 2),
                *FLOW_CONTROL,
            ]
        )

    def add(
        self,
        module: ModuleType,
        name: str,
        *servicers: object,
        role: Role.ValueType = ROLE_UNSPECIFIED,
    ) -> None:
        """Serve each RPC of the named service by the method of that name in snake case.

        `role` is for a service whose protos are not ours, and so declare none.
        """
        service = module.DESCRIPTOR.services_by_name[name]
        offered = {name: getattr(each, name) for each in servicers for name in dir(each)}
        handlers = {
            method.name: self._handler(method, offered[method.python_name])
            for method in methods_of(service, role)
        }
        handler = grpc.method_handlers_generic_handler(service.full_name, handlers)
        self._server.add_generic_rpc_handlers([handler])
        self._names.append(service.full_name)

    async def start(self, host: str, port: int, certificates: Certificates | None) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        offered = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(offered, self._server)
        await self.set_serving(False)
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        try:
            if certificates:
                self._server.add_secure_port(address, certificates.for_grpc_server())
            else:
                self._server.add_insecure_port(address)
        except RuntimeError:
            raise Fatal(f"cannot listen on port {port}; set another EVALTRAIL_GRPC_PORT") from None
        await self._server.start()

    async def set_serving(self, serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            await self._health.set(name, statuses.SERVING if serving else statuses.NOT_SERVING)

    async def stop(self) -> None:
        """Refuse new calls, and let those under way finish."""
        await self._health.enter_graceful_shutdown()
        await self._server.stop(GRACE_SECONDS)

    def _handler(self, method: Method, serve: Callable[[Call, Any], Any]) -> Any:
        receiver = Receiver(method, self._capacity, self._arrivals)

        async def request_of(call: Call, context: Any, share: Share) -> Any:
            if method.descriptor.client_streaming:
                return receiver.parts(context, share)
            request = await receiver.one(context, share)
            if call.idempotency:
                call.idempotency.cover(request)
            return request

        async def answer(_sent: Any, context: Any) -> bytes:
            async with self._calling(method, context, receiver.lane) as (call, share):
                try:
                    response = await serve(call, await request_of(call, context, share))
                except Exception as error:
                    is_upload = method.descriptor.client_streaming
                    if is_upload and not isinstance(error, TooLarge | CutOff):
                        await receiver.skip_the_rest(context)
                    raise
                share.release()
                data = response.SerializeToString()
                return receiver.reply(context, data, is_exempt=share.is_exempt)

        async def answer_in_parts(_sent: Any, context: Any) -> None:
            async with self._calling(method, context, receiver.lane) as (call, share):
                exchange = Exchange(receiver, context, share)
                ON_BATCH.set(exchange.on_batch)
                if method.descriptor.client_streaming:
                    request = exchange.requests()
                else:
                    request = await request_of(call, context, share)
                async with contextlib.aclosing(serve(call, request)) as responses:
                    async for response in responses:
                        await context.write(response.SerializeToString())
                        exchange.answered()

        if method.descriptor.server_streaming:
            return grpc.stream_stream_rpc_method_handler(answer_in_parts)
        return grpc.stream_unary_rpc_method_handler(answer)

    @contextlib.asynccontextmanager
    async def _calling(
        self, method: Method, context: Any, lane: Bound
    ) -> AsyncIterator[tuple[Call, Share]]:
        started_at = time.perf_counter()
        headers = dict(context.invocation_metadata())
        request_id = calls.request_id_in(headers)
        structlog.contextvars.bind_contextvars(request_id=request_id)
        code, key_id = grpc.StatusCode.CANCELLED, None
        try:
            api_key = calls.api_key_in(headers)
            caller = await self._keyring.authenticate(api_key)
            key_id = caller.id
            calls.require_role(caller, method.rpc.role)
            key = calls.idempotency_key_in(headers)
            owner = self._keyring.secrets.receipt_secret if caller.role == ROLE_SERVICE else api_key
            idempotency = Idempotency(owner, method.path, key) if key else None
            # Our own processes bound their calls themselves, and a run must outlast a flood.
            with Share(is_exempt=caller.role == ROLE_SERVICE) as share:
                share.take(lane)
                yield Call(caller, api_key, request_id, self._keyring, idempotency, headers), share
            code = grpc.StatusCode.OK
        except Exception as error:
            status = status_of(error)
            code = code_of(status)
            # An error that passed through a queue or a task is in a cycle with the request.
            traceback.clear_frames(error.__traceback__)
            trailers = ((DETAILS_KEY, status.SerializeToString()), (calls.REQUEST_ID, request_id))
            try:
                await context.abort(code, status.message, trailers)
            except grpc.aio.AbortError as abort:
                # gRPC keeps it in a cycle, and with it the request, until the next collection.
                abort.__traceback__ = abort.__context__ = None
        finally:
            seconds = time.perf_counter() - started_at
            RPC_SECONDS.labels(method.name, code.name).observe(seconds)
            # Workers call many times a second.
            is_routine = method.rpc.role == ROLE_SERVICE and code is grpc.StatusCode.OK
            (log.debug if is_routine else log.info)(
                "rpc", method=method.name, code=code.name, key=key_id, seconds=round(seconds, 5)
            )
