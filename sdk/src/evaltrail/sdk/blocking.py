"""The synchronous client: the asynchronous one, on an event loop in a thread of its own."""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.transport import RETRY_SECONDS_DEFAULT

_CLEAN_UP_SECONDS_MAX = 10

P = ParamSpec("P")
T = TypeVar("T")


@functools.cache
def _loop(_process_id: int, _purpose: str) -> asyncio.AbstractEventLoop:
    """The caller's thread may be running a loop, as in a notebook. A fork needs a new one."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="evaltrail", daemon=True).start()
    return loop


def wait_for(work: Coroutine[Any, Any, T], purpose: str = "requests") -> T:
    """Each purpose has its own loop, so that an async task under `evaluate` can use a Client."""
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _loop(os.getpid(), purpose))
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(_CLEAN_UP_SECONDS_MAX)  # The work may have results to save.
        raise


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(method(client._inner, *args, **kwargs))

    return call


class Client:
    """A dataset or an experiment is given by its name or id."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        project: str | None = None,
        retry_seconds: float = RETRY_SECONDS_DEFAULT,
    ) -> None:
        self._inner = AsyncClient(url, api_key, project=project, retry_seconds=retry_seconds)
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        wait_for(self._inner.close())

    def request(self, verb: str, path: str, **fields: Any) -> Any:
        """Any other route, by its path below /api/v1/. The fields are its query or its body."""
        query, body = (fields, None) if verb in ("GET", "DELETE") else (None, fields)
        return wait_for(self._inner.rest.request(verb, path, query=query, body=body))

    create_dataset = _blocking(AsyncClient.create_dataset)
    dataset = _blocking(AsyncClient.dataset)
    write_items = _blocking(AsyncClient.write_items)
    items = _blocking(AsyncClient.items)
    sign_in_link = _blocking(AsyncClient.sign_in_link)
    import_file = _blocking(AsyncClient.import_file)
    create_experiment = _blocking(AsyncClient.create_experiment)
    experiment = _blocking(AsyncClient.experiment)
    write_rows = _blocking(AsyncClient.write_rows)
    rows = _blocking(AsyncClient.rows)
    add_feedback = _blocking(AsyncClient.add_feedback)
    summary = _blocking(AsyncClient.summary)
    compare = _blocking(AsyncClient.compare)
    gate = _blocking(AsyncClient.gate)
