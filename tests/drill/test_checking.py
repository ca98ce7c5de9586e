"""The checker, on a sound history that each test then doctors."""

from collections import Counter

import pytest

from drill import history as kinds
from drill.checking import check
from drill.faults import plan
from drill.history import Found, History, Problem, Write
from drill.report import report


class World:
    """A few writes, and what a faultless server would give back."""

    def __init__(self):
        self.writes = [
            Write(kinds.ITEMS, "items", answer={"version": 1, "itemIds": ["a", "b"]}),
            Write(kinds.EDIT, "edit", answer={"version": 2, "itemIds": ["a", "b"]}),
            Write(kinds.ROWS, "rows"),
            Write(kinds.FEEDBACK, "never"),
            Write(kinds.SPANS, "spans", answer={}),
            Write(kinds.KEY, "key", answer={}),
            Write(kinds.REVOCATION, "revocation", undoes="key", answer={}),
            Write(kinds.TRIGGER, "trigger", answer={"id": "r"}),
        ]
        happened = [write for write in self.writes if write.name not in ("never", "spans")]
        recorded = {"type": "ResultsRecorded", "entityId": "r", "summary": "Recorded 1 result"}
        self.found = Found(
            items=[
                {"id": id_, "input": f"items/{n}", "expectedOutput": f"edit/{n}"}
                for n, id_ in enumerate("ab")
            ],
            versions=[
                {"version": 2, "message": "edit", "added": 0, "removed": 0, "itemCount": 2},
                {"version": 1, "message": "items", "added": 2, "removed": 0, "itemCount": 2},
            ],
            rows=[{"id": str(n), "input": f"rows/{n}", "comments": []} for n in range(3)],
            erasable=[],
            runs=[{"id": "r", "scheduleId": "s", "status": "completed", "progress": {"total": 1}}],
            rows_of_runs={"r": [{"input": "q0", "output": "Q0", "scores": {"exact_match": 1.0}}]},
            firings=[{"runId": "r"}],
            traces=[{"name": "spans", "spanCount": 4}],
            keys=[{"name": "admin"}],
            audit=[
                *({"requestId": write.name, "type": write.kind.event} for write in happened),
                {"requestId": "", **recorded},
            ],
        )


def twice(entries, index=0, **changes):
    entries.append(entries[index] | changes)


def test_a_sound_history_passes_whether_or_not_its_unanswered_writes_happened():
    world = World()
    assert list(check(world.writes, world.found)) == []


@pytest.mark.parametrize(
    ("doctor", "what", "detail"),
    [
        (lambda f: f.items.pop(), "lost", "items was acknowledged, and lacks mark items/1"),
        (lambda f: f.items[0].pop("expectedOutput"), "lost", "lacks mark edit/0"),
        (lambda f: f.versions.pop(0), "lost", "edit was acknowledged, and lacks version"),
        (lambda f: f.audit.pop(0), "lost", "items was acknowledged, and lacks audit entry"),
        (lambda f: f.traces[0].update(spanCount=3), "lost", "lacks mark spans/3"),
        (lambda f: f.keys.append({"name": "key/0"}), "lost", "key was taken away, and is back"),
        (lambda f: f.rows_of_runs["r"].clear(), "lost", "run r lacks the rows"),
        (lambda f: twice(f.items, id="c"), "doubled", "mark items/0 2 times"),
        (lambda f: twice(f.rows), "doubled", "mark rows/0 2 times"),
        (lambda f: twice(f.versions, version=3), "doubled", "edit has version 2 times"),
        (lambda f: twice(f.audit), "doubled", "items has audit entry 2 times"),
        (lambda f: twice(f.audit, -1), "doubled", "recorded 2 results for 1 items"),
        (lambda f: twice(f.rows_of_runs["r"]), "doubled", "run r has the further rows"),
        (lambda f: f.traces[0].update(spanCount=5), "doubled", "no write accounts for spans/4"),
        (lambda f: f.rows.pop(), "torn", "rows happened in part, and lacks mark rows/2"),
        (lambda f: f.rows.clear(), "torn", "rows happened in part"),
        (lambda f: f.rows[0]["comments"].append({"text": "never/0"}), "torn", "never happened"),
        (lambda f: f.items[0].update(id="z"), "wrong", "items/0 was told the id a, and has z"),
        (lambda f: f.versions[0].update(version=3), "wrong", "edit was told version 2"),
        (lambda f: f.versions[0].update(itemCount=3), "wrong", "expected version 2 with 2 items"),
        (lambda f: f.runs[0].update(status="failed"), "wrong", "run r is failed"),
        (lambda f: twice(f.firings), "wrong", "firings and runs do not pair up"),
    ],
)
def test_a_doctored_history_fails_and_the_write_is_named(doctor, what, detail):
    world = World()
    doctor(world.found)
    problems = list(check(world.writes, world.found))
    assert any(each.what == what and detail in each.detail for each in problems), problems


def test_a_seed_gives_the_same_faults_and_each_kind_comes_before_any_comes_again():
    assert plan(7, 56) == plan(7, 56) != plan(8, 56)
    dealt = Counter((fault.kind, fault.target) for faults in plan(7, 56) for fault in faults)
    assert (len(dealt), set(dealt.values())) == (28, {2})


def test_the_report_says_what_was_lost_and_only_otherwise_that_nothing_was():
    assert list(report(History()))[-1] == "Nothing was lost or doubled."
    assert list(report(History(problems=[Problem("lost", "rows-1")])))[-1] == "LOST: rows-1"
