"""The worker's calls to the experiment service, which wait out its outages."""

import asyncio

import grpc

from evaltrail.api.v1.work_pb2_grpc import WorkServiceStub
from evaltrail.core.errors import Unavailable
from evaltrail.core.rpc.asking import Request, Response, ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import Peers

RETRY_SECONDS = 0.5


class Services:
    def __init__(self, peers: Peers, own_call: Call) -> None:
        self.work = WorkServiceStub(peers["experiment"])
        self._own_call = own_call

    async def call(
        self, method: "grpc.aio.UnaryUnaryMultiCallable[Request, Response]", request: Request
    ) -> Response:
        while True:
            try:
                return await ask(self._own_call, method, request)
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
