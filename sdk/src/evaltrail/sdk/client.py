"""The client."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, Self

import aiohttp

from evaltrail.sdk.locating import locate
from evaltrail.sdk.transport import (
    RETRY_SECONDS_DEFAULT,
    EvaltrailError,
    Transport,
    parameter,
    path_of,
)

_UPLOAD_PART_BYTES = 1 << 20
_POLL_SECONDS_MIN, _POLL_SECONDS_MAX = 0.02, 0.5


class AsyncClient:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        project: str | None = None,
        retry_seconds: float = RETRY_SECONDS_DEFAULT,
    ) -> None:
        """`project` is a name or an id. Default: EVALTRAIL_PROJECT, else the key's project."""
        self.rest = Transport(*locate(url, api_key), retry_seconds)
        self._project = project or os.environ.get("EVALTRAIL_PROJECT")
        self._project_id: str | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.rest.close()

    async def project_id(self) -> str | None:
        if self._project and not self._project_id:
            named = (await self.rest.get("projects", name=self._project))["projects"]
            self._project_id = named[0]["id"] if named else self._project
        return self._project_id

    async def find(self, kind: str, name_or_id: str) -> Any:
        """The dataset, experiment, run or connection with this id, else with this name."""
        plural = f"{kind}s"
        if name_or_id.startswith(("ds_", "exp_", "conn_")):
            try:
                return await self.rest.get(path_of("{}/{}", plural, name_or_id))
            except EvaltrailError as error:
                if error.status != 404:
                    raise
        if name_or_id:
            listed = await self.rest.get(plural, name=name_or_id, projectId=await self.project_id())
            if listed[plural]:
                return listed[plural][0]
        raise EvaltrailError(f'there is no {kind} "{name_or_id}"', f"{kind.upper()}_NOT_FOUND", 404)

    async def import_file(
        self,
        dataset: str,
        file: str | os.PathLike[str],
        options: Mapping[str, object],
        on_progress: Callable[[int], None] = lambda _sent: None,
    ) -> Any:
        """Import into the dataset with this id or name. A new name makes a dataset."""
        path, fields = Path(file), dict(options)
        route = "imports"
        if dataset.startswith("ds_") and (known := await self._known_dataset(dataset)):
            route = path_of("datasets/{}/imports", known)
        else:
            fields |= {"name": dataset, "projectId": await self.project_id()}

        async def parts() -> AsyncIterator[bytes]:
            with path.open("rb") as opened:
                while part := opened.read(_UPLOAD_PART_BYTES):
                    yield part
                    on_progress(opened.tell())

        def form() -> aiohttp.FormData:
            given = [(name, parameter(v)) for name, v in fields.items() if v is not None]
            result = aiohttp.FormData([*given, ("fileName", path.name)])
            result.add_field("file", parts(), filename="file")
            return result

        return await self.rest.request("POST", route, form=form)

    async def _known_dataset(self, name_or_id: str) -> str | None:
        try:
            return str((await self.find("dataset", name_or_id))["id"])
        except EvaltrailError as error:
            if error.status != 404:
                raise
            return None

    async def watch_run(self, run_id: str) -> AsyncIterator[Any]:
        """The run, again and again until it has ended."""
        pause = _POLL_SECONDS_MIN
        while True:
            run = await self.rest.get(path_of("runs/{}", run_id))
            yield run
            if run["status"] not in ("pending", "running"):
                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.1, _POLL_SECONDS_MAX)

    async def summary(self, experiment_id: str, compare_to: str | None = None) -> Any:
        path = path_of("experiments/{}/summary", experiment_id)
        return await self.rest.get(path, compareTo=compare_to)
