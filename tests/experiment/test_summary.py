import pytest


def scored(values, name="s", **fields):
    return [{"input": n, "scores": {name: value}, **fields} for n, value in enumerate(values)]


def compared(api, base_rows, new_rows, **fields):
    base, new = api.experiment(base_rows), api.experiment(new_rows, **fields)
    return api.summary(new, compareTo=base)


def pick(entry, *names):
    return tuple(entry[name] for name in names)


def test_errors_and_skips_are_counted_and_are_never_zeros(api):
    rows = [*scored([1, 1, 0, 0, 0, 0]), {"error": "x"}, {"error": {"code": 1}}, {"error": None}]
    summary = api.summary(api.experiment(rows))
    (score,) = summary["scores"]
    assert pick(summary, "rowCount", "errorCount", "baseExperimentId") == (9, 2, None)
    assert pick(score, "average", "count", "errors", "skipped") == (pytest.approx(1 / 3), 6, 2, 1)
    assert score["histogram"] == [4, 0, 0, 0, 0, 0, 0, 0, 0, 2]
    assert "verdict" not in score


def test_repetitions_are_averaged_into_one_case(api):
    rows = [{"input": "A"}] * 3 + [{"input": "B", "scores": {"s": n}} for n in (1, 0, 1)]
    (score,) = api.summary(api.experiment(rows))["scores"]
    assert pick(score, "average", "cases", "interval") == (pytest.approx(2 / 3), 1, [])


def test_an_empty_experiment_has_a_summary(api):
    assert pick(compared(api, [], []), "rowCount", "scores", "metrics") == (0, [], [])


def test_30_wins_and_20_losses_are_inconclusive(api):
    (score,) = compared(api, scored([0] * 30 + [1] * 20), scored([1] * 30 + [0] * 20))["scores"]
    assert pick(score, "pairs", "improvements", "regressions", "verdict") == (
        50,
        30,
        20,
        "inconclusive",
    )
    assert score["pValue"] == pytest.approx(0.203, abs=5e-4)
    assert score["diff"] == pytest.approx(0.2)
    assert score["detectableDiff"] > 0.2


@pytest.mark.parametrize(
    ("before", "after", "lower", "verdict"),
    [(0, 1, [], "improved"), (1, 0, [], "regressed"), (1, 0, ["s"], "improved")],
)
def test_a_clear_change_gets_its_verdict(api, before, after, lower, verdict):
    summary = compared(api, scored([before] * 10), scored([after] * 10), lowerIsBetter=lower)
    assert summary["scores"][0]["verdict"] == verdict


def test_holms_correction_holds_back_a_marginal_score_among_several(api):
    def rows(value):
        return [{"input": n, "scores": {"s": value, "flat": 1, "flat2": 1}} for n in range(6)]

    score = compared(api, rows(0), rows(1))["scores"][-1]
    assert pick(score, "pValue", "verdict") == (pytest.approx(1 / 32), "inconclusive")


def test_cases_pair_by_the_value_of_their_input(api):
    base = [
        {"input": {"a": 1, "b": "é"}, "scores": {"s": 0}},
        {"input": "only here", "scores": {"s": 0}},
    ]
    (score,) = compared(api, base, [{"input": {"b": "é", "a": 1.0}, "scores": {"s": 1}}])["scores"]
    assert pick(score, "pairs", "pairedDiff") == (1, 1)


def test_items_with_one_input_are_separate_cases_only_if_both_sides_name_them(api):
    named = [{"input": "same", "datasetItemId": id_, "scores": {"s": 1}} for id_ in "ab"]
    assert compared(api, named, named)["scores"][0]["pairs"] == 2
    assert compared(api, named, [{"input": "same", "scores": {"s": 1}}])["scores"][0]["pairs"] == 1


def test_cases_whose_expected_output_changed_are_left_out(api):
    (score,) = compared(api, scored([0] * 9, expected="old"), scored([1] * 9, expected="new"))[
        "scores"
    ]
    assert pick(score, "pairs", "changedCases", "verdict") == (0, 9, "inconclusive")


