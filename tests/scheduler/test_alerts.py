import asyncio
import time

import httpx
from standardwebhooks import Webhook

from harness.stack import eventually
from tests.scheduler.support import fire, firings, save
from tests.support import failure, ok, refused, replica, sql


def wrong_on_first(count):
    return lambda text: "wrong" if int(text[1:]) < count else text.upper()


def troubles_in_metrics(stack, schedule):
    lines = httpx.get(stack.state.metrics["scheduler"], trust_env=False).text.splitlines()
    return [
        line.partition('trouble="')[2].partition('"')[0] for line in lines if schedule["id"] in line
    ]


def test_a_model_that_gets_worse_causes_one_signed_alert(api, model, webhook, stack):
    schedule = save(api, model, webhookUrl=webhook.url, name="<!channel> nightly")
    with replica(stack, "scheduler"):
        first = fire(api, schedule)
        model.answer = wrong_on_first(10)
        second, third = fire(api, schedule), fire(api, schedule)

    ((body, headers),) = webhook.deliveries
    alert = Webhook(schedule["webhookSecret"]).verify(body, headers)
    assert (alert["verdict"], alert["data"]["runId"]) == ("regressed", second["runId"])
    assert '"&lt;!channel&gt; nightly" regressed' in alert["text"]
    assert "exact_match is 25.0 points worse than the previous run" in alert["text"]
    assert alert["text"].endswith(alert["link"].replace("&", "&amp;"))
    assert alert["link"] == f"{api.url}/compare?id={first['runId']}&id={second['runId']}"
    assert [(each["baseExperimentId"], each["isKnown"]) for each in third["findings"]] == [
        (first["runId"], True)
    ]

    eventually(lambda: troubles_in_metrics(stack, schedule) == ["regressed"])
    model.answer = str.upper
    fire(api, schedule)
    eventually(lambda: troubles_in_metrics(stack, schedule) == [])


def test_slow_drift_shows_against_the_baseline_until_another_is_pinned(api, model, webhook):
    schedule, found = save(api, model, webhookUrl=webhook.url), []
    for wrong in (0, 3, 6):
        model.answer = wrong_on_first(wrong)
        found.append(fire(api, schedule))
    assert [len(each["findings"]) for each in found] == [0, 0, 1]
    assert "worse than the baseline" in webhook.alerts[0]["text"]
    api.patch(f"schedules/{schedule['id']}", baselineExperimentId=found[2]["runId"])
    assert fire(api, schedule)["findings"] == []


def test_a_run_that_failed_or_is_mostly_errors_alerts_and_is_never_a_base(api, model, webhook):
    schedule = save(api, model, webhookUrl=webhook.url)
    runs = []
    for answer in (
        lambda text: failure(400) if text != "q0" else "Q0",
        str.upper,
        lambda _text: failure(401),
        lambda text: failure(400) if text != "q0" else "Q0",
        str.upper,
    ):
        model.answer = answer
        last = fire(api, schedule)
        runs.append(last["runId"])
    assert [alert["verdict"] for alert in webhook.alerts] == ["new_errors", "failed", "new_errors"]
    assert (last["previousExperimentId"], last["baselineExperimentId"]) == (runs[1], runs[1])
    assert api.summary(runs[-1])["baseExperimentId"] == runs[1]


def test_no_firing_or_alert_holds_the_providers_words(api, model, webhook):
    schedule = save(api, model, webhookUrl=webhook.url)
    model.answer = lambda text: failure(402, f"cannot answer {text}")
    assert fire(api, schedule)["findings"][0]["message"] == "the provider answered 402"
    assert "cannot answer" not in str(webhook.alerts[0])


def test_deleted_bases_give_way_to_others(api, model):
    schedule = save(api, model)
    runs = [fire(api, schedule)["runId"] for _ in "123"]
    for gone in (runs[0], runs[2]):
        ok(api.http.delete(f"experiments/{gone}"))
    last = fire(api, schedule)
    assert last["previousExperimentId"] == runs[1]
    assert api.get(f"schedules/{schedule['id']}")["baselineExperimentId"] == last["runId"]


