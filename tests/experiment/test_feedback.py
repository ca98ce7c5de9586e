import pytest

from tests.support import numbered_items, refused

ROW = {
    "id": "a",
    "input": "q",
    "output": "x",
    "expected": "old",
    "scores": {"judge": 1, "other": 1},
    "metadata": {"k": 1, "own": 1},
    "tags": ["t"],
}
REVIEW = {
    "id": "a",
    "scores": {"judge": 0},
    "expected": "new",
    "metadata": {"k": 2},
    "tags": ["u"],
    "comment": "Wrong.",
    "source": "ANNOTATION",
}


def give(api, experiment, *feedback):
    return api.post(f"experiments/{experiment}/feedback", feedback=feedback)


def test_feedback_outranks_a_rows_own_values_and_a_resent_batch_never_undoes_it(api):
    experiment = api.experiment([ROW])
    assert give(api, experiment, REVIEW, {"id": "gone", "comment": "?"}) == {
        "rowIds": ["a"],
        "missing": ["gone"],
    }
    (row,) = api.rows(experiment)
    assert (row["scores"], row["expected"]) == ({"judge": 0, "other": 1}, "new")
    assert (row["metadata"], row["tags"]) == ({"k": 2, "own": 1}, ["t", "u"])
    detail, (comment,) = row["scoreDetails"]["judge"], row["comments"]
    assert (detail["ownValue"], detail["source"], detail["actor"]["name"]) == (
        1,
        "ANNOTATION",
        "tester",
    )
    assert comment["text"] == "Wrong."
    assert api.summary(experiment)["scores"][0]["average"] == 0

    api.post(f"experiments/{experiment}/rows", rows=[ROW])
    assert api.rows(experiment) == [row]
    api.post(f"experiments/{experiment}/rows", rows=[{"id": "a", "output": "y", "tags": []}])
    (row,) = api.rows(experiment)
    assert (row["scores"], row["tags"], "ownValue" in row["scoreDetails"]["judge"]) == (
        {"judge": 0},
        ["u"],
        False,
    )


def test_later_feedback_wins_and_comments_add_up(api):
    experiment = api.experiment([ROW])
    give(api, experiment, REVIEW, {"id": "a", "comment": "Or is it?"})
    give(api, experiment, {"id": "a", "scores": {"judge": 0.5}})
    (row,) = api.rows(experiment)
    assert (row["scores"]["judge"], row["scoreDetails"]["judge"]["source"]) == (0.5, "API")
    assert [comment["text"] for comment in row["comments"]] == ["Wrong.", "Or is it?"]


def test_a_review_settles_a_score_whose_judge_failed(api):
    experiment = api.experiment([{"id": "a", "scoreDetails": {"judge": {"error": "no reply"}}}])
    give(api, experiment, {"id": "a", "scores": {"judge": 1}})
    assert api.rows(experiment, hasError=True) == []


def test_a_runs_rows_take_feedback(api, model):
    run = api.ended(api.start(api.dataset(numbered_items(1)), model))["id"]
    give(api, run, {"id": api.rows(run)[0]["id"], "scores": {"human": 0}})
    assert api.rows(run)[0]["scores"] == {"exact_match": 1, "human": 0}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"scores": {"s": 2}}, "from 0 to 1"),
        ({"source": "ME"}, "ANNOTATION"),
        ({"metadata": 1}, "object"),
    ],
)
def test_bad_feedback_is_refused_whole(api, bad, message):
    experiment = api.experiment([ROW])
    response = api.http.post(
        f"experiments/{experiment}/feedback", json={"feedback": [REVIEW, {"id": "a", **bad}]}
    )
    assert message in refused(response, 400)
    assert api.rows(experiment)[0]["comments"] == []


@pytest.mark.parametrize(("name", "query"), [("human", {"against": "human"}), ("judge", {})])
def test_a_judges_agreement_with_reviewers(api, name, query):
    experiment = api.experiment(
        {"id": n, "scores": {"judge": s}} for n, s in enumerate([1, 1, 0, 0, 1])
    )
    give(api, experiment, *({"id": n, "scores": {name: s}} for n, s in enumerate([1, 0, 0, 0])))
    result = api.get(f"experiments/{experiment}/agreement", score="judge", **query)
    assert [result[field] for field in ("count", "agreement", "kappa", "onlyScorePasses")] == [
        4,
        0.75,
        0.5,
        1,
    ]
    if query:
        assert [score["average"] for score in api.summary(experiment)["scores"]] == [0.25, 0.6]
