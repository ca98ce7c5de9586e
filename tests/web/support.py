from playwright.sync_api import expect

expect.set_options(timeout=15_000)


def press(within, name):
    within.get_by_role("button", name=name).or_(within.get_by_role("link", name=name)).first.click()


def fill(within, **values):
    """By label, with underscores for spaces."""
    for label, value in values.items():
        within.get_by_label(label.replace("_", " ")).locator("visible=true").first.fill(value)


def save(page, button="Save", **values):
    """Fills in the open dialog, and waits for the page that follows."""
    dialog = page.get_by_role("dialog")
    fill(dialog, **values)
    with page.expect_navigation():
        press(dialog, button)


def rows_of(page, table):
    return page.get_by_role("region", name=table, exact=True).locator("tbody tr")


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)
