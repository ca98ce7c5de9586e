"""A model provider that answers as it is told."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager

import uvloop
from aiohttp import web

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def completion(text: str | None, **message: object) -> web.Response:
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 75, "total_tokens": 175}
    return web.json_response({"choices": [choice], "usage": usage})


@contextmanager
def provider(handler: Handler) -> Iterator[str]:
    """Serves from a thread of its own, and yields the base URL."""
    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/{path:.*}", handler)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    with (
        socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
        closing(uvloop.new_event_loop()) as loop,
    ):
        thread = threading.Thread(target=loop.run_forever)
        thread.start()

        async def start() -> None:
            await runner.setup()
            await web.SockSite(runner, listener.dup()).start()

        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result()
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
