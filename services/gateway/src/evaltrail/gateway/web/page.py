"""One request for a page: who asks, in which project, and the way to the RPCs."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request

from evaltrail.api.v1.access_pb2 import Project
from evaltrail.api.v1.options_pb2 import ROLE_ADMIN, ROLE_EDITOR
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call
from evaltrail.core.rpc.declarations import Method
from evaltrail.core.rpc.statuses import Refused
from evaltrail.gateway.rest.parameters import read_parameters

PAGE_SIZE = 50
# For a list that fills a menu.
ALL = 1000

# By name: each RPC, and what calls it.
Rpcs = Mapping[str, tuple[Method, Any]]


class Page:
    def __init__(self, request: Request, call: Call, rpcs: Rpcs, project_id: str) -> None:
        self.request = request
        self.caller = call.caller
        # A page about one thing moves it to that thing's.
        self.project_id = project_id
        self.can_edit = call.caller.role >= ROLE_EDITOR
        self.is_admin = call.caller.role >= ROLE_ADMIN
        self._call = call
        self._rpcs = rpcs

    @property
    def projects(self) -> list[Project]:
        return [each for each in self.projects_to_switch_to if self.caller.sees(each.id)]

    @property
    def projects_to_switch_to(self) -> list[Project]:
        own = {self.caller.project_id, *self.caller.grants}
        known = self._call.keyring.projects.values()
        return sorted((each for each in known if own & {each.id, "*"}), key=lambda p: p.name)

    def __getitem__(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    async def call(self, rpc: str, /, *passed_on: str, **fields: Any) -> Any:
        """`passed_on` names the page's parameters that are the RPC's too."""
        method, send = self._rpcs[rpc]
        given = [(k, v) for k, v in self.request.query_params.multi_items() if k in passed_on]
        fields |= read_parameters(method.descriptor.input_type, given)
        return await ask(self._call, send, method.request_type(**fields))

    async def listed(
        self, rpc: str, /, *passed_on: str, limit: int = PAGE_SIZE, **fields: Any
    ) -> Any:
        """The project's, from the page's cursor."""
        paging = ["cursor"] * (limit != ALL)
        return await self.call(
            rpc, *passed_on, *paging, project_id=self.project_id, limit=limit, **fields
        )

    async def unless_gone(self, rpc: str, /, **fields: Any) -> Any:
        try:
            return await self.call(rpc, **fields)
        except Refused as refusal:
            if not refusal.reason.endswith("_NOT_FOUND"):
                raise
        return None

    def link(self, path: str = "", **changes: object) -> str:
        """With this page's parameters, changed as given. None removes one."""
        kept = [
            (k, v) for k, v in self.request.query_params.multi_items() if v and k not in changes
        ]
        query = urlencode([*kept, *((k, v) for k, v in changes.items() if v not in (None, ""))])
        return (path or self.request.url.path) + (f"?{query}" if query else "")


# What a template shows.
Context = dict[str, Any]
# Gets the page, and its path's parameters by name.
Loader = Callable[..., Awaitable[Context]]
