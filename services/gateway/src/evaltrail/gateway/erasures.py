"""A search for a text, through every service that keeps what users wrote."""

import asyncio
from typing import Any

from evaltrail.api.v1 import erasure_pb2 as api
from evaltrail.api.v1.erasure_pb2_grpc import EventFinderServiceStub, FinderServiceStub
from evaltrail.core.paging import cursor_of, read_cursor
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import JOURNAL_HOSTS, LONG_CALL_SECONDS_MAX, Peers

_RECORD_HOSTS = ("dataset", "experiment", "trace")


class ErasureService:
    def __init__(self, peers: Peers) -> None:
        # By its name in a cursor: each RPC that searches, and the type of its request.
        self._finders: dict[str, tuple[Any, Any]] = {
            host: (FinderServiceStub(peers[host]).FindText, api.FindTextRequest)
            for host in _RECORD_HOSTS
        } | {
            f"{host} events": (
                EventFinderServiceStub(peers[host]).FindEvents,
                api.FindEventsRequest,
            )
            for host in JOURNAL_HOSTS
        }

    async def search_text(
        self, call: Call, request: api.SearchTextRequest
    ) -> api.SearchTextResponse:
        async def find(name: str) -> Any:
            query = api.SearchTextRequest(
                text=request.text, project_id=request.project_id or "*", cursor=places[name]
            )
            rpc, asking = self._finders[name]
            answer = await ask(call, rpc, asking(query=query), seconds_max=LONG_CALL_SECONDS_MAX)
            return answer.found

        places = read_cursor(request.cursor, dict[str, str]) or dict.fromkeys(self._finders, "")
        names = [name for name in self._finders if name in places]
        response, unfinished = api.SearchTextResponse(), {}
        for name, part in zip(names, await asyncio.gather(*map(find, names)), strict=True):
            response.MergeFrom(part)
            if part.next_cursor:
                unfinished[name] = part.next_cursor
        if unfinished:
            response.next_cursor = cursor_of(unfinished)
        return response
