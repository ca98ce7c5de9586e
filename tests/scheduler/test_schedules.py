from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from tests.scheduler.support import fire, firings, save
from tests.support import numbered_items, ok, refused


def test_a_period_begins_at_saving_and_only_new_times_move_it(api, model):
    schedule = save(api, model, every={"hours": 6})
    route, first = f"schedules/{schedule['id']}", datetime.fromisoformat(schedule["nextRunAt"])
    assert abs(
        first - datetime.fromisoformat(schedule["createdAt"]) - timedelta(hours=6)
    ) < timedelta(seconds=5)
    assert (schedule["enabled"], schedule["lastRunAt"], schedule["lastError"]) == (True, None, None)
    same = api.patch(route, name="nightly", every={"hours": 6}, enabled=True, run=schedule["run"])
    assert same == schedule | {"name": "nightly"}
    assert api.get("schedules", name="nightly")["schedules"] == [same]

    assert api.patch(route, enabled=False)["nextRunAt"] is None
    assert datetime.fromisoformat(api.patch(route, enabled=True)["nextRunAt"]) > first
    moved = api.patch(route, at={"times": ["03:07"]})
    assert ("every" in moved, moved["nextRunAt"][10:]) == (False, "T03:07:00Z")
    ok(api.http.delete(route))
    refused(api.http.get(route), 404)


def test_repeats_of_one_request_make_one_schedule_and_one_run(api, model):
    def twice(route, body):
        def send(_):
            return ok(api.http.post(route, json=body, headers={"idempotency-key": "k"}))["id"]

        with ThreadPoolExecutor(4) as pool:
            (id_,) = set(pool.map(send, range(4)))
        return id_

    run = api.run_request(api.dataset(numbered_items(1)), model)
    schedule = twice("schedules", {"run": run, "every": {"days": 1}})
    assert [twice(f"schedules/{schedule}:trigger", {})] == [
        each["id"] for each in api.get("runs")["runs"]
    ]


def test_a_schedule_whose_run_would_be_refused_is_not_saved(api, model):
    run = api.run_request(api.dataset(numbered_items(2)), model, prompt={"template": "{{x}}"})
    body = {"run": run, "every": {"days": 1}}
    assert "fills {{x}}" in refused(api.http.post("schedules", json=body), 400)


def test_each_firing_is_an_ordinary_run_of_the_newest_version_in_the_schedules_name(api, model):
    schedule = save(api, model, name="nightly", items=2)
    dataset = schedule["run"]["datasetId"]
    api.run(dataset, model)
    api.post(f"datasets/{dataset}/items", items=[{"input": "new"}])
    run = api.post(f"schedules/{schedule['id']}:trigger")

    assert (run["number"], run["datasetVersion"], run["scheduleId"]) == (2, 2, schedule["id"])
    assert [each["id"] for each in api.get("runs", scheduleId=schedule["id"])["runs"]] == [
        run["id"]
    ]
    (created,) = api.get("audit", entityId=run["id"], type="RunCreated")["events"]
    assert created["actor"] == {"id": schedule["id"], "name": "schedule nightly"}
    after = api.get(f"schedules/{schedule['id']}")
    assert (after["lastRunId"], after["nextRunAt"]) == (run["id"], schedule["nextRunAt"])


def test_a_firing_that_cannot_start_shows_why_until_one_does(api, model, webhook):
    schedule = save(api, model, webhookUrl=webhook.url)
    route = f"schedules/{schedule['id']}"
    ok(api.http.delete(f"connections/{schedule['run']['connectionId']}"))
    assert fire(api, schedule)["runId"] is None
    assert "there is no connection" in api.get(route)["lastError"]
    assert [alert["verdict"] for alert in webhook.alerts] == ["not_started"]
    assert "there is no connection" in refused(api.http.post(f"{route}:trigger"), 409)

    api.patch(route, run=schedule["run"] | {"connectionId": api.connection(model)})
    fire(api, schedule)
    assert (api.get(route)["lastError"], len(firings(api, schedule))) == (None, 3)


def test_deleting_a_dataset_ends_its_schedules_until_it_is_back(api, model):
    schedule = save(api, model)
    route, dataset = f"schedules/{schedule['id']}", f"datasets/{schedule['run']['datasetId']}"
    ok(api.http.delete(dataset))
    ended = api.get(route)
    assert (ended["enabled"], ended["nextRunAt"], ended["lastError"]) == (
        False,
        None,
        "its dataset was deleted",
    )
    refused(api.http.patch(route, json={"enabled": True}), 404)
    api.post(f"{dataset}:undelete")
    assert api.patch(route, enabled=True)["lastError"] is None


def test_only_admins_set_a_webhook_and_no_one_reads_it_back(api, new_api, model, webhook, stack):
    schedule, editor = save(api, model, webhookUrl=webhook.url), new_api("editor", api.project)
    route = f"schedules/{schedule['id']}"
    for change in (
        {"webhookUrl": model.url},
        {"webhookUrl": None},
        {"webhookSecret": schedule["webhookSecret"]},
    ):
        refused(editor.http.patch(route, json=change), 403)
    assert editor.patch(route, name="renamed")["hasWebhook"]
    assert "webhookUrl" in refused(api.http.patch(route, json={"webhookUrl": "slack"}), 400)
    assert "webhookSecret" in refused(api.http.patch(route, json={"webhookSecret": "short"}), 400)

    kept = [path for name in ("nats", "logs") for path in (stack.directory.path / name).rglob("*")]
    texts = [api.http.get(path).content for path in (route, "schedules", "audit")]
    texts += [path.read_bytes() for path in kept if path.is_file()]
    for secret in ("dummy-hook-token", schedule["webhookSecret"]):
        assert not any(secret.encode() in text for text in texts)
    assert not api.patch(route, webhookUrl=None)["hasWebhook"]