def test_a_score_that_only_the_base_has_is_named_apart(api):
    summary = compared(api, scored([1], "gone"), scored([1], "new"))
    (new,) = summary["scores"]
    assert (summary["missingScores"], new["name"], "baseAverage" in new) == (["gone"], "new", False)


def test_a_direction_that_only_the_base_states_still_holds(api):
    base = api.experiment(scored([0] * 9), lowerIsBetter=["s"])
    new = api.experiment(scored([1] * 9))
    assert api.summary(new)["scores"][0]["verdict"] == "regressed"
    assert (
        api.get("experiment-comparisons", experimentIds=[base, new], filter="regressed")["total"]
        == 9
    )
    assert api.post(f"experiments/{new}:gate", baseExperimentId=base)["outcome"] == "failed"


def test_an_empty_error_beside_an_output_is_none(api):
    rows = [
        {"output": 1, "error": ""},
        {"error": False},
        {"error": ""},
        {"output": 1, "error": "x"},
    ]
    experiment = api.experiment(rows)
    assert (
        api.summary(experiment)["errorCount"]
        == api.get(f"experiments/{experiment}")["errorCount"]
        == 2
    )


def test_an_end_before_its_start_is_no_duration(api):
    rows = [{"metrics": {"start": 5, "end": end}} for end in (0, 7)]
    assert pick(api.summary(api.experiment(rows))["metrics"][0], "average", "count") == (2, 1)


def test_start_and_end_yield_a_duration_for_which_lower_is_better(api):
    def rows(seconds):
        return [
            {"input": n, "metrics": {"start": 1e9, "end": 1e9 + seconds * n}} for n in range(21)
        ]

    (duration,) = compared(api, rows(2), rows(1))["metrics"]
    assert pick(duration, "name", "p50", "p95", "verdict") == ("duration", 10, 19, "improved")


def test_the_base_is_the_one_asked_for_else_its_own_else_its_branchs_else_the_last(api):
    def on(branch, **fields):
        return api.experiment(repoInfo={"branch": branch}, **fields)

    first, second = on("x"), on("y")
    third, pinned, other = on("x"), on("x", baseExperimentId=second), on("z")
    bases = [api.summary(each)["baseExperimentId"] for each in (first, third, pinned, other)]
    assert bases == [None, first, second, pinned]
    assert api.summary(pinned, compareTo=first)["baseExperimentId"] == first


def test_a_scorers_errors_are_counted_beside_its_average(api):
    failed = [
        {"input": f"x{n}", "scores": {"other": 1}, "scoreDetails": {"s": {"error": "no reply"}}}
        for n in range(5)
    ]
    other, score = api.summary(api.experiment(scored([1] * 5) + failed))["scores"]
    assert pick(score, "average", "count", "errors", "skipped") == (1, 5, 5, 0)
    assert pick(other, "errors", "skipped") == (0, 5)


def test_a_summary_shows_each_write_at_once(api):
    experiment = api.experiment()
    for value in (0, 1, 0.5):
        api.post(f"experiments/{experiment}/rows", rows=[{"id": "a", "scores": {"s": value}}])
        assert api.summary(experiment)["scores"][0]["average"] == value


def test_more_rows_than_one_read_holds_are_all_counted(api):
    (score,) = compared(api, scored([0, 1] * 10_500), scored([1] * 21_000))["scores"]
    assert pick(score, "pairs", "improvements", "baseAverage") == (21_000, 10_500, 0.5)


def test_a_costs_interval_stops_at_zero_and_another_metrics_does_not(api):
    rows = [{"input": n, "metrics": {"duration": n, "drift": n}} for n in (2, 90)]
    drift, duration = api.summary(api.experiment(rows))["metrics"]
    assert drift["interval"][0] < 0
    assert duration["interval"] == [0, drift["interval"][1]]
