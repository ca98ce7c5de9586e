"""Pages say what is so, and forms change only what was changed."""

from playwright.sync_api import expect

from tests.support import numbered_items
from tests.web.support import fill, press, rows_of, save, shows


def compare(page, api, base, new):
    page.goto(f"/compare?id={api.experiment(base)}&id={api.experiment(new)}")


def test_cases_that_newly_fail_come_first_and_the_change_names_its_cases(page, api):
    good = [{"input": n, "output": "a", "scores": {"s": 1}} for n in range(5)]
    broken = [{"input": n, "error": "timed out"} for n in range(2)]
    compare(page, api, broken[:1] + good[1:], broken + good[2:])
    shows(page, "1 case that newly failed")
    expect(rows_of(page, "Cases")).to_contain_text("timed out")
    expect(rows_of(page, "Scores")).to_contain_text("on 3 shared cases")


def test_a_cases_worst_repetitions_are_shown(page, api):
    def rows(*scores):
        return [
            {"id": n, "input": "q", "output": f"got {s}", "scores": {"s": s}}
            for n, s in enumerate(scores)
        ]

    compare(page, api, rows(1, 1, 1, 1), rows(1, 1, 1, 0.9999))
    expect(rows_of(page, "Cases")).to_contain_text("got 0.9999")
    expect(page.locator(".score").nth(3)).to_have_text("0.999")


def test_an_unfinished_run_is_marked_and_not_drawn(page, api, model):
    dataset = api.dataset(numbered_items(40))
    connection = api.connection(model, prices={"fake": {"input": 100}})
    api.run(dataset, model, connectionId=connection)
    api.run(dataset, model, connectionId=connection, maxCost=0.1)
    page.goto(f"/datasets/{dataset}/experiments")
    expect(rows_of(page, "Experiments").first).to_contain_text("of 40")
    expect(rows_of(page, "Experiments").first.locator(".badge")).to_be_visible()
    expect(page.locator(".trend circle")).to_have_count(1)


def test_an_edit_keeps_odd_text_and_an_old_version_shows_its_own(page, api):
    dataset = api.dataset([{"id": "a", "input": "x\r\n\0", "tags": ["x, y"]}])
    page.goto(f"/datasets/{dataset}/item?id=a")
    press(page, "Edit")
    text, tags = (page.get_by_role("textbox", name=n).input_value() for n in ("Input", "Tags"))
    save(page, Input=text.replace("x", "new"), Tags=tags.replace("]", ',"z"]'))
    assert [(i["input"], i["tags"]) for i in api.items(dataset)] == [("new\r\n\0", ["x, y", "z"])]
    page.goto(f"/datasets/{dataset}?version=1")
    rows_of(page, "Items").get_by_role("link").click()
    shows(page, "as it was in version 1")
    expect(page.locator(".card .text").first).not_to_contain_text("new")


def test_a_stale_edit_is_refused(page, api):
    dataset = api.dataset(numbered_items(1))
    page.goto(f"/datasets/{dataset}/item?id=i0")
    api.post(f"datasets/{dataset}/items:delete", ids=["i0"])
    press(page, "Edit")
    fill(page.get_by_role("dialog"), Input="back")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("version")
    assert api.items(dataset) == []


def test_a_review_stays_on_its_row_when_that_moves(page, api):
    rows = [{"id": f"r{n}", "input": n, "scores": {"human": n / 10}} for n in range(3)]
    page.goto(f"/experiments/{api.experiment(rows)}/row?sort=human")
    press(page, "Other score")
    save(page, From_0_to_1="1")
    expect(page.locator("h1")).to_have_text("Row r0")
    press(page, "Next")
    expect(page.locator("h1")).to_have_text("Row r1")


def test_renaming_a_judge_changes_nothing_else(page, api, model):
    judge = api.post("evaluators", **api.judge(model))
    api.connection(model)
    api.http.delete(f"connections/{judge['connectionId']}")
    page.goto("/settings/evaluators")
    press(page, "Edit")
    expect(page.get_by_role("dialog").get_by_label("Share to score")).to_be_disabled()
    with page.expect_request("**/api/v1/evaluators/*") as sent:
        fill(page.get_by_role("dialog"), Name="renamed")
        press(page.get_by_role("dialog"), "Save")
    assert sent.value.post_data_json == {"name": "renamed"}


def test_the_imports_menus_and_preview_are_what_will_be_stored(page, api):
    page.goto(f"/datasets/{api.dataset()}/import")
    text = b'{"q": 12345678901234567891, "expected_output": "a"}'
    page.set_input_files("[type=file]", {"name": "c.jsonl", "mimeType": "", "buffer": text})
    page.locator("[data-column=q]").select_option("input")
    expect(rows_of(page, "Preview")).to_contain_text("12345678901234567891")
    expect(page.locator("[data-column=expected_output]")).to_have_value("expectedOutput")


def test_a_row_is_shown_as_failed_only_if_it_is_counted_so(page, api):
    errors = (False, "", {}, "boom")
    experiment = api.experiment(
        {"input": n, "output": "a", "error": e} for n, e in enumerate(errors)
    )
    page.goto(f"/experiments/{experiment}")
    expect(rows_of(page, "Results").locator(".bad")).to_have_text(["Error: {}", "Error: boom"])
    assert api.summary(experiment)["errorCount"] == 2
