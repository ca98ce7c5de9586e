from playwright.sync_api import expect

from tests.support import numbered_items
from tests.trace.support import exchange, send
from tests.web.support import fill, press, rows_of


def test_an_admin_erases_a_row_an_item_and_a_trace_and_sets_a_retention(page, api, stack):
    dataset, experiment = api.dataset(numbered_items(2)), api.experiment([{"id": "r", "input": 1}])
    trace = exchange("q", "a")
    send(api, trace)
    page.on("dialog", lambda question: question.accept())
    for address, home in (
        (f"/datasets/{dataset}/item?id=i0", f"/datasets/{dataset}"),
        (f"/experiments/{experiment}/row?id=r", f"/experiments/{experiment}"),
        (f"/traces/{trace['traceId']}", "/traces"),
    ):
        page.goto(address)
        press(page, "Erase")
        expect(page).to_have_url(stack.url + home)
    assert ([each["id"] for each in api.items(dataset, version=1)], api.rows(experiment)) == (
        ["i1"],
        [],
    )
    assert api.get("traces")["traces"] == []

    page.goto("/settings/projects")
    press(page, "Edit")
    fill(page.get_by_role("dialog"), **{"Days to keep experiments": "90"})
    press(page, "Save")
    expect(page.get_by_role("cell", name="90 days")).to_be_visible()


def test_what_is_deleted_is_listed_and_brought_back(page, api):
    dataset = api.dataset(numbered_items(1), name="golden")
    for path in (f"datasets/{dataset}", f"experiments/{api.experiment(name='old')}"):
        api.http.delete(path)
    api.post(f"experiments/{api.experiment(name='gone')}:erase")
    page.goto("/settings/deleted")
    expect(rows_of(page, "Deleted").locator("td:first-child")).to_have_text(["golden", "old"])
    press(page, "Bring back")
    expect(rows_of(page, "Items")).to_have_count(1)
