"""Whether what is read at the end agrees with what was acknowledged. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from drill import history as kinds
from drill.history import Found, Json, Problem, Write

_VERSIONED = (kinds.ITEMS, kinds.EDIT, kinds.IMPORT)


def check(writes: Sequence[Write], found: Found) -> Iterator[Problem]:
    marks = Counter(_marks_in(found, writes))
    audited = Counter((event["requestId"], event["type"]) for event in found.audit)
    versions = Counter(version["message"] for version in found.versions)
    undone = {write.undoes for write in writes if write.answer is not None}
    for write in writes:
        counts = {f"mark {mark}": marks.pop(mark, 0) for mark in write.marks}
        if write.name in undone:
            if any(counts.values()):
                yield Problem("lost", f"{write.name} was taken away, and is back")
            counts = {}
        if write.kind.event:
            counts["audit entry"] = audited[write.name, write.kind.event]
        if write.kind in _VERSIONED:
            counts["version"] = versions[write.name]
        yield from _once_and_whole(write, counts)
    for mark in marks:
        yield Problem("doubled", f"no write accounts for {mark}")
    yield from _answers(writes, found)
    yield from _versions(found)
    yield from _runs(found)


def _marks_in(found: Found, writes: Sequence[Write]) -> Iterator[str]:
    for item in found.items:
        yield from (item[field] for field in ("input", "expectedOutput") if item.get(field))
    for row in found.rows:
        yield row["input"]
        yield from (comment["text"] for comment in row["comments"])
    yield from (each["input"] for each in found.erasable)
    for trace in found.traces:
        yield from (f"{trace['name']}/{part}" for part in range(trace["spanCount"]))
    yield from (key["name"] for key in found.keys if key["name"] != "admin")
    # A trigger has no body to mark, so its run is known by the answer.
    triggers = {w.answer["id"]: w.name for w in writes if w.kind == kinds.TRIGGER and w.answer}
    for run in found.runs:
        yield f"{triggers.get(run['id'], run['id']) if run.get('scheduleId') else run['model']}/0"


def _once_and_whole(write: Write, counts: dict[str, int]) -> Iterator[Problem]:
    if doubled := [f"{what} {count} times" for what, count in counts.items() if count > 1]:
        yield Problem("doubled", f"{write.name} has {', '.join(doubled)}")
    missing = [what for what, count in counts.items() if not count]
    if missing and write.answer is not None:
        yield Problem("lost", f"{write.name} was acknowledged, and lacks {', '.join(missing)}")
    elif 0 < len(missing) < len(counts):
        yield Problem("torn", f"{write.name} happened in part, and lacks {', '.join(missing)}")


def _answers(writes: Sequence[Write], found: Found) -> Iterator[Problem]:
    """The versions and ids that clients were told are those that were kept."""
    version_of = {version["message"]: version["version"] for version in found.versions}
    id_of = {each["input"]: each["id"] for each in (*found.items, *found.rows, *found.erasable)}
    for write in writes:
        answer = write.answer or {}
        told = answer.get("version")
        if told and told != (kept := version_of.get(write.name, told)):
            yield Problem("wrong", f"{write.name} was told version {told}, and is version {kept}")
        ids = answer.get("itemIds") or answer.get("rowIds") or ()
        for mark, id_ in zip(write.marks, ids, strict=False):
            if id_of.get(mark, id_) != id_:
                yield Problem("wrong", f"{mark} was told the id {id_}, and has {id_of[mark]}")


def _versions(found: Found) -> Iterator[Problem]:
    versions = sorted((v for v in found.versions if v["version"]), key=lambda v: v["version"])
    count = 0
    for number, version in enumerate(versions, 1):
        count += version["added"] - version["removed"]
        if (version["version"], version["itemCount"]) != (number, count):
            yield Problem("wrong", f"expected version {number} with {count} items, not {version}")
            return
    if count != len(found.items):
        yield Problem(
            "wrong", f"the versions count {count} items, and {len(found.items)} are there"
        )


def _runs(found: Found) -> Iterator[Problem]:
    results = defaultdict[str, int](int)
    for event in found.audit:
        if event["type"] == "ResultsRecorded":
            results[event["entityId"]] += int(event["summary"].split()[1])
    for run in found.runs:
        yield from _run(run, found.rows_of_runs[run["id"]], results[run["id"]])
    fired = Counter(firing["runId"] for firing in found.firings)
    started = Counter(run["id"] for run in found.runs if run.get("scheduleId"))
    if fired != started:
        unpaired = [*(fired - started), *(started - fired)]
        yield Problem("wrong", f"the schedule's firings and runs do not pair up: {unpaired}")


def _run(run: Json, rows: list[Json], results: int) -> Iterator[Problem]:
    name, total = f"run {run['id']}", run["progress"]["total"]
    if run["status"] != "completed":
        yield Problem("wrong", f"{name} is {run['status']}: {run.get('error')}")
    made = Counter((r["input"], r.get("output"), r["scores"].get("exact_match")) for r in rows)
    wanted = Counter[Any]((f"q{n}", f"Q{n}", 1) for n in range(total))
    if missing := wanted - made:
        yield Problem("lost", f"{name} lacks the rows {list(missing)}")
    if extra := made - wanted:
        yield Problem("doubled", f"{name} has the further rows {list(extra)}")
    # A row's id comes from its item, so only the audit trail shows one that was written twice.
    if results > total:
        yield Problem("doubled", f"{name} recorded {results} results for {total} items")
