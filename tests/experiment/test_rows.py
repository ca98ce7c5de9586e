import gzip
import json

import pytest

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
