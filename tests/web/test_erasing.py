from playwright.sync_api import expect

from tests.support import numbered_items
from tests.web.support import fill, press


def test_an_admin_erases_a_row_and_an_item_and_sets_a_retention(page, api, stack):
    dataset, experiment = api.dataset(numbered_items(2)), api.experiment([{"id": "r", "input": 1}])
    page.on("dialog", lambda question: question.accept())
    for address, home in (
        (f"/datasets/{dataset}/item?id=i0", f"/datasets/{dataset}"),
        (f"/experiments/{experiment}/row?id=r", f"/experiments/{experiment}"),
    ):
        page.goto(address)
        press(page, "Erase")
        expect(page).to_have_url(stack.url + home)
    assert ([each["id"] for each in api.items(dataset, version=1)], api.rows(experiment)) == (
        ["i1"],
        [],
    )

    page.goto("/settings/projects")
    press(page, "Edit")
    fill(page.get_by_role("dialog"), **{"Days to keep experiments": "90"})
    press(page, "Save")
    expect(page.get_by_role("cell", name="90 days")).to_be_visible()
