"""Items and rows of every shape: chats, nested objects, many scripts, and sizes far apart."""

import random
from collections.abc import Iterator

from bench.data import Json

_WORDS = [
    "refund",
    "naïve",
    "Größe",
    "配送",
    "возврат",
    "🙂",
    'say "no"',
    "a\\b",
    "\n",
    "42",
    "order",
]
TOPICS = 7
# Each case is tried this often.
REPETITIONS = 2
# So that it is in one item and in that item's rows.
NEEDLE = "xylophone"


def _text(rng: random.Random) -> str:
    """Mostly a sentence or two, and now and then some pages."""
    return " ".join(rng.choices(_WORDS, k=1 + min(4000, int(rng.lognormvariate(3, 1.3)))))


def items(count: int) -> Iterator[Json]:
    rng = random.Random(count)
    for number in range(count):
        question = f"q{number} {NEEDLE if number == count // 2 else ''} {_text(rng)}"
        inputs = (
            question,
            [{"role": "system", "content": _text(rng)}, {"role": "user", "content": question}],
            {"question": question, "order": {"id": 1 << 70, "lines": [1.5, None, True]}},
        )
        yield {
            "id": f"item-{number}",
            "input": inputs[number % len(inputs)],
            "expectedOutput": _text(rng) + ".",
            "metadata": {"topic": f"topic-{number % TOPICS}", "depth": rng.randrange(5)},
            "tags": ["hard"] if number % 10 == 0 else [],
        }


def rows(count: int, seed: int) -> Iterator[Json]:
    """With one more in `seed`, each passes more often. The same few rows fail in all."""
    rng = random.Random(seed)
    for number, item in enumerate(items(count // REPETITIONS)):
        for repetition in range(REPETITIONS):
            scores = {"passed": int(rng.random() < 0.3 + 0.5 * seed), "style": rng.random()}
            result = {"output": {"text": _text(rng)}, "scores": scores}
            yield {
                "id": f"row-{number}-{repetition}",
                "input": item["input"],
                "expected": item["expectedOutput"],
                "metadata": item["metadata"],
                "tags": item["tags"],
                "metrics": {"tokens": 100 + number % 900, "duration": 0.5 + number % 7},
                **({"error": "timed out"} if number % 50 == 49 else result),
            }
