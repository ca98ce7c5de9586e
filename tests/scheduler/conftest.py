import json

import pytest
from aiohttp import web

from harness.provider import provider


class Receiver:
    """A webhook. It answers with the `statuses` in turn, and then with 200."""

    def __init__(self):
        self.deliveries, self.statuses, self.headers = [], [], {}

    async def handle(self, request):
        self.deliveries.append((await request.read(), dict(request.headers)))
        return web.Response(
            status=self.statuses.pop(0) if self.statuses else 200, headers=self.headers
        )

    @property
    def alerts(self):
        return [json.loads(body) for body, _ in self.deliveries]


@pytest.fixture
def webhook():
    receiver = Receiver()
    with provider(receiver.handle) as url:
        receiver.url = f"{url}/hooks/dummy-hook-token"
        yield receiver
