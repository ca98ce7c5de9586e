"""The results, as the Markdown tables of docs/performance.md. A row is printed once it is known."""

from collections.abc import Callable
from typing import ClassVar

from bench.timing import COMMAND, GRPC, PAGE, PHOENIX, REST, SDK, Times

Show = Callable[[float], str]

# Two medians this close are a tie.
_NOISE = 1.05


class Table:
    _open: ClassVar["Table | None"] = None

    def __init__(self, title: str, *columns: str) -> None:
        self._title, self._columns = title, columns

    def add(self, *cells: str) -> None:
        if Table._open is not self:
            Table._open = self
            print(f"\n## {self._title}\n\n| {' | '.join(self._columns)} |")
            print("|---" * len(self._columns) + "|")
        padding = [""] * (len(self._columns) - len(cells))
        print(f"| {' | '.join([*cells, *padding])} |", flush=True)


_OURS = (REST, GRPC, SDK, COMMAND)
PEER = Table("Beside Phoenix", "Workload", PHOENIX, *_OURS, "Ratio", "Goal", "Met")
GOALS = Table("Against ourselves", "Workload", "Result", "Goal", "Met")
SCALE = Table("Ten times the data", "Work", "Small", "Large", "Ratio", "Goal", "Met")
FEATURES = Table("Every feature", "Feature", *_OURS, PAGE)
OTHERS = Table("Other workloads", "Workload", "Result")


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def rate_of(count: int, noun: str) -> Show:
    return lambda seconds: f"{count / seconds:,.0f} {noun}/s"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**not met**"


def _cells(times: Times, interfaces: tuple[str, ...], show: Show) -> list[str]:
    return [show(times[each]) if each in times else "" for each in interfaces]


def beside_phoenix(
    workload: str, times: Times, goal: float | tuple[str, bool], show: Show = duration
) -> None:
    """The ratio is that of REST, where it has a time. A goal is a ratio, or words and a verdict."""
    ratio = times[PHOENIX] / (times.get(REST) or times[COMMAND])
    words, is_met = goal if isinstance(goal, tuple) else (f"{goal:g}x", ratio >= goal)
    lags = GRPC in times and times[GRPC] > times[REST] * _NOISE
    PEER.add(
        workload,
        *_cells(times, (PHOENIX, *_OURS), show),
        *(f"{ratio:,.1f}x", words, verdict(is_met) + (", and gRPC is slower" if lags else "")),
    )


def against_goal(workload: str, result: str, goal: str, is_met: bool) -> None:
    GOALS.add(workload, result, goal, verdict(is_met))


def within(workload: str, seconds: float, limit: float, note: str = "") -> None:
    against_goal(workload, duration(seconds) + note, duration(limit), seconds <= limit)


def feature(name: str, times: Times) -> None:
    FEATURES.add(name, *_cells(times, (*_OURS, PAGE), duration))
