import json

import pytest
from hypothesis import given

from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid
from tests.strategies import json_values


@given(json_values)
def test_a_value_has_one_key_however_it_is_written(value):
    compact = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    assert jsontext.value_key(compact) == jsontext.value_key(
        json.dumps(value, indent=2, sort_keys=True)
    )
    assert jsontext.same(compact, json.dumps(value, indent=2))


@pytest.mark.parametrize(
    ("left", "right", "equal"),
    [
        ("1", "1.0", True),
        ("0.5", "5e-1", True),
        ("1e999", "1e999", True),
        ("9" * 5000, "9" * 5000, True),
        ("9007199254740993", "9007199254740992", False),
        ("0.10000000000000000001", "0.1", False),
        ('"1"', "1", False),
        ("[1,2]", "[2,1]", False),
    ],
)
def test_numbers_are_compared_exactly(left, right, equal):
    assert (jsontext.value_key(left) == jsontext.value_key(right)) is equal


@pytest.mark.parametrize("depth", [101, 100_000])
def test_nesting_past_the_limit_is_refused(depth):
    with pytest.raises(Invalid, match="nested deeper"):
        jsontext.check("input", "[" * depth + "]" * depth)


@pytest.mark.parametrize(
    "text", ["[" * 100 + "]" * 100, json.dumps(["[" * 500, '"{' * 500]), json.dumps([[]] * 500)]
)
def test_brackets_that_do_not_nest_past_the_limit_pass(text):
    assert jsontext.check("input", text) is None


@pytest.mark.parametrize("text", ["{", "1,2", "NaN", "'a'", " "])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(Invalid, match='"input" is not valid JSON'):
        jsontext.check("input", text)
