import csv
import gzip
import io
import json

import grpc
import openpyxl
import pytest

from evaltrail.api.v1.experiment_pb2 import StreamRowsRequest
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from tests.support import ok, refused

ROW = {
    "id": "case-1",
    "input": {"zebra": 1, "a": 9007199254740993},
    "output": "a\0b",
    "expected": False,
    "scores": {"concise": 0.8, "correct": 1},
    "metrics": {"tokens": 412},
    "metadata": {"k": None},
    "tags": ["t"],
    "traceId": "abc",
    "datasetItemId": "item",
}


def test_creating_is_idempotent_by_name_unless_a_new_one_is_asked_for(api):
    body = {"name": "feature/x:2", "parameters": {"model": "m"}, "repoInfo": {"branch": "b"}}
    first, again = (api.http.post("experiments", json=body) for _ in range(2))
    assert (first.status_code, again.status_code) == (201, 200)
    assert first.json() == again.json() == first.json() | body

    names = [api.post("experiments", **body, ensureNew=True)["name"] for _ in range(2)]
    assert names == ["feature/x:2-2", "feature/x:2-3"]
    assert api.get("experiments", name="feature/x:2")["experiments"] == [first.json()]


def test_experiments_are_listed_by_page_or_cursor(api):
    ids = [api.experiment() for _ in range(5)][::-1]
    page = api.get("experiments", page=2, limit=2)
    assert ([each["id"] for each in page["experiments"]], page["total"]) == (ids[2:4], 5)
    assert [each["id"] for each in api.all("experiments", "experiments", limit=2)] == ids


def test_an_experiment_pins_its_datasets_version(api):
    dataset = api.dataset([{"input": "a"}])
    experiment = api.experiment(datasetId=dataset)
    api.experiment()
    (listed,) = api.get("experiments", datasetId=dataset)["experiments"]
    assert (listed["id"], listed["datasetVersion"]) == (experiment, 1)


def test_a_row_comes_back_as_it_was_sent(api):
    experiment = api.experiment([ROW, {"input": "no id"}])
    first, second = api.rows(experiment, limit=1)
    assert json.dumps({name: first[name] for name in ROW}) == json.dumps(ROW)
    assert second["id"]
    assert "output" not in second


def test_booleans_count_as_scores_and_null_is_ignored(api):
    experiment = api.experiment([{"scores": {"yes": True, "no": False, "none": None}}])
    assert api.rows(experiment)[0]["scores"] == {"yes": 1, "no": 0}


def test_a_known_id_merges_scores_and_a_new_result_replaces_them(api):
    experiment = api.experiment([ROW, {"id": "later"}])

    def write(**fields):
        api.post(f"experiments/{experiment}/rows", rows=[{"id": "case-1", **fields}])
        return api.rows(experiment)[0]

    assert write(scores={"concise": 0, "new": 1})["scores"] == {
        "concise": 0,
        "correct": 1,
        "new": 1,
    }
    failed = write(error="timeout")
    assert (failed["scores"], failed["input"], "output" in failed) == ({}, ROW["input"], False)
    assert api.get(f"experiments/{experiment}")["errorCount"] == 1
    assert "error" not in write(output="again")
    counted = api.get(f"experiments/{experiment}")
    assert (counted["rowCount"], counted["errorCount"]) == (2, 0)


def test_an_id_repeated_in_one_batch_is_written_in_order(api):
    experiment = api.experiment([{"id": 1, "output": "a"}, {"id": 1, "scores": {"s": 1}}])
    ((row,),) = [api.rows(experiment)]
    assert (row["id"], row["output"], row["scores"]) == ("1", "a", {"s": 1})


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"id": "b", "scores": {"s": 1.5}}, 'rows[1] (id "b"): the score "s" is 1.5'),
        ({"scores": {"s": "high"}}, "$.rows[1].scores"),
        ({"metrics": {"m": 1e200}}, 'the metric "m"'),
        ({"id": "a\0"}, "NUL"),
        ({"input": json.loads("[" * 101 + "]" * 101)}, "nested deeper"),
    ],
)
def test_a_batch_with_a_bad_row_is_refused_whole(api, bad, message):
    experiment = api.experiment()
    response = api.http.post(f"experiments/{experiment}/rows", json={"rows": [ROW, bad]})
    assert message in refused(response, 400)
    assert api.rows(experiment) == []


def test_a_gzipped_batch_is_taken(api):
    body = gzip.compress(json.dumps({"rows": [ROW]}).encode())
    route, headers = f"experiments/{api.experiment()}/rows", {"content-encoding": "gzip"}
    assert ok(api.http.post(route, content=body, headers=headers)) == {"rowIds": ["case-1"]}


def test_a_patch_changes_only_the_fields_given(api):
    base = api.experiment(name="taken")
    route = f"experiments/{api.experiment(description='words', tags=['a'], parameters={'k': 1})}"
    before = api.get(route)
    changes = {"name": "new", "tags": [], "metadata": {"m": 1}, "baseExperimentId": base}
    assert api.patch(route, **changes) == before | changes
    assert api.patch(route, description="")["baseExperimentId"] == base
    assert api.patch(route, baseExperimentId=None)["baseExperimentId"] is None
    refused(api.http.patch(route, json={"name": "taken"}), 409)


