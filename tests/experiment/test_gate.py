import asyncio

import pytest

from tests.support import numbered_items, refused


def rows(values, first=0, **fields):
    """None is a row with no score, and text a row with that error."""
    return [
        {"input": n, **({"error": v} if isinstance(v, str) else {"scores": {"s": v}}), **fields}
        for n, v in enumerate(values, first)
    ]


def on(api, branch, given_rows, **fields):
    return api.experiment(given_rows, repoInfo={"branch": branch}, **fields)


def gate(api, experiment, **rules):
    """The outcome, and the checks that did not pass."""
    decision = api.post(f"experiments/{experiment}:gate", **rules)
    return decision["outcome"], [
        check["name"] for check in decision["checks"] if check["outcome"] != "passed"
    ]


GOOD = [1] * 20
JUDGE_FAILED = {"input": 19, "scoreDetails": {"s": {"error": "no reply"}}}


@pytest.mark.parametrize(
    ("new", "rules", "expected"),
    [
        (rows(GOOD), {}, ("passed", [])),
        (rows([0] * 2 + [1] * 18), {}, ("passed", [])),
        (rows([0] * 8 + [1] * 12), {}, ("failed", ["s: verdict"])),
        (rows([0] * 2 + [1] * 18), {"min": {"s": 0.9}, "maxDrop": {"s": 0.1}}, ("passed", [])),
        (rows([0] * 2 + [1] * 18), {"min": {"s": 0.91}}, ("failed", ["s: min"])),
        (rows([0] * 2 + [1] * 18), {"maxDrop": {"s": 0.05}}, ("failed", ["s: max drop"])),
        (rows(GOOD), {"min": {"typo": 0}}, ("undecided", ["typo: min"])),
        (rows(GOOD), {"maxDrop": {"s": 5}}, ("undecided", ["s: max drop"])),
        (rows(GOOD[:18]), {}, ("passed", [])),
        (rows(GOOD[:17]), {}, ("undecided", ["paired cases"])),
        (rows(GOOD, expected="changed"), {}, ("undecided", ["paired cases"])),
        (rows([*GOOD[1:], None]), {}, ("undecided", ["scores"])),
        (
            [{"input": n, "scores": {"renamed": 1}} for n in range(20)],
            {},
            ("undecided", ["scores"]),
        ),
        (rows([*GOOD[1:], "timeout"]), {}, ("undecided", ["errors"])),
        ([*rows(GOOD[1:]), JUDGE_FAILED], {}, ("undecided", ["errors"])),
        (rows([*[0] * 19, "timeout"]), {}, ("undecided", ["errors", "s: verdict"])),
    ],
)
def test_against_a_base(api, new, rules, expected):
    on(api, "main", rows(GOOD, expected="same"))
    assert gate(api, on(api, "feature", new), **rules) == expected


def test_an_error_that_the_base_had_is_not_new_but_one_elsewhere_is(api):
    on(api, "main", rows(["old", *GOOD]))
    assert gate(api, on(api, "feature", rows(["old", *GOOD]))) == ("passed", [])
    assert gate(api, on(api, "feature", rows([*GOOD, "new"]))) == ("undecided", ["errors"])


@pytest.mark.parametrize(
    ("given_rows", "fields", "expected"),
    [
        (rows(GOOD), {}, ("passed", [])),
        (rows([0.1]), {}, ("failed", ["s: min"])),
        (rows([0.1]), {"lowerIsBetter": ["s"]}, ("passed", [])),
        (rows(GOOD), {"lowerIsBetter": ["s"]}, ("failed", ["s: min"])),
        ([*rows(GOOD[:5]), *[JUDGE_FAILED] * 5], {}, ("undecided", ["errors"])),
        (rows([1, None]), {}, ("undecided", ["scores"])),
        (rows([1], expected="x") + rows([None], 1), {}, ("passed", [])),
        (rows(GOOD), {"plannedRowCount": 21}, ("undecided", ["finished"])),
        ([], {}, ("undecided", ["finished", "scores", "s: min"])),
    ],
)
def test_with_no_base(api, given_rows, fields, expected):
    assert gate(api, api.experiment(given_rows, **fields), noBase=True, min={"s": 0.5}) == expected


def test_a_run_passes_only_once_it_has_completed(api, model):
    dataset = api.dataset(numbered_items(2))
    assert gate(api, api.ended(api.start(dataset, model))["id"], noBase=True) == ("passed", [])
    model.answer = lambda text: asyncio.sleep(0 if text == "q0" else 3600, "Q0")
    run = api.start(dataset, model)
    assert "finished" in gate(api, run, noBase=True)[1]
    api.post(f"runs/{run}:cancel")
    assert "finished" in gate(api, run, noBase=True)[1]


def test_the_default_base_is_the_target_branchs_newest_whole_experiment_on_the_same_cases(api):
    def base_of(experiment, **rules):
        return (api.post(f"experiments/{experiment}:gate", **rules)["base"] or {}).get("id")

    on(api, "feature", rows(GOOD))
    new = on(api, "feature", rows(GOOD))
    assert gate(api, new) == ("undecided", ["base"])

    older, wanted = on(api, "main", rows(GOOD)), on(api, "main", rows(GOOD))
    on(api, "main", rows(GOOD, first=100))
    on(api, "main", rows(GOOD[:2]))
    on(api, "main", rows(GOOD[:15]), plannedRowCount=20)
    release = on(api, "release", rows(GOOD))
    assert [base_of(new), base_of(new, baseBranch="release"), base_of(wanted)] == [
        wanted,
        release,
        older,
    ]
    assert base_of(on(api, "feature", rows(GOOD * 3)), baseBranch="release") == release
    assert gate(api, on(api, "feature", rows(GOOD[:5]))) == ("undecided", ["paired cases"])


def test_a_decision_is_recorded_with_both_revisions(api):
    base, new = on(api, "main", rows(GOOD)), on(api, "feature", rows(GOOD[:10]))
    api.post(f"experiments/{new}/rows", rows=rows(GOOD[:10], first=10))
    gate(api, new)
    (event,) = api.get("audit", type="GateDecided")["events"]
    assert (event["entityId"], event["summary"]) == (
        new,
        f"Gate passed at revision 2, against {base} at revision 1",
    )
    refused(api.http.post(f"experiments/{new}:gate", json={"baseExperimentId": new}), 400)


def test_a_base_that_mostly_failed_is_not_chosen_and_passes_nothing(api):
    whole, outage = on(api, "main", rows(GOOD)), on(api, "main", rows([1, *["timeout"] * 19]))
    new = on(api, "feature", rows([0] * 20))
    assert api.post(f"experiments/{new}:gate")["base"]["id"] == whole
    assert gate(api, new, baseExperimentId=outage) == ("undecided", ["paired cases"])


def test_one_flaky_repetition_in_the_base_does_not_excuse_more(api):
    failed = rows(["timeout"] * 20)
    on(api, "main", rows(GOOD) * 2 + failed)
    assert gate(api, on(api, "feature", rows(GOOD) * 2 + failed)) == ("passed", [])
    assert gate(api, on(api, "feature", rows(GOOD) + failed * 2)) == ("undecided", ["errors"])
