"""What people do, in a real browser, checked through the API."""

import asyncio
import threading

from playwright.sync_api import expect

from harness.stack import eventually
from tests.support import failure, numbered_items
from tests.trace.support import exchange, send, span
from tests.web.support import fill, press, rows_of, save, shows


def drop(page, name, text):
    files = page.evaluate_handle(
        "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name));"
        " return d; }",
        [name, text],
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": files})


def test_a_dropped_file_is_mapped_previewed_and_imported(page, api):
    shows(page, "No datasets yet")
    press(page, "New dataset")
    save(page, "Create", Name="capitals")
    press(page, "Import a file")
    drop(page, "c.csv", "land;city;note\nFrance;Paris;easy\nPerú;Lima;hard\n")
    page.get_by_label("land").select_option("input")
    page.get_by_label("city").select_option("expectedOutput")
    page.get_by_label("note").select_option("tags")
    expect(rows_of(page, "Preview").last).to_have_text("PerúLimahard", use_inner_text=False)
    (dataset,) = api.get("datasets")["datasets"]
    assert api.items(dataset["id"]) == []
    page.get_by_role("button", name="Import").click()
    expect(rows_of(page, "Items")).to_have_count(2)
    found = [(i["input"], i["expectedOutput"], i["tags"]) for i in api.items(dataset["id"])]
    assert found == [("France", "Paris", ["easy"]), ("Perú", "Lima", ["hard"])]


def test_an_import_names_its_bad_lines(page, api):
    page.goto(f"/datasets/{api.dataset(inputSchema={'type': 'string'})}/import")
    drop(page, "c.jsonl", '{"input": "a"}\n{"input": 2}\n')
    expect(page.locator(".problem:visible").first).to_contain_text("ine 2")


def test_items_are_added_edited_archived_and_restored(page, api):
    dataset = api.dataset()
    page.goto(f"/datasets/{dataset}/add")
    fill(page, Input='{"n": 12345678901234567890}', Expected_output="42", Tags="a, b")
    press(page, "Add another row")
    page.keyboard.type("second")
    press(page, "Save the items")
    expect(rows_of(page, "Items")).to_have_count(2)
    first, _ = api.items(dataset)
    assert (first["input"], first["expectedOutput"]) == ({"n": 12345678901234567890}, "42")

    rows_of(page, "Items").first.get_by_role("link").click()
    press(page, "Edit")
    save(page, Expected_output="43")
    edited, _ = api.items(dataset)
    assert (edited["input"], edited["expectedOutput"]) == (first["input"], "43")
    assert edited["tags"] == ["a", "b"]
    press(page, "Version 2")
    expect(page.locator("ins")).to_have_text("43")

    page.goto(f"/datasets/{dataset}?q=second")
    rows_of(page, "Items").get_by_role("checkbox").check()
    press(page, "Archive the selected")
    shows(page, "No item matches")
    press(page, "Versions")
    page.once("dialog", lambda question: question.accept())
    rows_of(page, "Versions").last.get_by_role("button", name="Restore").click()
    shows(page, "Version 4")
    assert [item.get("expectedOutput") for item in api.items(dataset)] == ["42", None]


def test_a_run_is_planned_watched_retried_and_compared(page, api, model):
    dataset = api.dataset(numbered_items(30))
    base = api.run(dataset, model, name="before")["id"]
    model.answer = lambda text: failure(400) if text == "q0" else "the wrong answer"
    page.goto(f"/datasets/{dataset}/run")
    page.get_by_role("textbox", name="Model").fill("gpt-4.1-mini")
    fill(page, Name="after", Template="{{missing}}")
    expect(page.get_by_role("status")).to_contain_text("{{missing}} is filled by 0 items")
    fill(page, Template="{{input}}")
    expect(page.get_by_role("status")).to_contain_text("About $")
    expect(page.get_by_role("status")).to_contain_text("30 calls for 30 items")
    press(page, "Start the run")
    expect(page.locator("h1")).to_contain_text("completed")
    shows(page, "1 failed")

    model.answer = str.upper
    press(page, "Retry")
    save(page, "Retry")
    shows(page, "100.0% succeeded")
    press(page, "Compare with before")
    assert base in page.url
    expect(page.locator(".answer")).to_contain_text("exact_match regressed by 96.7 points")
    shows(page, "29 cases that regressed")
    expect(rows_of(page, "Cases").first.locator("ins")).to_have_text("the wrong answer")
    expect(rows_of(page, "What differed in the set-up").filter(has_text="gpt-4.1")).to_be_visible()


def test_a_live_run_shows_its_progress_and_is_cancelled_and_rescored(page, api, model):
    is_over = threading.Event()
    model.answer = lambda text: asyncio.to_thread(is_over.wait, 60) if text == "q2" else "a"
    run = api.start(api.dataset(numbered_items(3)), model, concurrency=1)
    page.goto(f"/experiments/{run}")
    shows(page, "2 of 3 rows")
    press(page, "Cancel the run")
    expect(page.locator("h1")).to_contain_text("cancelled")
    is_over.set()
    press(page, "Rescore")
    page.get_by_label("contains").check()
    save(page, "Rescore")
    expect(page.get_by_role("columnheader", name="contains")).to_be_visible()


def test_the_oldest_ticked_experiment_is_the_base(page, api):
    ids = [api.experiment([{"input": "q", "scores": {"s": n / 2}}]) for n in range(3)]
    page.goto("/experiments")
    for box in page.get_by_role("checkbox").all():
        box.check()
    press(page, "Compare the selected")
    expect(page).to_have_url("/compare?" + "&".join(f"id={id_}" for id_ in ids))
    expect(rows_of(page, "Scores")).to_have_count(2)


def test_rows_are_reviewed_by_keyboard(page, api):
    dataset = api.dataset()
    experiment = api.experiment({"id": f"r/{n}", "input": n, "expected": "x"} for n in range(3))
    page.goto(f"/experiments/{experiment}")

    def key(name, *, then=None):
        page.wait_for_load_state()
        with page.expect_navigation():
            page.keyboard.press(name)
            if then:
                page.keyboard.press("ControlOrMeta+a")
                page.keyboard.type(then)
                page.keyboard.press("Control+Enter")

    key("r")
    key("1")
    key("0")
    key("c", then="unclear")
    key("e", then="y")
    page.keyboard.press("d")
    page.keyboard.press("Control+Enter")
    shows(page, "Added to the dataset")
    good, bad, last = api.rows(experiment)
    assert (good["scores"], bad["scores"]) == ({"human": 1}, {"human": 0})
    assert (last["comments"][0]["text"], last["expected"]) == ("unclear", "y")
    assert [(i["input"], i["expectedOutput"]) for i in api.items(dataset)] == [(2, "y")]


def test_a_schedule_is_previewed_saved_fired_and_switched_off(sign_in, api, model):
    page = sign_in(api, timezone_id="Asia/Tokyo", locale="en-GB")
    api.connection(model)
    page.goto(f"/datasets/{api.dataset(numbered_items(3))}/schedules")
    press(page, "New schedule")
    fill(page, Name="nightly")
    page.get_by_label("Times", exact=True).fill("06:30")
    page.get_by_label("Mon", exact=True).check()
    page.get_by_role("textbox", name="Model").fill("fake")
    expect(page.locator("[data-times]")).to_contain_text("06:30")
    press(page, "Create the schedule")
    press(page, "Run now")
    expect(rows_of(page, "Firings")).to_contain_text("no trouble")
    press(page, "Switch off")
    shows(page, "Switch on")
    (saved,) = api.get("schedules")["schedules"]
    assert (saved["at"]["timezone"], saved["at"]["daysOfWeek"]) == ("Asia/Tokyo", ["mon"])
    assert (saved["enabled"], len(model.requests)) == (False, 3)


def test_changing_a_schedules_model_keeps_the_rest_of_its_run(page, api, model, judge):
    run = api.run_request(
        api.dataset([{**item, "tags": ["a, b"]} for item in numbered_items(3)]),
        model,
        name="nightly",
        datasetVersion="1",
        parameters={"seed": 9007199254740993},
        prompt={"messages": [{"role": "user", "content": "Say {{input}}"}]},
        evaluators=[{"type": "exact_match", "ignoreCase": True}, api.judge(judge)],
        evaluatorIds=[api.post("evaluators", type="contains")["id"]],
        tag=["a, b"],
        sample={"size": 2, "seed": 7},
        repetitions=2,
    )
    before = api.post("schedules", run=run, every={"days": 1})
    page.goto(f"/schedules/{before['id']}")
    press(page, "Change what it runs")
    page.get_by_role("textbox", name="Model").fill("newer")
    press(page, "Save")
    shows(page, "on newer")
    assert api.get(f"schedules/{before['id']}")["run"] == {**before["run"], "model": "newer"}


def test_a_dataset_is_made_from_a_file_and_named_after_it(page, api):
    press(page, "From a file")
    file = {"name": "tickets.csv", "mimeType": "text/csv", "buffer": b"input\nhello\n"}
    page.get_by_label("Drop a file").set_input_files(file)
    expect(rows_of(page, "Preview")).to_have_count(1)
    assert api.get("datasets")["datasets"] == []
    page.locator("[name=name]").press("End")
    page.keyboard.type(" 2")
    page.get_by_role("button", name="Import").click()
    expect(rows_of(page, "Items")).to_contain_text("hello")
    assert [each["name"] for each in api.get("datasets")["datasets"]] == ["tickets 2"]


def test_a_span_and_ticked_traces_become_items(page, api):
    dataset, root = api.dataset(), exchange("question", "answer")
    send(api, root, span({"input.value": "inner"}, root, name="lookup"))
    page.goto(f"/traces/{root['traceId']}")
    press(page, "lookup")
    press(page, "Add to dataset")
    fill(page.get_by_role("dialog"), Expected_output="right")
    press(page.get_by_role("dialog"), "Add")
    shows(page, "Added to the dataset")
    page.goto("/traces")
    rows_of(page, "Traces").get_by_role("checkbox").check()
    page.get_by_label("Their answers").check()
    press(page, "Add the selected")
    expect(rows_of(page, "Items")).to_have_count(2)
    found = [(item["input"], item["expectedOutput"]) for item in api.items(dataset)]
    assert found == [("inner", "right"), ("question", "answer")]


def test_settings_are_made_and_changed(page, api, model):
    page.goto("/settings/connections")
    press(page, "New connection")
    save(page, Name="local", Address=model.url, API_key="sk-hidden")
    press(page, "Edit")
    save(page, Calls_at_once="3")
    press(page, "Test")
    fill(page.get_by_role("dialog"), Model="fake")
    press(page.get_by_role("dialog"), "Call")
    shows(page, "It answered")
    assert model.headers[0]["authorization"] == "Bearer sk-hidden"
    assert "sk-hidden" not in page.content()

    press(page, "Prompts")
    press(page, "New prompt")
    save(page, Name="p", Template="One {{input}}")
    press(page, "New version")
    save(page, Template="Two {{input}}", Labels="prod")
    shows(page, "version 2")

    press(page, "Evaluators")
    press(page, "New evaluator")
    page.get_by_label("Type").select_option("regex")
    save(page, Name="digits", Pattern="[0-9]")
    press(page, "Edit")
    save(page, Pattern="[0-9]+")
    (saved,) = api.get("evaluators")["evaluators"]
    assert (saved["pattern"], saved["version"], saved.get("live")) == ("[0-9]+", 2, None)

    press(page, "Keys")
    press(page, "New key")
    fill(page.get_by_role("dialog"), Name="reader")
    press(page.get_by_role("dialog"), "Create")
    key = page.locator(".reveal pre").inner_text()
    assert eventually(lambda: api.http.get("datasets", headers={"x-api-key": key}).is_success)


def test_a_refusal_is_shown_and_keeps_what_was_typed(page, api):
    api.dataset(name="taken")
    press(page, "New dataset")
    fill(page.get_by_role("dialog"), Name="taken", Description="mine")
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("taken")
    expect(page.get_by_label("Description")).to_have_value("mine")
