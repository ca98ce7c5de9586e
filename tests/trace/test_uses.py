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


def test_an_expected_output_beside_traces_holds_for_those_that_give_none(api):
    sent, dataset = [exchange("q", "a") for _ in range(3)], api.dataset()
    ok(send(api, *sent))
    own = ({}, {"expectedOutput": "own"}, {"useOutput": True})
    many = [{"traceId": each["traceId"], **fields} for each, fields in zip(sent, own, strict=True)]
    route = f"datasets/{dataset}/items:fromTrace"
    api.post(route, traces=many, expectedOutput="right")
    assert [each["expectedOutput"] for each in api.items(dataset)] == ["right", "own", "a"]
    refused(api.http.post(route, json={"traces": many, "spanId": sent[0]["spanId"]}), 400)


def test_a_span_past_those_that_a_trace_shows_can_be_used(api):
    root, dataset = span(), api.dataset()
    others = [span(parent=root) for _ in range(10_000)]
    last = span({"input.value": "last"}, root)
    ok(send(api, root, *others, last))
    id_, span_id = root["traceId"], last["spanId"]
    api.post(f"datasets/{dataset}/items:fromTrace", traceId=id_, spanId=span_id)
    api.post(f"traces/{id_}/feedback", spanId=span_id.upper(), comment="Slow")
    trace = api.get(f"traces/{id_}")
    assert (trace["spanCount"], len(trace["spans"])) == (10_002, 10_000)
    assert (api.items(dataset)[0]["input"], trace["comments"][0]["spanId"]) == ("last", span_id)
    refused(api.http.post(f"traces/{id_}/feedback", json={"spanId": "no", "comment": "x"}), 404)


def test_an_id_in_several_projects_means_the_default_ones_trace_or_needs_a_project(
    api, new_api, root
):
    first, other = exchange("first", "a"), new_api()
    route = f"traces/{first['traceId']}"
    ok(send(api, first))
    assert root.get(route)["input"] == "first"
    ok(send(other, exchange("other", "a") | {"traceId": first["traceId"]}))
    assert "projectId" in refused(root.http.post(f"{route}/feedback", json={"comment": "x"}), 400)
    assert root.get(route, projectId=api.project)["input"] == "first"

    ok(send(root, first))
    root.post(f"{route}/feedback", comment="Mine")
    trace = root.get(route)
    assert (trace["projectId"], len(trace["comments"])) == ("default", 1)
    assert other.get(route)["comments"] == []
