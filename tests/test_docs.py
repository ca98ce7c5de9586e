"""The docs' examples, run as they are written."""

import re
import subprocess
import sysconfig

import click
import openpyxl
import pytest

from evaltrail.cli.main import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def follow(api, model, tmp_path):
    """Runs the pages' commands in order, with the fake model in place of any other."""
    environment = {
        "PATH": f"{sysconfig.get_path('scripts')}:/usr/bin:/bin",
        "EVALTRAIL_URL": api.url,
        "EVALTRAIL_API_KEY": api.key,
        "MODEL_URL": model.url,
        "MODEL": "fake",
        "OPENAI_API_KEY": "fake",
        "SLACK_WEBHOOK": model.url,
    }

    def run(*pages):
        script = "".join(each for page in pages for each in blocks(page) if "./dev" not in each)
        script = script.replace("https://api.openai.com/v1", "$MODEL_URL")
        assert "://" not in script
        done = subprocess.run(
            ["sh", "-exc", script], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_readme_and_the_guide_to_experiments(follow, tmp_path):
    rows = "".join(f"q{n},Q{n}\n" for n in range(9))
    (tmp_path / "cases.csv").write_text(f"question,answer\n{rows}")
    assert "exact_match regressed by 100.0 points" in follow("README.md", "docs/experiments.md")
    assert openpyxl.load_workbook(tmp_path / "rows.xlsx").active.max_row == 10


def test_the_tutorial(follow, model, api):
    teams = {"billing": "charged|invoice|refund", "shipping": "parcel|box|deliver", "account": ""}

    def answer(text):
        team = next(team for team, words in teams.items() if re.search(words, text))
        return team if "one word" in text else f"That is one for {team}."

    model.answer = answer
    printed = follow("docs/tutorial.md")
    assert "exact_match improved by 87.5 points" in printed
    assert "Deliveries go to shipping" in printed
    dataset = api.get("datasets")["datasets"][0]["id"]
    assert api.items(dataset, version="release-1")[-1]["expectedOutput"] == "shipping"


def test_the_guides_from_a_spreadsheet_to_a_schedule(follow, api, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (("Question", "Answer"), ("Where is my parcel?", "shipping")):
        workbook.active.append(row)
    workbook.save(tmp_path / "cases.xlsx")
    (tmp_path / "question.json").write_text('{"type": "string"}')
    follow(*(f"docs/{name}.md" for name in ("datasets", "runs", "evaluators", "schedules")))
    assert "Where is my parcel?" in (tmp_path / "support.csv").read_text()
    assert [run["status"] for run in api.get("runs")["runs"]] == ["completed"] * 2
    assert api.get("schedules")["schedules"][0]["run"]["model"] == "gpt-4.1"


def unknown_in(words):
    command = main
    while words and isinstance(command, click.Group) and words[0][0].islower():
        name, *words = words
        if (command := command.get_command(click.Context(command), name)) is None:
            return [name]
    known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    return [word for word in words if word.startswith("--") and word not in known]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_commands_and_files_that_exist(page):
    text = page.read_text().replace("\\\n", " ")
    lines = re.findall(r"(?:^|`)evaltrail ([a-z][^`\n|)#]*)", text, re.MULTILINE)
    assert [word for line in lines for word in unknown_in(line.split())] == []
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
