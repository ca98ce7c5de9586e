"""What holds on every page."""

from urllib.parse import quote

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.scheduler.support import fire, save
from tests.support import numbered_items
from tests.trace.support import exchange, send, span
from tests.web.support import rows_of

MARKUP = "\"'></textarea><img data-injected src=x>{{7*7}}"
_TABS = ("", "/versions", "/diff", "/experiments", "/schedules", "/settings")


@pytest.fixture
def paths(api, model, judge):
    """Every page, with markup wherever users write."""
    chat = {"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": MARKUP}]}
    item = {"id": MARKUP, "input": chat, "expectedOutput": MARKUP, "metadata": {MARKUP: MARKUP}}
    items = [{**item, "tags": [MARKUP]}, *numbered_items(3)]
    dataset = api.dataset(items, name=MARKUP, description=MARKUP)
    api.post("prompts", name="p", template="{{input}} <img data-injected>", message=MARKUP)
    judges = [api.post("evaluators", **api.judge(judge, {"name": MARKUP}))["id"]]
    base = api.run(dataset, model, name=MARKUP, evaluatorIds=judges)["id"]
    model.answer = lambda _text: MARKUP
    run = api.run(dataset, model, evaluatorIds=judges)["id"]
    row = api.rows(run)[0]["id"]
    api.post(f"experiments/{run}/feedback", feedback=[{"id": row, "comment": MARKUP}])
    schedule = save(api, model, items=2, name=MARKUP)
    fire(api, schedule)
    root = exchange(MARKUP, MARKUP)
    child = span({MARKUP: MARKUP}, root, name=MARKUP, status={"code": 2, "message": MARKUP})
    send(api, root, child)
    return [
        *("/datasets", "/experiments", "/traces", "/schedules", "/audit"),
        *(f"/datasets/{dataset}{tab}" for tab in _TABS),
        f"/datasets/{dataset}/versions/1",
        f"/datasets/{dataset}/item?id={quote(MARKUP)}",
        f"/experiments/{run}",
        f"/experiments/{run}?q={quote(MARKUP)}",
        f"/experiments/{run}/row?id={quote(row)}",
        f"/experiments/{run}/trace?rowId={quote(row)}",
        f"/compare?id={base}&id={run}",
        f"/traces/{root['traceId']}?span={child['spanId']}",
        f"/schedules/{schedule['id']}",
        *(f"/settings/{tab}" for tab in ("connections", "prompts", "evaluators", "deleted")),
    ], [
        *(f"/datasets/{dataset}/{form}" for form in ("add", "import", "run", "schedule")),
        *("/settings/keys", "/settings/projects"),
    ]


def violations(page):
    found = Axe().run(page).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in found]


def test_pages_are_accessible_fit_a_phone_and_keep_text_as_text(page, paths):
    faults = {}
    for number, path in enumerate([*paths[0], *paths[1], "/sign-in"]):
        # Both palettes fill the same few roles, so half the pages each will show a weak contrast.
        page.emulate_media(color_scheme="dark" if number % 2 else "light")
        page.set_viewport_size({"width": 1440, "height": 900})
        assert page.goto(path).status == 200, path
        assert page.locator("[data-injected]").count() == 0, path
        found = violations(page)
        page.set_viewport_size({"width": 390, "height": 800})
        if page.evaluate("document.documentElement.scrollWidth") > 390:
            found.append("wider than a phone")
        if found:
            faults[path] = found
    assert faults == {}


def test_a_viewer_reads_everything_and_is_offered_no_change(sign_in, new_api, api, paths):
    page = sign_in(new_api("viewer", api.project))
    for path in paths[0]:
        assert page.goto(path).status == 200, path
        assert page.locator("main form[data-api] button").count() == 0, path
    for path in paths[1]:
        assert page.goto(path).status == 403, path


def test_a_laptop_shows_six_results_with_their_scores(page, api):
    words = "long words " * 80
    scores = dict.fromkeys(("accuracy", "helpfulness", "groundedness", "toxicity"), 0.5)
    row = {"output": words, "expected": words, "scores": scores, "metrics": {"start": 1, "end": 2}}
    page.goto(f"/experiments/{api.experiment({**row, 'input': f'{n} {words}'} for n in range(9))}")
    sixth = rows_of(page, "Results").nth(5).bounding_box()
    assert sixth["y"] + sixth["height"] <= 900
    assert sixth["x"] + sixth["width"] <= 1440
