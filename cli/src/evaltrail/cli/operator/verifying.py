"""Checking the log and the tables. It reads NATS and PostgreSQL itself, and needs no service."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from rich.progress import Progress

from evaltrail.cli.commands.options import Failure
from evaltrail.cli.commands.serving import SERVICES
from evaltrail.cli.operator.findings import Report
from evaltrail.cli.operator.log_check import LogCheck
from evaltrail.cli.operator.seals import Mark, write_seal
from evaltrail.cli.operator.site import Servers, Site
from evaltrail.cli.operator.table_check import TableCheck
from evaltrail.cli.output import print_json, say
from evaltrail.core.log.content import Content
from evaltrail.core.log.erasures import Overtaken
from evaltrail.core.log.journal import Journal
from evaltrail.core.rpc.peers import JOURNAL_HOSTS
from evaltrail.core.store.database import create_pool
from evaltrail.core.store.projection import Projection
from evaltrail.core.store.sql import Db
from evaltrail.sdk.progress import progress_bar
from evaltrail.sdk.wording import counted

DAMAGED, UNCHECKED = 1, 2
_ATTEMPTS_MAX = 3


def verify(data_dir: Path | None, sealing: bool, sealed: Mapping[str, Mark], as_json: bool) -> None:
    async def check_all(servers: Servers) -> dict[str, tuple[Report, Mark]]:
        await servers.require_no_restore()
        with progress_bar() as bar:
            return {
                name: await check(servers, name, projections[name], sealed.get(name), bar)
                for name in JOURNAL_HOSTS
            }

    projections = {
        name: importlib.import_module(SERVICES[name]).PROJECTIONS for name in JOURNAL_HOSTS
    }
    try:
        if unknown := sealed.keys() - projections.keys():
            raise Failure(f"the seal covers {min(unknown)}, which this release does not know")
        site = Site(data_dir)
        site.require_data()
        checked = site.run(check_all)
        reports = [report for report, _ in checked.values()]
        if not any(report.envelopes or report.findings for report in reports):
            raise Failure("there is no Evaltrail data in this NATS")
    except Failure as failure:
        raise Failure(failure.message, UNCHECKED) from None
    damage = sum(len(report.findings) + report.unlisted for report in reports)
    unchecked = {report.service: report.unchecked for report in reports if report.unchecked}
    marks = {name: mark for name, (_, mark) in checked.items()}
    seal = write_seal(marks) if sealing and not damage and not unchecked else None
    totals = {
        name: sum(getattr(report, name) for report in reports)
        for name in ("envelopes", "chunks", "rows")
    }
    erasures = sum(report.erasures_since_seal for report in reports) if sealed else None
    if as_json:
        print_json(
            {
                "whole": not damage and not unchecked,
                "checked": totals,
                "damage": [finding for report in reports for finding in report.findings],
                "damageCount": damage,
                "unchecked": unchecked,
                "erasuresSinceSeal": erasures,
                "seal": seal,
            }
        )
    else:
        _print_findings(reports)
        if not damage and not unchecked:
            counts = ", ".join(counted(count, name[:-1]) for name, count in totals.items())
            say(f"No damage, in {counts}.", aside=sealing)
            if erasures is not None:
                say(f"The seal holds, with {counted(erasures, 'erasure')} since.", aside=sealing)
        if seal:
            say(seal)
    if damage:
        raise Failure(f"found damage in {counted(damage, 'place')}", DAMAGED)
    if unchecked:
        reasons = (
            f"the tables of {name} were not checked: {why}" for name, why in unchecked.items()
        )
        raise Failure(f"the log is whole, but {'; '.join(reasons)}", UNCHECKED)


def _print_findings(reports: Sequence[Report]) -> None:
    findings = [finding for report in reports for finding in report.findings]
    remedies = list(dict.fromkeys(finding.remedy for finding in findings))
    findings.sort(key=lambda finding: remedies.index(finding.remedy))
    for remedy, alike in groupby(findings, attrgetter("remedy")):
        for finding in alike:
            say(str(finding))
        say(f"  What to do: {remedy}")
    if unlisted := sum(report.unlisted for report in reports):
        say(f"And {unlisted:,} more.")


async def check(
    servers: Servers,
    service: str,
    projections: Sequence[Projection],
    sealed: Mark | None,
    bar: Progress,
) -> tuple[Report, Mark]:
    def progress(doing: str) -> Callable[[int, int], None]:
        return lambda done, total: bar.update(task, description=doing, completed=done, total=total)

    async def prepare(db: Db) -> None:
        await db.execute("SET temp_buffers = '64MB'; SET idle_in_transaction_session_timeout = 0")

    task = bar.add_task(f"Reading the tables of {service}", total=None)
    journal, content = Journal(servers.nats, service), Content(servers.nats, service)
    for _ in range(_ATTEMPTS_MAX):
        report = Report(service)
        async with create_pool(servers.settings, service, 1, prepare) as pool, pool.acquire() as db:
            # The tables are read first, so that they cannot be ahead of the log for a good reason.
            tables = TableCheck(db, projections, report)
            has_tables = await tables.take_snapshot()
            log = LogCheck(journal, content, tables.applied, report)
            await log.run(sealed, progress(f"Checking the log of {service}"))
            try:
                if has_tables:
                    await tables.compare(servers.nats, log, progress(f"Replaying {service}"))
                break
            except Overtaken:
                report.unchecked = "erasures kept overtaking them; try again while the stack runs"
    return report, log.digest.mark
