import json
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.stack import EVALTRAIL, clean_environment
from tests.support import numbered_items


def evaltrail(*arguments, cwd=None, **environment):
    command = [*EVALTRAIL, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment() | environment, cwd=cwd, capture_output=True, text=True
    )


@pytest.fixture
def cli(api, tmp_path):
    def run(*arguments, code=0):
        done = evaltrail(*arguments, cwd=tmp_path, EVALTRAIL_URL=api.url, EVALTRAIL_API_KEY=api.key)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


def test_import_run_twice_and_compare(cli, model, tmp_path):
    (tmp_path / "cases.csv").write_text("text;label\n" + "".join(f"q{n};Q{n}\n" for n in range(20)))
    importing = ("import", "cases.csv", "--dataset", "team/[red]golden")
    mapping = ("--map", "text=input", "--map", "label=expectedOutput")
    assert '"text", "label". For example: --map' in cli(*importing, code=1)
    assert "Imported 20 rows" in cli(*importing, *mapping)
    assert "--mode upsert" in cli(*importing, *mapping, code=1)
    assert "team/[red]golden" in cli("datasets")

    running = (
        "run",
        "--dataset",
        "team/[red]golden",
        "--model",
        "fake",
        "--param",
        "temperature=0",
    )
    assert "evaltrail connect" in cli(*running, code=1)
    cli("connect", "fake", "--base-url", model.url)
    assert "0.0%" in cli(*running, "--name", "wordy", "--prompt", "Please say {{input}}")
    run = json.loads(cli(*running, "--name", "plain", "--prompt", "{{input}}", "--json"))
    assert (run["summary"]["scores"][0]["average"], model.requests[0]["temperature"]) == (1, 0)

    assert "exact_match improved by 100.0 points: of 20 cases, 20 got better" in cli(
        "compare", "wordy", run["id"]
    )
    assert (
        json.loads(cli("compare", "plain", "wordy", "--json"))["scores"][0]["verdict"]
        == "regressed"
    )
    assert 'no experiment "typo"' in cli("compare", "typo", "plain", code=1)
    assert 'Started run "plain"' in cli("audit")


def test_a_dataset_is_edited_versioned_and_exported(cli, tmp_path):
    (tmp_path / "schema.json").write_text('{"maxLength": 9}')
    cli("dataset", "create", "评测/1", "--input-schema", "schema.json")
    assert "longer than 9" in cli("dataset", "put", "评测/1", "--input", "far too long", code=1)
    cli(
        "dataset",
        "put",
        "评测/1",
        "--id",
        "a",
        "--input",
        "first",
        "--metadata",
        "lang=de",
        "--tag",
        "t",
    )
    assert "version 1" in cli("dataset", "label", "评测/1", "prod")
    cli("dataset", "put", "评测/1", "--id", "a", "--input", "second", "-m", "a typo")
    assert "first   second" in cli("dataset", "diff", "评测/1", "prod")
    assert "second" in cli(
        "dataset", "items", "评测/1", "--metadata", "lang=de", "--tag", "t", "-q", "SEC"
    )
    cli("dataset", "archive", "评测/1", "a")
    assert "version 4" in cli("dataset", "restore", "评测/1", "prod")
    assert "a typo" in cli("dataset", "versions", "评测/1")
    assert "archived" in cli("dataset", "history", "评测/1", "a")

    cli("export", "评测/1", "-o", "out.xlsx")
    assert "Would import 1 row" in cli("import", "out.xlsx", "--dataset", "copy", "--dry-run")
    cli("import", "out.xlsx", "--dataset", "copy")
    assert json.loads(cli("export", "copy")) == {
        "id": "a",
        "input": "first",
        "metadata": {"lang": "de"},
        "tags": ["t"],
    }
    undo = cli("dataset", "delete", "copy").split()[-3:]
    assert '"copy" is back' in cli(*undo)


def test_the_gate_exits_by_its_outcome_and_writes_its_reports(cli, api, tmp_path):
    def experiment(name, branch, score):
        rows = [{"input": n, "output": name, "scores": {"a|`b` <i>@all": score}} for n in range(10)]
        api.experiment(rows, name=name, repoInfo={"branch": branch})

    experiment("bad", "feature", 0)
    assert 'from the branch "main"' in cli("gate", "bad", code=2)
    experiment("good", "main", 1)
    assert '"good", the newest' in cli(
        "gate", "bad", "--markdown", "gate.md", "--junit", "gate.xml", code=1
    )
    assert "The gate passed" in cli("gate", "good", "--base", "bad", "--min", "a|`b` <i>@all=1")
    assert "no experiment" in cli("gate", "typo", code=2)
    cli("gate", "good", "--min", "s=nan", code=2)

    page = MarkdownIt().enable("table").render((tmp_path / "gate.md").read_text())
    assert "<td><code>a|`b` &lt;i&gt;@all</code></td>\n<td>100.0%</td>" in page
    suite = ElementTree.parse(tmp_path / "gate.xml").find("testsuite")
    assert (suite.get("failures"), suite.find("testcase/failure").get("message")[:9]) == (
        "1",
        "regressed",
    )


