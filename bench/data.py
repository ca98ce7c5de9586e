"""Items and rows of about 1 KB. Making them is never timed."""

import csv
import io
import random
import string
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any

Json = dict[str, Any]
# A count and a mean, by score.
Averages = dict[str, tuple[int, float]]
# A row's output, and its scores in the order of their names.
Result = tuple[Any, ...]
Pair = tuple[Result, ...]

COLUMNS = ("input", "expected_output", "case", "category", "note")
DIGITS = 9


def answer_to(question: str) -> str:
    """What the dataset expects, and what the fake model says."""
    return question[::-1][:300].strip()


@cache
def _text() -> str:
    rng = random.Random(0)
    return " ".join(
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(200_000)
    )


def items(count: int) -> Iterator[Json]:
    rng, text = random.Random(1), _text()

    def passage(length: int) -> str:
        start = rng.randrange(len(text) - length)
        return text[start : start + length]

    for number in range(count):
        question = f"{number} {passage(392)}?"
        metadata = {
            "case": f"case-{number:07}",
            "category": f"c{number % 10}",
            "note": passage(280),
        }
        yield {"input": question, "expectedOutput": answer_to(question), "metadata": metadata}


def csv_of(count: int) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    writer.writerows(
        [item["input"], item["expectedOutput"], *item["metadata"].values()] for item in items(count)
    )
    return file.getvalue().encode()


def rows(count: int, seed: int = 1) -> Iterator[Json]:
    """The same inputs whatever the seed, with other scores."""
    rng = random.Random(seed)
    for item in items(count):
        yield {
            "id": item["metadata"]["case"],
            "input": item["input"],
            "output": item["metadata"]["note"],
            "expected": item["expectedOutput"],
            "scores": {"correctness": round(rng.random(), 2), "concise": round(rng.random(), 2)},
        }


def averages(rows: Sequence[Json]) -> Averages:
    return {
        name: (len(rows), round(fmean(row["scores"][name] for row in rows), DIGITS))
        for name in rows[0]["scores"]
    }


def result_of(row: Json) -> Result:
    return (row["output"], *sorted(row["scores"].items()))
