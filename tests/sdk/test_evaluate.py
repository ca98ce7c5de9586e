import asyncio
import functools
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
from autoevals import ExactMatch, Levenshtein

from evaltrail.sdk import Client, EvaltrailError, Score, evaluate, evaluate_async
from harness.stack import EVALTRAIL, eventually
from tests.support import numbered_items

CASES = [{"input": f"q{n}", "expected": f"Q{n}"} for n in range(10)]


def exact(output, expected):
    return output == expected


def test_two_evaluations_are_recorded_and_their_comparison_is_printed(api, capsys):
    first = evaluate(CASES, str.lower, [exact], name="e", parameters={"model": "m"})
    second = evaluate(CASES, str.upper, [exact], name="e")

    assert (first.averages, second.averages, second.name) == ({"exact": 0}, {"exact": 1}, "e-2")
    assert second.summary["scores"][0]["verdict"] == "improved"
    printed = capsys.readouterr().out
    assert "exact improved by 100.0 points" in printed
    assert second.url in printed
    assert "exact improved by 100.0 points" in api.http.get(second.url).text
    assert api.get(f"experiments/{first.experiment_id}")["parameters"] == {"model": "m"}


def test_a_dataset_is_pinned_and_repetitions_make_rows_but_not_cases(api):
    dataset = api.dataset(numbered_items(2), name="team/golden")
    api.post(f"datasets/{dataset}/items", items=[{"input": "later"}])
    result = evaluate(
        "team/golden", str.upper, [exact], repetitions=3, dataset_version=1, quiet=True
    )

    experiment, (score,) = api.get(f"experiments/{result.experiment_id}"), result.summary["scores"]
    assert (
        experiment["datasetVersion"],
        experiment["rowCount"],
        experiment["plannedRowCount"],
    ) == (1, 6, 6)
    assert (score["count"], score["cases"], result.rows[0]["datasetItemId"]) == (6, 2, "i0")


def test_scorers_of_every_shape_get_what_they_ask_for(api):
    async def judge(input, output, metadata):
        return Score(metadata["worth"], f"{input} gave {output}")

    scorers = {
        "judge": judge,
        "unnamed": lambda a, b: (a, b) == ("ABC", "ABD"),
        "reordered": lambda *, expected_output, output: {
            "score": (output, expected_output) == ("ABC", "ABD")
        },
        "partial": functools.partial(lambda output, limit: len(output) <= limit, limit=3),
        "skips": lambda output: None,
        "class": Levenshtein,
        "instance": ExactMatch(),
    }
    result = evaluate(
        [{"input": "abc", "expected": "ABD", "metadata": {"worth": 0.5}}], str.upper, scorers
    )
    (row,) = api.rows(result.experiment_id)
    assert row["scores"] == {
        "judge": 0.5,
        "unnamed": 1,
        "reordered": 1,
        "partial": 1,
        "class": pytest.approx(2 / 3),
        "instance": 0,
    }
    assert row["scoreDetails"] == {"judge": {"reason": "abc gave ABC"}}


def test_whatever_goes_wrong_with_a_case_is_an_error_on_its_row_alone(api):
    deep = functools.reduce(lambda inner, _: [inner], range(200), [])
    outcomes = [
        lambda: "fine",
        lambda: "bad score",
        lambda: 1 / 0,
        sys.exit,
        lambda: next(iter(())),
        object,
        lambda: "\ud800",
        lambda: deep,
        lambda: "x" * 9_000_000,
    ]
    result = evaluate(
        [{"input": n} for n in range(len(outcomes))],
        lambda n: outcomes[n](),
        {"s": lambda output: 7 if output == "bad score" else 1},
    )
    rows = sorted(api.rows(result.experiment_id), key=lambda row: row["input"])
    assert ["error" in row for row in rows] == [False, False, *[True] * 7]
    assert "from 0 to 1, not 7" in rows[1]["scoreDetails"]["s"]["error"]
    (score,) = result.summary["scores"]
    assert (score["average"], score["count"], score["errors"]) == (1, 1, 8)


def test_blocking_tasks_run_side_by_side_up_to_the_concurrency():
    together = threading.Barrier(5, timeout=30)
    threads = set()

    def task(_input):
        threads.add(threading.get_ident())
        return together.wait()

    assert evaluate(CASES, task, concurrency=5, quiet=True).error_count == 0
    assert len(threads) == 5


async def test_it_works_inside_an_event_loop_and_a_task_may_use_a_client(api):
    api.dataset(name="d")

    async def task(input):
        await asyncio.sleep(0)
        with Client() as client:
            return client.dataset("d")["name"] and input.upper()

    assert (await evaluate_async(CASES, task, [exact])).averages == {"exact": 1}
    assert evaluate(CASES, task, [exact]).averages == {"exact": 1}


