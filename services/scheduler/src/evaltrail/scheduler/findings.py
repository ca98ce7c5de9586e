"""What is wrong with a scheduled run, and how an alert says so. No I/O."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from evaltrail.api.v1 import scheduler_pb2 as api
from evaltrail.api.v1.experiment_pb2 import VERDICT_REGRESSED, Summary
from evaltrail.core.rpc.declarations import spelled
from evaltrail.core.wording import counted

_HEADLINES = {
    api.TROUBLE_REGRESSED: "regressed",
    api.TROUBLE_NEW_ERRORS: "has new errors",
    api.TROUBLE_FAILED: "failed",
    api.TROUBLE_NOT_STARTED: "could not start",
}
_SLACK_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def error_count(summary: Summary) -> int:
    """Failed outputs, and failed scores of the other rows."""
    rows = summary.error_count
    return rows + sum(max(0, score.errors - rows) for score in summary.scores)


def is_sound(summary: Summary) -> bool:
    """Whether a finished experiment may be a base."""
    worst = max([summary.error_count, *(score.errors for score in summary.scores)])
    return not summary.stop_reason and 2 * worst < summary.row_count


def is_comparable(summary: Summary) -> bool:
    return any(score.pairs for score in summary.scores)


def regressions(summary: Summary, base: str) -> Iterator[api.Finding]:
    for score in summary.scores:
        if score.verdict == VERDICT_REGRESSED:
            points = abs(score.paired_diff) * 100
            yield api.Finding(
                trouble=api.TROUBLE_REGRESSED,
                message=f"{score.name} is {points:.1f} points worse than {base}:"
                f" of {counted(score.pairs, 'case')}, {score.regressions:,} got worse and"
                f" {score.improvements:,} better (p = {score.p_value:.2g})",
                score=score.name,
                base_experiment_id=summary.base_experiment_id,
            )


def new_errors(summary: Summary, before: int) -> Iterator[api.Finding]:
    if (errors := error_count(summary)) > before:
        message = (
            f"{counted(errors, 'error')} in {counted(summary.row_count, 'row')}, up from {before:,}"
        )
        yield api.Finding(trouble=api.TROUBLE_NEW_ERRORS, message=message)


def mark_known(findings: Sequence[api.Finding], told: api.Firing, since: Summary) -> None:
    """`since` compares this run with that of the firing whose alert has been sent."""
    worse = {score.name for score in since.scores if score.verdict == VERDICT_REGRESSED}
    known = {(each.score, each.base_experiment_id) for each in told.findings if each.score}
    for finding in findings:
        is_told = (finding.score, finding.base_experiment_id) in known
        finding.is_known = is_told and finding.score not in worse


def alert_body(schedule: api.Schedule, firing: api.Firing, time: datetime, url: str) -> bytes:
    """No bytes if there is no news."""
    news = [each for each in firing.findings if not each.is_known]
    if not news:
        return b""
    link = (
        f"{url}/experiments/{firing.run_id}" if firing.run_id else f"{url}/schedules/{schedule.id}"
    )
    if base_id := news[0].base_experiment_id:
        link = f"{url}/compare?id={base_id}&id={firing.run_id}"
    verdict = spelled(api.Trouble, news[0].trouble)
    lines = [f'The scheduled run of "{schedule.name}" {_HEADLINES[news[0].trouble]}.']
    lines += [f"• {each.message}" for each in firing.findings]
    return msgspec.json.encode(
        {
            "type": f"schedule.{verdict}",
            "timestamp": time,
            # With these escaped, users' text can neither mention anyone nor disguise a link.
            "text": "\n".join([*lines, link]).translate(_SLACK_ESCAPES),
            "verdict": verdict,
            "link": link,
            "data": {
                "projectId": schedule.project_id,
                "scheduleId": schedule.id,
                "firing": firing.number,
                "runId": firing.run_id or None,
                "findings": [
                    {"trouble": spelled(api.Trouble, each.trouble), "message": each.message}
                    for each in firing.findings
                ],
            },
        }
    )