def test_a_deleted_experiment_is_hidden_is_no_base_and_can_come_back(api):
    oldest, deleted = api.experiment(), api.experiment([ROW], name="e")
    newest = api.experiment(baseExperimentId=deleted)
    ok(api.http.delete(f"experiments/{deleted}"))

    refused(api.http.get(f"experiments/{deleted}/rows"), 404)
    assert api.get("experiments")["total"] == 2
    assert api.summary(newest)["baseExperimentId"] == oldest
    assert api.post(f"experiments/{deleted}:undelete")["rowCount"] == 1


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"sort": "s"}, "cadbe"),
        ({"sort": "-s"}, "adcbe"),
        ({"score": "s"}, "acd"),
        ({"score": "s", "maxScore": 0.5}, "c"),
        ({"score": "s", "minScore": 0.5, "tag": "t"}, "d"),
        ({"hasError": True}, "be"),
        ({"hasError": False, "sort": "s", "q": "YES"}, "ca"),
        ({"q": "timeout"}, "b"),
        ({"metadata.lang": "de"}, "d"),
        ({"tag": "t"}, "cd"),
    ],
)
def test_rows_are_filtered_sorted_and_searched_across_pages(api, query, found):
    experiment = api.experiment(
        [
            {"id": "a", "output": "yes", "scores": {"s": 1}},
            {"id": "b", "error": "Timeout"},
            {"id": "c", "output": {"answer": "Yes"}, "scores": {"s": 0}, "tags": ["t"]},
            {"id": "d", "scores": {"s": 1}, "tags": ["t"], "metadata": {"lang": "de"}},
            {"id": "e", "scoreDetails": {"s": {"error": "no reply"}}},
        ]
    )
    assert [row["id"] for row in api.rows(experiment, limit=1, **query)] == list(found)


def test_a_mistyped_score_is_named_with_those_there_are(api):
    route = f"experiments/{api.experiment([ROW])}/rows?sort=corect"
    assert "concise, correct, tokens" in refused(api.http.get(route), 404)


def test_a_score_and_its_error_replace_each_other(api):
    experiment, failed = api.experiment([ROW]), {"scoreDetails": {"correct": {"error": "x"}}}
    route = f"experiments/{experiment}/rows"
    api.post(route, rows=[{"id": "case-1", **failed}])
    assert api.rows(experiment)[0]["scores"] == {"concise": 0.8}
    api.post(route, rows=[{"id": "case-1", "scores": {"correct": 0}}])
    assert api.rows(experiment)[0]["scoreDetails"] == {}
    assert "both" in refused(api.http.post(route, json={"rows": [ROW | failed]}), 400)


def test_a_stream_answers_each_batch_in_order_and_stops_at_a_bad_one(api, stack):
    experiment = api.experiment()
    requests = [
        StreamRowsRequest(rows=[{"id": "same", "output": str(n)}, {"id": str(n)}])
        for n in range(50)
    ]
    requests[0].experiment_id = experiment
    requests += [
        StreamRowsRequest(rows=[{"scores": {"s": 2}}]),
        StreamRowsRequest(rows=[{"id": "never"}]),
    ]
    with grpc.insecure_channel(stack.state.grpc["experiment"]) as channel:
        replies = ExperimentServiceStub(channel).StreamRows(
            iter(requests), metadata=[("x-api-key", api.key)]
        )
        assert [next(replies).row_ids[1] for _ in range(50)] == [str(n) for n in range(50)]
        with pytest.raises(grpc.RpcError, match="from 0 to 1"):
            next(replies)
    rows = api.rows(experiment)
    assert (len(rows), rows[0]["output"]) == (51, 49)


def test_exports_hold_every_row_whole_with_reasons_and_metadata(api):
    long = 'a, "b"\n' * 715
    rows = [
        {
            "id": str(n),
            "output": output,
            "metadata": {"lang": "de"},
            "scores": {"judge": 0.5},
            "scoreDetails": {"judge": {"reason": "why"}},
        }
        for n, output in enumerate([long, "=1+1", *["x"] * 248])
    ]
    route = f"experiments/{api.experiment(rows)}/export"

    lines = [json.loads(line) for line in api.http.get(route).text.splitlines()]
    assert lines == [row | {"metrics": {}} for row in rows]
    file = api.http.get(f"{route}?format=csv").text
    table = list(csv.DictReader(io.StringIO(file, newline="")))
    assert [row["output"] for row in table] == [long, "'=1+1", *["x"] * 248]
    assert {(row["scores.judge"], row["reasons.judge"], row["metadata"]) for row in table} == {
        ("0.5", "why", '{"lang":"de"}')
    }
    header, *cells = openpyxl.load_workbook(
        io.BytesIO(api.http.get(f"{route}?format=xlsx").content)
    ).active.values
    assert (
        len(cells),
        cells[1][header.index("output")],
        cells[1][header.index("scores.judge")],
    ) == (250, "=1+1", 0.5)

    dataset = api.dataset()
    ok(api.upload(dataset, file, mapping={"output": "input", "input": "skip"}))
    assert [item["input"] for item in api.items(dataset)[:2]] == [long, "=1+1"]


@pytest.mark.parametrize("no_error", [None, False])
def test_saying_there_is_no_error_erases_no_result(api, no_error):
    experiment = api.experiment([ROW, {"id": "case-1", "error": no_error, "scores": {"late": 1}}])
    (row,) = api.rows(experiment)
    assert (row["output"], row["scores"]) == (ROW["output"], ROW["scores"] | {"late": 1})


def test_an_experiment_that_took_rows_refuses_them_once_deleted_and_to_other_projects(api, new_api):
    path = f"experiments/{api.experiment([{'id': 'a'}])}"
    refused(new_api().http.post(f"{path}/rows", json={"rows": [{"id": "b"}]}), 404)
    api.http.delete(path)
    for rows, headers in (([{"id": "b"}], {}), ([{"id": "b"}], {"idempotency-key": "k"}), ([], {})):
        refused(api.http.post(f"{path}/rows", json={"rows": rows}, headers=headers), 404)
    assert api.post(f"{path}:undelete")["rowCount"] == 1
