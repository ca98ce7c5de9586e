"""A search for a text, through every service that keeps what users wrote."""

import asyncio

from evaltrail.api.v1 import erasure_pb2 as api
from evaltrail.api.v1.erasure_pb2_grpc import FinderServiceStub
from evaltrail.core.paging import cursor_of, read_cursor
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.peers import LONG_CALL_SECONDS_MAX, Peers

_HOSTS = ("dataset", "experiment", "trace")


class ErasureService:
    def __init__(self, peers: Peers) -> None:
        self._finders = {host: FinderServiceStub(peers[host]) for host in _HOSTS}

    async def search_text(
        self, call: Call, request: api.SearchTextRequest
    ) -> api.SearchTextResponse:
        async def find(host: str) -> api.SearchTextResponse:
            query = api.SearchTextRequest(
                text=request.text, project_id=request.project_id or "*", cursor=places[host]
            )
            rpc, asked = self._finders[host].FindText, api.FindTextRequest(query=query)
            return (await ask(call, rpc, asked, seconds_max=LONG_CALL_SECONDS_MAX)).found

        places = read_cursor(request.cursor, dict[str, str]) or dict.fromkeys(_HOSTS, "")
        hosts = [host for host in _HOSTS if host in places]
        response, unfinished = api.SearchTextResponse(), {}
        for host, part in zip(hosts, await asyncio.gather(*map(find, hosts)), strict=True):
            response.MergeFrom(part)
            if part.next_cursor:
                unfinished[host] = part.next_cursor
        if unfinished:
            response.next_cursor = cursor_of(unfinished)
        return response
