"""The example agent: a word matcher, not a language model, behind OpenAI's chat API.

It knows only what its prompt says. It picks the listed team whose line shares the most words with
the ticket, so a prompt that describes the teams really does better than one that only names them.
"""

import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from evaltrail.cli.local.ports import LOOPBACK

_TEAM = re.compile(r"^- (\w+).*$", re.MULTILINE)
_STEM_LETTERS = 5


def _stems(text: str) -> set[str]:
    return {word[:_STEM_LETTERS] for word in re.findall(r"[a-z]{4,}", text.lower())}


def route_ticket(prompt: str) -> str:
    instructions, _, ticket = prompt.partition("Ticket:")
    teams = {line[1]: _stems(line[0]) for line in _TEAM.finditer(instructions)}
    return max(teams, key=lambda team: len(teams[team] & _stems(ticket)), default="")


async def _complete(request: web.Request) -> web.Response:
    answer = route_ticket((await request.json())["messages"][-1]["content"])
    return web.json_response({"choices": [{"message": {"role": "assistant", "content": answer}}]})


@asynccontextmanager
async def example_agent() -> AsyncIterator[str]:
    """Yields its base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _complete)
    runner = web.AppRunner(app)
    await runner.setup()
    with socket.create_server((LOOPBACK, 0)) as listener:
        await web.SockSite(runner, listener).start()
        try:
            yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/v1"
        finally:
            await runner.cleanup()
