"""Timing pages in a real browser."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property

from playwright.sync_api import Page

from bench.timing import expect
from harness.browser import chromium, signed_in
from harness.stack import Stack

_LOADED_MS = "performance.getEntriesByType('navigation')[0].loadEventStart"


class Visitor:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._resources = ExitStack()
        # Playwright's objects belong to the thread that made them.
        self._thread = ThreadPoolExecutor(1)

    @cached_property
    def _page(self) -> Page:
        browser = self._resources.enter_context(chromium())
        return signed_in(browser, self._stack.url, self._stack.admin_key)

    async def visit(self, path: str, text: str) -> float:
        """The seconds until the load event of a page that must show the text."""

        def load() -> float:
            response = self._page.goto(path)
            expect((path, response and response.status), (path, 200))
            expect((text, text in self._page.content()), (text, True))
            return float(self._page.evaluate(_LOADED_MS)) / 1000

        return await asyncio.wrap_future(self._thread.submit(load))

    def close(self) -> None:
        self._thread.submit(self._resources.close).result()
        self._thread.shutdown()