def test_an_alert_is_retried_under_one_id_unless_the_receiver_is_gone(api, model, webhook):
    schedule = save(api, model, webhookUrl=webhook.url)
    model.answer, webhook.statuses = lambda _text: failure(401), [429, 200, 410]
    webhook.headers["retry-after"] = "3"
    assert fire(api, schedule)["alert"] == {"status": "delivered", "attempts": 2, "error": None}
    first, second = (int(headers["webhook-timestamp"]) for _, headers in webhook.deliveries)
    assert second - first >= 3
    assert len({(body, headers["webhook-id"]) for body, headers in webhook.deliveries}) == 1
    assert fire(api, schedule)["alert"] == {
        "status": "abandoned",
        "attempts": 1,
        "error": "the webhook answered 410",
    }


def test_a_rebuild_fires_nothing_and_sends_nothing(own_stack, model, webhook):
    api, model.answer = own_stack.api, lambda _text: failure(401)
    schedule = save(api, model, webhookUrl=webhook.url)
    before = [fire(api, schedule) for _ in "12"]
    assert own_stack.command("rebuild").returncode == 0
    sql(own_stack, "DROP SCHEMA scheduler CASCADE")
    eventually(lambda: api.http.get(f"schedules/{schedule['id']}").is_success)
    time.sleep(1.5)  # Several ticks.
    assert (firings(api, schedule), len(webhook.deliveries), len(api.get("runs")["runs"])) == (
        before,
        2,
        2,
    )


def test_drift_that_goes_on_alerts_again_and_a_lost_alert_does_not_count(api, model, webhook):
    schedule, webhook.statuses, alerted = save(api, model, webhookUrl=webhook.url), [410], []
    for wrong in (0, 8, 8, 11, 14):
        model.answer = wrong_on_first(wrong)
        alerted.append(bool(fire(api, schedule)["alert"]))
    assert alerted == [False, True, True, False, True]


def test_a_run_that_its_max_cost_cut_short_is_trouble_and_no_base(api, model):
    run = {"maxCost": 0.045, "connection": {"prices": {"fake": {"input": 100}}}}
    schedule = save(api, model, run)
    assert "maxCost" in fire(api, schedule)["findings"][0]["message"]
    assert api.get(f"schedules/{schedule['id']}")["baselineExperimentId"] is None


def test_after_an_early_stop_a_whole_run_becomes_the_base(api, model):
    schedule = save(api, model)
    found = [fire(api, schedule)]
    api.patch(
        f"schedules/{schedule['id']}",
        run=schedule["run"] | {"stopEarly": {"score": "exact_match"}, "concurrency": 1},
    )
    for wrong in (40, 40, 0, 0, 40):
        model.answer = wrong_on_first(wrong)
        found.append(fire(api, schedule))
    stopped = [bool(api.get(f"runs/{each['runId']}")["stopReason"]) for each in found]
    assert stopped == [False, True, False, True, False, True]
    assert found[-1]["findings"][0]["baseExperimentId"] == found[-2]["runId"]


def test_a_run_that_overtakes_an_earlier_one_is_still_compared_with_it(api, model):
    async def when_released(text):
        while not released:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return text.upper()

    schedule, released, model.answer = save(api, model, {"concurrency": 40}), False, when_released
    route = f"schedules/{schedule['id']}"
    api.post(f"{route}:trigger")
    eventually(lambda: len(model.requests) == 40)
    model.answer = wrong_on_first(30)
    api.ended(api.post(f"{route}:trigger")["id"])
    released = True
    assert eventually(lambda: api.get(route)["troubles"]) == ["regressed"]


def test_a_baseline_must_be_sound_and_its_deletion_stops_nothing(api, model):
    schedule = save(api, model)
    route, dataset = f"schedules/{schedule['id']}", schedule["run"]["datasetId"]
    base = api.run(dataset, model)["id"]
    unsound = api.experiment([{"error": "x"}])
    assert "mostly errors" in refused(
        api.http.patch(route, json={"baselineExperimentId": unsound}), 400
    )
    assert (
        api.patch(route, run=schedule["run"] | {"baseExperimentId": base})["baselineExperimentId"]
        == base
    )
    ok(api.http.delete(f"experiments/{base}"))
    assert fire(api, schedule)["runId"] == api.get(route)["baselineExperimentId"]
