import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaltrail.api.v1.evaluator_pb2 import Evaluator
from evaltrail.api.v1.experiment_pb2 import Row
from evaltrail.experiment.evaluators import checks
from evaltrail.experiment.evaluators.checks import Unscorable
from evaltrail.experiment.evaluators.numbers import last_number
from evaltrail.experiment.evaluators.tool_calls import tool_call_match
from tests.strategies import json_values
from tests.support import numbered_items, ok, refused

CHECKS = (
    checks.exact_match,
    checks.contains,
    checks.numeric_tolerance,
    checks.json_match,
    tool_call_match,
)


def scored(check, output, expected, **settings):
    row = Row(output=json.dumps(output), expected=json.dumps(expected))
    return check(Evaluator(**settings), row).value


def called(*calls):
    functions = [
        {"function": {"name": name, "arguments": json.dumps(given)}} for name, given in calls
    ]
    return {"content": None, "tool_calls": functions}


A, B = ("f", {"x": 1, "y": 2}), ("g", {})
EXPECTED_CALLS = [{"name": "f", "arguments": {"y": 2.0, "x": 1}}, {"name": "g"}]


@pytest.mark.parametrize(
    ("check", "output", "expected", "settings", "score"),
    [
        (checks.exact_match, " yes\n", "yes", {}, 1),
        (checks.exact_match, "Yes", "yes", {}, 0),
        (checks.exact_match, "STRASSE", "straße", {"ignore_case": True}, 1),
        (checks.exact_match, "42", 42, {}, 1),
        (checks.exact_match, "007", "7", {}, 0),
        (checks.exact_match, '{"b":1,"a":2}', {"a": 2, "b": 1}, {}, 1),
        (checks.exact_match, "", 0, {}, 0),
        (checks.exact_match, "no", False, {}, 0),
        (checks.contains, "It is Paris.", "Paris", {}, 1),
        (checks.contains, "Paris and Rome", ["Rome", "Oslo"], {}, 0),
        (checks.contains, "SORRY", None, {"value": "sorry", "ignore_case": True}, 1),
        (checks.regex, "id 123\n", None, {"pattern": r"\d{3}$"}, 1),
        (checks.regex, "a" * 50_000 + "!", None, {"pattern": "^(a+)+$"}, 0),
        (checks.numeric_tolerance, "3 + 4, so $1,234.50.", "#### 1234.5", {}, 1),
        (checks.numeric_tolerance, "0.4", 0.3, {"tolerance": 0.1}, 1),
        (checks.numeric_tolerance, "106", 100, {"relative_tolerance": 0.05}, 0),
        (checks.numeric_tolerance, "9007199254740992", 9007199254740993, {}, 0),
        (checks.numeric_tolerance, "none", 1, {}, 0),
        (checks.json_match, '```json\n{"b": 1.0, "a": [2]}\n```', '{"a":[2],"b":1}', {}, 1),
        (checks.json_match, 'Here:\n```\n"a"\n```\nDone', "a", {}, 1),
        (checks.json_match, "[1, 2]", [2, 1], {}, 0),
        (checks.json_match, "{oops", {}, {}, 0),
        (tool_call_match, called(B, A), EXPECTED_CALLS, {}, 1),
        (tool_call_match, called(B, A), EXPECTED_CALLS, {"in_order": True}, 0),
        (tool_call_match, called(A, B), called(A, B), {"in_order": True}, 1),
        (tool_call_match, called(A, B, B), EXPECTED_CALLS, {}, 0),
        (tool_call_match, called(("f", {"x": 1}), B), EXPECTED_CALLS, {}, 0),
        (tool_call_match, '{"answer": 5}', [], {}, 1),
        (tool_call_match, json.dumps(EXPECTED_CALLS), EXPECTED_CALLS, {}, 0),
        (tool_call_match, {"toolCalls": [{"tool": "rm", "args": {}}]}, [], {}, 0),
        (checks.contains, {"a": "é"}, "é", {}, 1),
        (tool_call_match, "I need no tool.", [], {}, 1),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)[:20]),
)
def test_checks(check, output, expected, settings, score):
    assert scored(check, output, expected, **settings) == score


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("pages 3-5", "5"),
        ("it is −4.", "-4"),
        ("-$3", "-3"),
        ("2,5 Meter", "2.5"),
        ("0,125", "0.125"),
        ("1,2,3", "3"),
        ("12,345,678", "12345678"),
        ("_–5_", "-5"),
        (r"\boxed{1{,}000}", "1000"),
        (r"70\,000", "70000"),
        ("-1 000", "-1000"),
        ("1,00,000", "100000"),
        ("1.234,56 €", "1234.56"),
        ("1.234.567", "1234567"),
        ("3.125", "3.125"),
        ("42 m^2", "42"),
        (r"\frac{1}{2}", "0.5"),
        ("on 1/2/2027", "2027"),
        ("about .5", "0.5"),
        ("6.02e23 atoms", "6.02e23"),
    ],
)
def test_numbers_are_read_as_people_write_them(text, number):
    assert last_number(text) == Decimal(number)


