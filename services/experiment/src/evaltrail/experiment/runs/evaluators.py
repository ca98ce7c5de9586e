"""Scoring an output. No I/O."""

from collections.abc import Iterable

from evaltrail.api.v1.dataset_pb2 import Item
from evaltrail.api.v1.run_pb2 import Evaluator
from evaltrail.core import jsontext
from evaltrail.core.errors import Invalid


def exact_match(output: str, expected: str) -> float:
    """Both are JSON text."""
    answer = jsontext.plain(output).strip()
    if expected.lstrip().startswith('"'):
        return float(answer == jsontext.plain(expected).strip())
    try:
        jsontext.check("output", answer)
    except Invalid:
        return 0.0
    return float(bool(answer) and jsontext.canonical(answer) == jsontext.canonical(expected))


def score(evaluators: Iterable[Evaluator], item: Item, output: str) -> dict[str, float]:
    """An item with no expected output is skipped, which is not a score of zero."""
    if not jsontext.is_given(item.expected_output):
        return {}
    return {evaluator.name: exact_match(output, item.expected_output) for evaluator in evaluators}
