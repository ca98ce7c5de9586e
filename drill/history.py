"""What the clients sent and were told, and what is read back at the end."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from drill.faults import Fault

Json = dict[str, Any]


class Kind(NamedTuple):
    name: str
    # How many marks one such write leaves.
    parts: int
    # Its type in the audit trail, if it is there.
    event: str = ""


ITEMS = Kind("items", 2, "ItemsWritten")
EDIT = Kind("edit", 2, "ItemsWritten")
IMPORT = Kind("import", 3, "ItemsImported")
ROWS = Kind("rows", 3, "RowsWritten")
FEEDBACK = Kind("feedback", 3, "FeedbackAdded")
RUN = Kind("run", 1, "RunCreated")
TRIGGER = Kind("trigger", 1, "ScheduleFired")
SPANS = Kind("spans", 4)
KEY = Kind("key", 1, "KeyCreated")
REVOCATION = Kind("revocation", 0, "KeyRevoked")
ERASABLE_ITEMS = Kind("erasable-items", 2, "ItemsWritten")
ERASABLE_ROWS = Kind("erasable-rows", 2, "RowsWritten")
ITEM_ERASURE = Kind("item-erasure", 0, "ItemsErased")
ROW_ERASURE = Kind("row-erasure", 0, "RowsErased")


@dataclass
class Write:
    """Its name is its request id, its idempotency key if it has one, and in all that it writes."""

    kind: Kind
    name: str
    # The write whose marks this one takes away.
    undoes: str = ""
    # Without one, the write may or may not have happened.
    answer: Json | None = None

    @property
    def marks(self) -> list[str]:
        return [f"{self.name}/{part}" for part in range(self.kind.parts)]


class Problem(NamedTuple):
    """`what` is lost, doubled, torn, stale, wrong, refused, crashed or stuck."""

    what: str
    detail: str


@dataclass
class History:
    faults: list[Fault] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    longest_outage_seconds: float = 0

    def begin(self, kind: Kind, undoes: str = "") -> Write:
        self.writes.append(Write(kind, f"{kind.name}-{len(self.writes)}", undoes))
        return self.writes[-1]


class Found(NamedTuple):
    """Whole lists, as the API gives them."""

    items: list[Json]
    versions: list[Json]
    rows: list[Json]
    # The items and rows of the datasets and experiments in which some are erased.
    erasable: list[Json]
    runs: list[Json]
    rows_of_runs: dict[str, list[Json]]
    firings: list[Json]
    traces: list[Json]
    keys: list[Json]
    audit: list[Json]
