from playwright.sync_api import expect

from tests.support import numbered_items, ok
from tests.web.support import rows_of


def test_an_auditor_goes_from_a_version_to_who_changed_it_and_how(sign_in, new_api, api):
    dataset = api.dataset(numbered_items(2))
    edit = {"id": "i1", "expectedOutput": "other"}
    new_api("editor", api.project, name="ann").post(f"datasets/{dataset}/items", items=[edit])
    page = sign_in(new_api("viewer", api.project))

    page.goto(f"/datasets/{dataset}/versions")
    page.get_by_role("link", name="Event").first.click()
    expect(page.get_by_role("link", name="ann", exact=True)).to_be_visible()
    cells = rows_of(page, "Changes").locator("td")
    expect(cells).to_have_text(["expectedOutput", "Q1", "other"])

    page.get_by_role("link", name="All events of this dataset").click()
    page.get_by_label("From (UTC)").fill("2020-01-01")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**from=2020-01-01**")
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="With their values, as csv").click()
    assert '"expectedOutput","Q1","other"' in download.value.path().read_text()


def test_the_trail_names_its_objects_and_leads_to_no_deleted_one(sign_in, api):
    kept, gone = api.dataset(name="<b>support</b>"), api.experiment()
    ok(api.http.delete(f"experiments/{gone}"))
    page = sign_in(api)

    page.goto("/audit")
    link = page.get_by_role("link", name="<b>support</b>", exact=True)
    expect(link).to_have_attribute("href", f"/datasets/{kept}")
    page.get_by_role("link", name="deleted experiment", exact=True).first.click()
    expect(rows_of(page, "Events")).to_have_count(2)
