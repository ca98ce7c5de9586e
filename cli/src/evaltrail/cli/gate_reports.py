"""A gate's decision as Markdown for a pull request, and as JUnit XML."""

import re
from xml.etree import ElementTree

from evaltrail.sdk.report import printable
from evaltrail.sdk.types import GateResponse
from evaltrail.sdk.wording import average_of, change_of, number

HEADLINES = {"passed": "passed", "failed": "failed", "undecided": "could not judge"}
_MARKS = {"passed": "✅", "failed": "❌", "undecided": "⚠️"}
_JUNIT_TAGS = {"failed": "failure", "undecided": "error"}


def _code(text: str) -> str:
    """Inside a code span, users' text makes no link, mention, image or markup."""
    text = printable(text).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}"


def _table(headers: list[str], rows: list[list[str]]) -> list[str]:
    return ["", *(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))]


def markdown(decision: GateResponse, link: str) -> str:
    outcome, base = decision["outcome"], decision["base"]
    lines = [f"### {_MARKS[outcome]} Evaltrail gate: {HEADLINES[outcome]}", ""]
    against = f"against {_code(base['name'])}" if base else "with no base"
    lines.append(f"{_code(decision['experiment']['name'])} {against} ([summary]({link}))")
    scores = [
        [
            _code(score["name"]),
            number(score.get("baseAverage"), is_score=True),
            average_of(score, is_score=True),
            change_of(score, is_score=True),
            score.get("verdict", "-"),
        ]
        for score in decision["summary"]["scores"]
    ]
    if scores:
        lines += _table(
            ["Score", "Base", "New", "Change in points (95% interval)", "Verdict"], scores
        )
    checks = [
        [_MARKS[c["outcome"]], _code(c["name"]), _code(c["message"])] for c in decision["checks"]
    ]
    return "\n".join([*lines, *_table(["", "Check", "Finding"], checks), ""])


def junit(decision: GateResponse) -> bytes:
    outcomes = [check["outcome"] for check in decision["checks"]]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=printable(decision["experiment"]["name"]),
        tests=str(len(outcomes)),
        failures=str(outcomes.count("failed")),
        errors=str(outcomes.count("undecided")),
    )
    for check in decision["checks"]:
        case = ElementTree.SubElement(
            suite, "testcase", classname="evaltrail.gate", name=printable(check["name"])
        )
        message = printable(check["message"])
        if tag := _JUNIT_TAGS.get(check["outcome"]):
            ElementTree.SubElement(case, tag, message=message)
        ElementTree.SubElement(case, "system-out").text = message
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
