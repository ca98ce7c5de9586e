"""The real SDK. It swallows failed writes, so every test reads back."""

from concurrent.futures import ThreadPoolExecutor

from tests.support import numbered_items, refused
from tests.trace.support import span


def test_a_dataset_is_edited_and_read_at_any_version(api, script):
    said = script("""
    import braintrust
    dataset = braintrust.init_dataset("any project", "cases")
    for n in range(1200):
        dataset.insert(id=f"i{n}", input={"z": n, "a": 2**70}, expected="old", metadata={"k": {"a": 1}}, tags=["x"])
    dataset.flush()
    version = braintrust.init_dataset("any project", "cases").version
    dataset.update(id="i0", metadata={"k": {"b": 2}}, tags=["y"])
    dataset.insert(id="i1", input="replaced")
    dataset.delete("i2")
    dataset.flush()
    now, then = ({row["id"]: row for row in braintrust.init_dataset("any project", "cases", version=v)} for v in (None, version))
    total = dataset.summarize().data_summary.total_records
    print(json.dumps([total, len(now), len(then), now["i1"]["expected"], then["i1"]["expected"]]))
    """)
    assert said == [1199, 1199, 1200, None, "old"]
    (first,) = [
        each for each in api.items(api.get("datasets")["datasets"][0]["id"]) if each["id"] == "i0"
    ]
    assert (first["input"], first["metadata"], first["tags"]) == (
        {"z": 0, "a": 2**70},
        {"k": {"a": 1, "b": 2}},
        ["x", "y"],
    )


def test_evals_become_experiments_whose_summary_is_right_at_once(api, script):
    api.dataset(numbered_items(150), name="cases")
    said = script("""
    import braintrust

    def exact(output, expected, **_):
        return float(output == expected)

    def fragile(input, **_):
        return 1 / (input != "q1")

    @braintrust.traced
    def worse(input):
        if input == "q0":
            raise ValueError("boom")
        braintrust.flush()  # So that the case arrives in parts.
        return input.upper() if int(input[1:]) >= 30 else "wrong"

    data = lambda: braintrust.init_dataset("p", "cases")
    braintrust.Eval("p", experiment_name="good", data=data(), task=lambda input: input.upper(), scores=[exact])
    bad = braintrust.Eval("p", experiment_name="bad", data=data(), task=worse, scores=[exact, fragile], max_concurrency=4).summary
    again = braintrust.Eval("p", data=braintrust.BaseExperiment(name="good"), task=lambda input: "", scores=[exact])
    score = bad.comparison.scores["exact"]
    print(json.dumps([bad.comparison_experiment_name, score.score, score.regressions, len(again.results)]))
    """)
    assert said == ["good", 120 / 149, 29, 150]
    _, bad, good = api.get("experiments")["experiments"]
    assert (bad["rowCount"], bad["errorCount"], bad["datasetVersion"]) == (150, 1, 1)
    exact, fragile = api.summary(bad["id"], compareTo=good["id"])["scores"]
    assert (exact["verdict"], exact["pairs"], fragile["count"], fragile["errors"]) == (
        "regressed",
        149,
        148,
        2,
    )
    row = next(row for row in api.rows(bad["id"]) if row["datasetItemId"] == "i40")
    spans = api.get(f"traces/{row['traceId']}")["spans"]
    assert (
        row["output"],
        {"eval", "task", "worse", "exact"} <= {each["name"] for each in spans},
    ) == ("Q40", True)


def test_logged_rows_and_spans_take_updates_and_feedback(api, script):
    trace_id = script("""
    import braintrust
    experiment = braintrust.init("p", "manual")
    id_ = experiment.log(input="q", output="a", scores={"judge": 1, "none": None}, metadata={"a": 1})
    experiment.flush()
    experiment.update_span(id_, metadata={"b": 2}, output="better")
    experiment.log_feedback(id_, scores={"judge": 0}, comment="Too curt", expected="b")
    experiment.flush()

    logger = braintrust.init_logger("p")
    with logger.start_span("answer", input="Hi") as span:
        span.start_span("call", type="llm", metadata={"model": "m"}, metrics={"prompt_tokens": 3}).end()
        logger.flush()
        span.log(output="Hello")
    logger.flush()
    logger.log_feedback(span.id, scores={"liked": 1}, comment="Nice")
    logger.flush()
    print(json.dumps(span.root_span_id))
    """)
    (row,) = api.rows(api.get("experiments")["experiments"][0]["id"])
    assert (row["output"], row["metadata"], row["expected"]) == ("better", {"a": 1, "b": 2}, "b")
    assert (
        row["scores"],
        row["scoreDetails"]["judge"]["ownValue"],
        row["comments"][0]["text"],
    ) == ({"judge": 0}, 1, "Too curt")
    trace = api.get(f"traces/{trace_id}")
    assert (trace["input"], trace["output"], trace["models"], trace["inputTokens"]) == (
        "Hi",
        "Hello",
        ["m"],
        3,
    )
    assert (trace["scores"][0]["value"], trace["comments"][0]["comment"]) == (1, "Nice")


def test_one_bad_row_costs_only_itself_and_a_missing_route_says_so(api, new_api):
    dataset, url = api.dataset(), f"{api.url}/braintrust"
    rows = [
        {"id": str(n), "dataset_id": dataset, "input": n, "metadata": 5 if n == 3 else {}}
        for n in range(8)
    ]
    assert '"metadata" must be' in refused(
        api.http.post(f"{url}/logs3", json={"rows": [*rows, 7]}), 400
    )
    assert len(api.items(dataset)) == 7
    assert "no dataset" in refused(new_api().http.post(f"{url}/logs3", json={"rows": rows}), 400)
    assert "does not offer Braintrust's POST /btql" in refused(api.http.post(f"{url}/btql"), 404)


