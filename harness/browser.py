"""A real browser, signed in."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def chromium() -> Iterator[Browser]:
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        raise RuntimeError(f"the pages' tests need one of {', '.join(_NAMES)} on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as browser,
    ):
        yield browser


def signed_in(browser: Browser, url: str, key: str, **options: Any) -> Page:
    page = browser.new_page(base_url=url, **{"viewport": {"width": 1440, "height": 900}, **options})
    page.goto("/sign-in")
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("/datasets")
    return page
