import pytest

from harness.browser import chromium, signed_in


# Playwright keeps an event loop running, in which the async tests of other modules could not start.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def sign_in(browser, stack):
    """Opens a window as a client's key. A script's error or a policy's breach fails the test."""
    pages, faults = [], []

    def open_window(api, **options):
        page = signed_in(browser, stack.url, api.key, **options)
        page.set_default_timeout(15_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        pages.append(page)
        return page

    yield open_window
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def page(sign_in, api):
    return sign_in(api)
