"""Items and rows of about 1 KB. Making them is never timed."""

import csv
import io
import random
import string
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def answer_to(question: str) -> str:
    """What the dataset expects, and what the fake model says."""
    return question[::-1][:300].strip()


def items(count: int, seed: int = 1) -> Iterator[Json]:
    rng = random.Random(seed)
    words = (
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(200_000)
    )
    text = " ".join(words)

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


def csv_of(count: int, seed: int = 1) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(["input", "expected_output", "case", "category", "note"])
    writer.writerows(
        [item["input"], item["expectedOutput"], *item["metadata"].values()]
        for item in items(count, seed)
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
