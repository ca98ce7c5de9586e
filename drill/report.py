"""A drill's history, as Markdown."""

from collections import Counter
from collections.abc import Iterable, Iterator

from drill.faults import KINDS, TARGETS
from drill.history import History


def _row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _heading(*titles: str) -> str:
    return f"{_row(titles)}\n|{'---|' * len(titles)}"


def report(history: History) -> Iterator[str]:
    faults = Counter((fault.target, fault.kind) for fault in history.faults)
    yield _heading("Faults", *KINDS)
    for target in TARGETS:
        yield _row([target, *(faults[target, kind] or "" for kind in KINDS)])
    writes = Counter((write.kind.name, write.answer is not None) for write in history.writes)
    yield "\n" + _heading("Writes checked", "Acknowledged", "Unanswered")
    for kind in sorted({kind for kind, _ in writes}):
        yield _row([kind, writes[kind, True], writes[kind, False] or ""])
    yield (
        f"\n{len(history.faults):,} faults, {len(history.writes):,} writes."
        f" The longest outage was {history.longest_outage_seconds:.1f} s."
    )
    yield from (f"{what.upper()}: {detail}" for what, detail in history.problems)
    if not history.problems:
        yield "Nothing was lost or doubled."