def test_an_experiment_is_looked_into(cli, api):
    rows = [
        {"id": n, "input": "[q]", "output": f"out{n}", "scores": {"judge": n}, "tags": ["t"]}
        for n in (0, 1)
    ]
    api.experiment([{"input": "[q]", "output": "before", "scores": {"judge": 1}}], name="base")
    id_ = api.experiment(rows, name="e")
    api.post(
        f"experiments/{id_}/feedback", feedback=[{"id": n, "scores": {"human": n}} for n in (0, 1)]
    )

    assert "before  out0 | out1" in cli("compare", "base", "e")
    assert "50.0%" in cli("experiment", "summary", "e")
    assert "out1" not in cli("experiment", "rows", "e", "--sort", "judge", "--limit", "1")
    assert 'Against "base"' in cli("experiment", "breakdown", "e")
    assert "out1" in cli("experiment", "flips", "e")
    assert "kappa is 1.00" in cli("experiment", "agreement", "e", "judge", "--against", "human")
    assert len(cli("export", "e", "--experiment").splitlines()) == 2
    cli(*cli("experiment", "delete", "e").split()[-3:])
    assert id_ in cli("experiments")


def test_users_text_cannot_steer_the_terminal(cli, api):
    api.dataset(name="a\x1b[2Jb")
    assert "a\\x1b[2Jb" in cli("datasets")


def test_the_local_admin_key_is_sent_to_no_other_server(stack, model):
    done = evaltrail("datasets", "--data-dir", stack.directory.path, EVALTRAIL_URL=model.url)
    assert (done.returncode, "set EVALTRAIL_API_KEY" in done.stderr) == (1, True)


def test_without_a_server_a_command_says_how_to_get_one(tmp_path):
    assert "evaltrail up" in evaltrail("datasets", "--data-dir", tmp_path).stderr


def test_the_demo_runs_again_and_uses_a_real_model_only_when_asked(tmp_path, model):
    demo = ("demo", "--data-dir", tmp_path, "--port", "0", "--exit")
    first = evaltrail(*demo, OPENAI_API_KEY="sk-unasked", OPENAI_BASE_URL=model.url)
    assert "not a language model" in first.stdout
    assert "exact_match improved" in first.stdout
    assert "&next=/compare" in first.stdout
    assert "Unclosed" not in first.stderr
    assert model.requests == []

    model.answer = lambda _text: "billing"
    second = evaltrail(*demo, "--base-url", model.url, "--model", "m", OPENAI_API_KEY="sk-unasked")
    assert "exact_match is inconclusive" in second.stdout
    assert (len(model.requests), "authorization" in model.headers[0]) == (120, False)


def test_a_judged_run_from_saved_parts_is_planned_capped_retried_and_rescored(
    api, cli, model, judge, tmp_path
):
    api.dataset(numbered_items(10), name="cases")
    (tmp_path / "prompt.txt").write_text("{{input}}")
    cli("connect", "main", "--base-url", model.url, "--price", "fake=25,100")
    cli("connect", "judges", "--base-url", judge.url, "--price", "fake=0,0")
    cli("connection", "set", "main", "--max-concurrency", 3)
    assert "It answered" in cli("connection", "test", "judges", "--model", "fake")
    cli("prompt", "save", "ask", "prompt.txt")
    cli("prompt", "label", "ask@1", "prod")
    assert cli("prompt", "show", "ask@prod") == "{{input}}\n"
    judging = ("--connection", "judges", "--model", "fake", "--prompt", "Polite? {{output}}")
    cli("evaluator", "add", "polite", "--type", "llm_judge", *judging)
    assert "version 2" in cli("evaluator", "set", "polite", "--param", "temperature=0")

    running = ("run", "--dataset", "cases", "--connection", "main", "--model", "fake")
    running += ("--saved-prompt", "ask@prod", "-e", "polite", "-e", "exact_match")
    assert "20 calls, for about $" in cli(*running, "--dry-run")
    assert "stopped after 4 of 10 rows" in cli(*running, "--max-cost", 0.045)
    assert "stopped early" in cli("runs")
    assert "Spent $0.100" in cli("retry", "cases #1", "--max-cost", 1)
    assert "--judge-model" in cli("rescore", "cases #1", "-e", "toxicity", code=2)
    judging = ("--judge-connection", "judges", "--judge-model", "fake")
    assert "toxicity" in cli("rescore", "cases #1", "-e", "toxicity", *judging)
    assert "Reused 10 outputs" in cli(*running, "--reuse-outputs", "--base", "cases #1")
    assert len(model.requests) == 10


def test_a_schedule_is_previewed_saved_triggered_and_switched_off(api, cli, model):
    api.dataset(numbered_items(3), name="cases")
    api.connection(model)
    when = ("--at", "9:00,17:30", "--on", "mon,1", "--timezone", "Europe/Berlin")
    assert len(cli("schedule", "preview", *when).splitlines()) == 5
    adding = ("schedule", "add", "nightly", "--dataset", "cases", "--model", "fake")
    assert "09:00, 17:30 Europe/Berlin on mon if that is day 1 of the month; next" in cli(
        *adding, *when
    )
    assert "100.0%" in cli("schedule", "trigger", "nightly")
    assert "exp_" in cli("schedule", "firings", "nightly")
    assert "switched off" in cli("schedule", "set", "nightly", "--every", "6h", "--disable")
    assert "every 6 hours" in cli("schedules")
    cli(*adding, "--every", "1d")
    assert "give an id" in cli("schedule", "delete", "nightly", code=1)


def test_keys_are_made_listed_and_revoked(cli, api):
    secret = cli("key", "create", "ci", "--role", "viewer", "--days", 30).split()[0]
    (made,) = api.get("keys", name="ci")["keys"]
    assert made["expiresAt"][:10] in cli("key", "list")
    assert api.http.get("datasets", headers={"x-api-key": secret}).is_success
    cli("key", "revoke", "ci")
    assert api.http.get("datasets", headers={"x-api-key": secret}).status_code == 401
    cli("project", "rename", api.project, api.key_id)
    assert api.key_id in cli("project", "list")
    assert api.project not in cli("key", "list")