def test_a_row_id_belongs_to_its_experiment_and_logging_it_again_replaces_it(api, script):
    ids = script("""
    import braintrust
    a, b = braintrust.init("p", "a"), braintrust.init("p", "b")
    a.log(id="case", input="qa", output="A", scores={"acc": 1})
    a.flush()
    b.log(id="case", input="qb", output="B", expected="old", metadata={"k": 0}, scores={"acc": 0})
    b.flush()
    a.update_span(id="case", metadata={"k": 1})
    a.flush()
    b.start_span(id="case", input="again").end()
    b.flush()
    print(json.dumps([a.id, b.id]))
    """)
    (a,), (b,) = map(api.rows, ids)
    fields = ("input", "output", "expected", "metadata", "scores")
    assert list(map(a.get, fields)) == ["qa", "A", None, {"k": 1}, {"acc": 1}]
    assert list(map(b.get, fields)) == ["again", None, None, None, {}]
    (score,) = api.get("trace-scores", traceId=a["traceId"])["scores"]
    assert score["value"] == 1


def test_otlp_spans_go_to_their_parent(root, api):
    experiment = api.experiment()
    name = next(p["name"] for p in root.all("projects", "projects") if p["id"] == api.project)
    for parent in (
        f"project_name:{name}",
        f"project_id:{api.project}",
        f"experiment_id:{experiment}",
    ):
        sent = span()
        body = {"resourceSpans": [{"scopeSpans": [{"spans": [sent]}]}]}
        root.http.post(
            f"{api.url}/braintrust/otel/v1/traces", json=body, headers={"x-bt-parent": parent}
        )
        trace = api.get(f"traces/{sent['traceId']}")
    assert trace["experimentId"] == experiment


def log(api, *rows):
    return api.http.post(f"{api.url}/braintrust/logs3", json={"rows": rows})


def test_updates_of_one_row_at_the_same_time_all_count(api):
    dataset, experiment, keys = api.dataset(), api.experiment(), dict.fromkeys("abcdef", 1)
    for owner in ({"dataset_id": dataset}, {"experiment_id": experiment}):
        row = {"id": "r", **owner}
        assert log(api, {**row, "input": 1, "root_span_id": "t"}).is_success
        updates = [{**row, "_is_merge": True, "metadata": {key: 1}} for key in keys]
        with ThreadPoolExecutor(len(keys)) as pool:
            assert all(pool.map(lambda update: log(api, update).is_success, updates))
    assert api.items(dataset)[0]["metadata"] == api.rows(experiment)[0]["metadata"] == keys


def test_a_comment_is_added_once_however_often_its_batch_is_sent(api, script):
    experiment = script("""
    import braintrust
    experiment = braintrust.init("p", "e")
    id_ = experiment.log(input="q", output="a", scores={"s": 1})
    experiment.flush()
    for row in (id_, "unknown", id_):
        experiment.log_feedback(row, comment="Said twice")
    experiment.flush()
    print(json.dumps(experiment.id))
    """)
    early = {"id": "c", "experiment_id": experiment, "_audit_source": "api"}
    early |= {"origin": {"id": "late"}, "comment": {"text": "Before its row"}}
    refused(log(api, early), 400)
    assert log(api, {"id": "late", "experiment_id": experiment, "input": 1}, early).is_success
    assert [len(row["comments"]) for row in api.rows(experiment)] == [2, 1]


def test_a_row_counts_the_tokens_of_its_task_and_not_its_judge(api, script):
    script("""
    import braintrust

    def call(input, **_):
        for _ in "12":
            braintrust.start_span("call", type="llm", metrics={"prompt_tokens": 3, "completion_tokens": 4}).end()
            braintrust.flush()
        return 1

    braintrust.Eval("p", data=[{"input": "q"}], task=lambda input: call(input), scores=[call])
    print("null")
    """)
    (row,) = api.rows(api.get("experiments")["experiments"][0]["id"])
    assert (row["metrics"]["prompt_tokens"], row["metrics"]["completion_tokens"]) == (6, 8)


def test_the_default_base_is_not_another_systems_experiment(api):
    bases, rows = [], [{"input": "q", "scores": {"s": 1}}]
    for name in ("first", "second"):
        api.experiment([{"input": "q", "scores": {"s": 0}}], name=f"before {name}", externalId=name)
        url = f"{api.url}/braintrust/v1/experiment/{api.experiment(rows, name=name)}/summarize"
        summary = api.http.get(url).json()
        bases.append((summary["comparison_experiment_name"], summary["scores"]["s"]["diff"]))
    assert bases == [(None, None), ("first", 0)]


def test_the_links_that_the_sdk_prints_lead_to_our_pages(api, script):
    pages = script("""
    import braintrust
    experiment, dataset = braintrust.init("my p", "a/b 50%"), braintrust.init_dataset("my p", "c d")
    logger = braintrust.init_logger("my p")
    print(json.dumps({
        experiment.summarize().experiment_url: f"/experiments/{experiment.id}",
        experiment.start_span().permalink(): f"/experiments/{experiment.id}",
        dataset.summarize().dataset_url: f"/datasets/{dataset.id}",
        dataset.summarize().project_url: f"/datasets?project={logger.id}",
        logger.start_span().permalink(): f"/traces?project={logger.id}",
    }))
    """)
    assert {link: api.http.get(link).headers.get("location") for link in pages} == pages