def test_a_task_that_changes_its_input_changes_no_record(api):
    result = evaluate(
        [{"input": ["hi"]}], lambda chat: chat.append("more") or len(chat), repetitions=2
    )
    assert [(row["input"], row["output"]) for row in api.rows(result.experiment_id)] == [
        (["hi"], 2)
    ] * 2


@pytest.mark.parametrize(
    ("data", "scorers", "message"),
    [
        ([{"question": "q"}], [], 'dict with an "input"'),
        ([{"input": "q", "answer": "a"}], [], "answer"),
        ([{"input": object()}], [], "cannot be written as JSON"),
        ([], [], "no cases"),
        (CASES, [lambda output: 1, lambda output: 0], "one name"),
        (CASES, [lambda output, expected, input, rubric: 1], '"rubric"'),
    ],
)
def test_a_mistake_in_the_call_is_raised_before_any_task_runs(data, scorers, message):
    calls = []
    with pytest.raises((ValueError, TypeError), match=message):
        evaluate(data, calls.append, scorers)
    assert calls == []


@pytest.mark.parametrize("trouble", ["away", "unset", "wrong key"])
def test_without_the_server_it_finishes_and_its_rows_wait_for_an_upload(
    api, monkeypatch, capsys, trouble
):
    with monkeypatch.context() as patch, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = {"away": f"http://127.0.0.1:{unused.getsockname()[1]}", "unset": ""}.get(
            trouble, api.url
        )
        patch.setenv("EVALTRAIL_URL", url)
        patch.setenv("EVALTRAIL_API_KEY", "wrong-key")
        result = evaluate(CASES, str.upper, [exact], name="late", retry_seconds=0.2)
    printed = capsys.readouterr()
    assert (result.averages, result.summary, "exact: 100.0%" in printed.out) == (
        {"exact": 1},
        None,
        True,
    )
    assert "evaltrail upload" in printed.err
    waiting = result.waiting_in.read_bytes()
    assert b"wrong-key" not in waiting

    for _ in range(2):  # The second is as after an upload whose answer was lost.
        result.waiting_in.write_bytes(waiting)
        subprocess.run(
            [*EVALTRAIL, "upload", *([result.waiting_in] if trouble == "away" else [])], check=True
        )
    assert [(e["name"], e["rowCount"]) for e in api.get("experiments")["experiments"]] == [
        ("late", 10)
    ]
    assert not result.waiting_in.exists()


def test_an_upload_outlasts_a_restart_of_the_server(own_stack):
    def task(input):
        if input == "q5":
            own_stack.process("gateway").kill()
        return input

    result = evaluate(CASES, task, url=own_stack.url, api_key=own_stack.admin_key, concurrency=1)
    assert (result.waiting_in, result.summary["rowCount"]) == (None, 10)


def test_an_interrupted_evaluation_keeps_its_rows_and_passes_no_gate(api, tmp_path):
    script = """
import asyncio, pathlib, signal
from evaltrail.sdk import evaluate

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.

async def task(n):
    if n == 3:
        pathlib.Path("stuck").touch()
        await asyncio.sleep(3600)

evaluate([{"input": n} for n in range(9)], task, [lambda output: 1], name="cut", concurrency=1)
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        eventually((tmp_path / "stuck").exists)
        os.kill(process.pid, signal.SIGINT)
    subprocess.run([*EVALTRAIL, "upload"], check=True)
    gate = subprocess.run([*EVALTRAIL, "gate", "cut", "--no-base"], capture_output=True, text=True)
    assert (gate.returncode, "has 3 of its 9 rows" in gate.stdout) == (2, True)


def test_a_name_that_the_server_refuses_is_raised_before_any_task_runs():
    calls = []
    with pytest.raises(EvaltrailError, match="256 characters"):
        evaluate(CASES, calls.append, name="x" * 300)
    assert calls == []


def test_a_base_that_does_not_exist_costs_no_results(capsys):
    assert evaluate(CASES, str.upper, base="nope").summary["rowCount"] == 10
    assert 'no experiment "nope"' in capsys.readouterr().err


def test_one_refused_file_does_not_hold_up_the_others(api):
    for name in ("x" * 300, "fine"):
        evaluate(CASES, str.upper, name=name, api_key="wrong")
    done = subprocess.run([*EVALTRAIL, "upload"], capture_output=True, text=True)
    assert (done.returncode, ".jsonl: " in done.stderr) == (1, True)
    assert [each["name"] for each in api.get("experiments")["experiments"]] == ["fine"]


def test_the_gate_does_not_take_an_earlier_experiment_for_its_numbered_successor():
    first, _ = (evaluate(CASES, task, [exact], name="same") for task in (str.upper, str.lower))
    with Client() as client:
        with pytest.raises(EvaltrailError, match="same-2"):
            client.gate("same", no_base=True)
        assert client.gate(first.experiment_id, no_base=True)["outcome"] == "passed"