@pytest.mark.parametrize(
    ("check", "expected"),
    [(checks.contains, " "), (checks.numeric_tolerance, "many"), (tool_call_match, "a sentence")],
)
def test_an_expected_output_that_cannot_be_used_gives_no_score(check, expected):
    with pytest.raises(Unscorable):
        scored(check, "1", expected)


@given(st.sampled_from(CHECKS), json_values, json_values)
def test_any_two_values_get_a_score_or_a_reason_for_none(check, output, expected):
    try:
        outcome = scored(check, output, expected) in (0, 1)
    except Unscorable as failure:
        outcome = str(failure)
    assert outcome


def test_a_schema_scores_without_an_expected_output_and_says_what_broke(api, model):
    model.answer = lambda text: text
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    items = [{"input": text} for text in ('{"n": 1}', '{"n": "x"}', "words")]
    run = api.run(api.dataset(items), model, evaluators=[{"type": "json_schema", "schema": schema}])
    rows = {row["input"]: row for row in api.rows(run["id"])}
    assert [rows[item["input"]]["scores"]["json_schema"] for item in items] == [1, 0, 0]
    assert "output.n" in rows['{"n": "x"}']["scoreDetails"]["json_schema"]["reason"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, '"type" must be one of exact_match'),
        ({"type": "regex"}, 'needs "pattern"'),
        ({"type": "regex", "pattern": "(?<=a)b"}, "RE2"),
        ({"type": "exact_match", "tolerance": 1}, 'no use for "tolerance"'),
        ({"type": "numeric_tolerance", "tolerance": -1}, "at least 0"),
        ({"type": "json_schema", "schema": {"type": "nothing"}}, "not a JSON Schema"),
        ({"type": "toxicity"}, 'needs "connectionId"'),
        ({"type": "llm_judge", "connectionId": "c", "model": "m", "prompt": "Good?"}, "{{output}}"),
    ],
)
def test_a_bad_evaluator_is_refused(api, fields, message):
    assert message in refused(api.http.post("evaluators", json={"name": "e", **fields}), 400)


def test_an_edit_makes_a_version_and_its_scores_are_not_compared_with_the_old(api, model):
    dataset = api.dataset(numbered_items(20))
    id_ = api.post("evaluators", name="e", type="contains", value="Q", ignoreCase=False)["id"]
    refused(api.http.post("evaluators", json={"name": "e", "type": "exact_match"}), 409)
    base = api.run(dataset, model, evaluatorIds=[id_])["id"]
    assert api.patch(f"evaluators/{id_}", value="Q")["version"] == 1
    assert api.patch(f"evaluators/{id_}", value="never")["version"] == 2
    new = api.run(dataset, model, evaluatorIds=[id_])["id"]

    changed, same = (api.score(new, name, compareTo=base) for name in ("e", "exact_match"))
    assert (changed["pairs"], changed["changedCases"], changed["verdict"]) == (
        0,
        20,
        "inconclusive",
    )
    assert same["pairs"] == 20
    assert api.post(f"experiments/{new}:gate", baseExperimentId=base)["outcome"] == "undecided"
    api.ended(api.post(f"runs/{base}:rescore", evaluatorIds=[id_])["id"])
    assert api.score(new, "e", compareTo=base)["pairs"] == 20
    ok(api.http.delete(f"evaluators/{id_}"))
    assert api.get("evaluators")["evaluators"] == []
