"""The worker's calls to the experiment service, which wait out its outages."""

import asyncio
from typing import Any, TypeVar

import grpc

from evaltrail.api.v1.work_pb2_grpc import WorkServiceStub
from evaltrail.core.rpc.calls import API_KEY
from evaltrail.core.rpc.peers import CALL_SECONDS_MAX, Peers
from evaltrail.core.rpc.statuses import code_of, info_of, status_of

RETRY_SECONDS = 0.5

Request = TypeVar("Request")
Response = TypeVar("Response")


class Refused(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Services:
    def __init__(self, peers: Peers, service_key: str) -> None:
        self.work = WorkServiceStub(peers["experiment"])
        self._metadata: Any = ((API_KEY, service_key),)

    async def call(
        self, method: "grpc.aio.UnaryUnaryMultiCallable[Request, Response]", request: Request
    ) -> Response:
        while True:
            try:
                return await method(request, metadata=self._metadata, timeout=CALL_SECONDS_MAX)
            except grpc.aio.AioRpcError as error:
                status = status_of(error)
            if code_of(status) is not grpc.StatusCode.UNAVAILABLE:
                raise Refused(info_of(status).reason, status.message)
            await asyncio.sleep(RETRY_SECONDS)
