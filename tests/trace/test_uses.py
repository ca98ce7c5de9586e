"""Traces as test cases, under rows, and with feedback."""

from tests.support import numbered_items, ok, refused
from tests.trace.support import exchange, send, span


def test_traces_and_spans_become_items_that_link_back_and_can_be_run(api, model):
    root, other = exchange("question", "wrong"), exchange("second", "right")
    call = span({"gen_ai.prompt.0.content": "inner", "gen_ai.completion.0.content": "INNER"}, root)
    empty = span(parent=root)
    ok(send(api, root, call, empty, other))
    dataset = api.dataset()
    route, id_ = f"datasets/{dataset}/items:fromTrace", root["traceId"]

    assert api.post(route, traceId=id_)["version"] == 1
    (item,) = api.items(dataset)
    assert (item["input"], "expectedOutput" in item, item["sourceTraceId"]) == (
        "question",
        False,
        id_,
    )
    many = [
        {"traceId": id_, "expectedOutput": "QUESTION"},
        {"traceId": id_, "spanId": call["spanId"]},
        {"traceId": other["traceId"]},
    ]
    assert api.post(route, traces=many, useOutput=True)["version"] == 2
    assert [(each["expectedOutput"], each.get("sourceSpanId")) for each in api.items(dataset)] == [
        ("QUESTION", None),
        ("INNER", call["spanId"]),
        ("right", None),
    ]
    assert api.score(api.run(dataset, model)["id"], "exact_match")["average"] == 2 / 3
    assert "has no input" in refused(
        api.http.post(route, json={"traceId": id_, "spanId": empty["spanId"]}), 400
    )
    refused(api.http.post(route, json={"traceId": "0" * 32}), 404)


def test_every_row_opens_a_trace(api):
    sent = exchange("q", "a")
    ok(send(api, sent))
    rows = [
        {"id": "own/1", "input": "q", "error": "boom", "metrics": {"start": 1e9, "end": 1e9 + 2}},
        {"id": "sent", "traceId": sent["traceId"], "scores": {"s": 1}},
        {"id": "lost", "traceId": "never-sent", "input": "x"},
    ]
    experiment = api.experiment(rows)
    own, linked, lost = (
        api.get(f"experiments/{experiment}/trace", rowId=row["id"]) for row in rows
    )
    assert (own["input"], own["spans"][0]["error"], own["endTime"]) == (
        "q",
        "boom",
        "2001-09-09T01:46:42Z",
    )
    assert ([each["spanId"] for each in linked["spans"]], linked["scores"][0]["value"]) == (
        [sent["spanId"]],
        1,
    )
    assert (linked, lost) == (api.get(f"traces/{sent['traceId']}"), api.get("traces/never-sent"))


def test_an_agents_steps_appear_under_its_row(api, model):
    def agent(_body):
        _, trace_id, span_id, _ = model.headers[0]["traceparent"].split("-")
        ok(send(api, span(parent={"traceId": trace_id, "spanId": span_id}, name="search")))
        return {"output": "Q0"}

    model.answer = agent
    run = api.run(api.dataset(numbered_items(1)), model, connection={"provider": "agent"})
    trace = api.get(f"traces/{api.rows(run['id'])[0]['traceId']}")
    row, step = trace["spans"]
    assert (row["output"], step["name"], step["parentSpanId"]) == ("Q0", "search", row["spanId"])
    assert (trace["experimentId"], trace["rowId"], trace["scores"][0]["name"]) == (
        run["id"],
        "i0#1",
        "exact_match",
    )


def test_feedback_on_a_trace_is_audited(api):
    sent = exchange("q", "a")
    ok(send(api, sent))
    route = f"traces/{sent['traceId']}"
    api.post(f"{route}/feedback", scores={"stars": 2}, comment="Too curt")
    api.post(f"{route}/feedback", scores={"stars": 4})
    trace = api.get(route)
    assert [(each["name"], each["value"]) for each in trace["scores"]] == [("stars", 4)]
    assert [(each["comment"], each["actor"]["name"]) for each in trace["comments"]] == [
        ("Too curt", "tester")
    ]
    events = api.get("audit", entityId=sent["traceId"])["events"]
    assert [each["summary"] for each in events] == [
        "Gave traces 1 score",
        "Gave traces 1 score and 1 comment",
    ]
    assert "scores[0]" in refused(
        api.http.post("trace-scores", json={"scores": [{"traceId": "t", "name": "n"}]}), 400
    )
