"""Ending a firing: comparing its run, and deciding whether to alert."""

from datetime import UTC, datetime, timedelta

from asyncpg import Record

from evaltrail.api.v1 import scheduler_pb2 as api
from evaltrail.api.v1.experiment_pb2 import GetSummaryRequest, Summary
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.api.v1.run_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_FAILED, STOP_CAUSE_COST, Run
from evaltrail.core.quotes import without_quote
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.rpc.statuses import Refused
from evaltrail.core.store.commands import Turn
from evaltrail.core.times import moment
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.scheduler import findings
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.stored import Decision, Schedules, schedule_of

# How far back to look for a previous run that has not been deleted.
BASES_MAX = 5
# A run that overtakes an earlier one waits to be compared with it, but not for ever.
EARLIER_RUN_WAIT_MAX = timedelta(hours=1)
DELETED = "EXPERIMENT_NOT_FOUND"


class Concluder:
    def __init__(self, schedules: Schedules, peers: Peers, public_url: str) -> None:
        self._schedules = schedules
        self._experiments = ExperimentServiceStub(peers["experiment"])
        self._public_url = public_url.rstrip("/")

    async def after_refusal(self, schedule_id: str, number: int, why: str, *, alerts: bool) -> None:
        finding = api.Finding(trouble=api.TROUBLE_NOT_STARTED, message=why, is_known=not alerts)
        await self._record(schedule_id, api.Firing(number=number, findings=[finding]))

    async def after_run(self, schedule_id: str, number: int, run: Run) -> None:
        firing = api.Firing(number=number, run_id=run.id)
        if run.status == RUN_STATUS_FAILED or run.stop_cause == STOP_CAUSE_COST:
            # No erasure reaches a firing or an alert.
            why = without_quote(run.error) or f"it {run.stop_reason}"
            firing.findings.add(trouble=api.TROUBLE_FAILED, message=why)
        if run.status != RUN_STATUS_COMPLETED:
            await self._record(schedule_id, firing)
            return
        is_overdue = datetime.now(UTC) - moment(run.ended_at) > EARLIER_RUN_WAIT_MAX
        if is_overdue or not await self._schedules.row(
            "find_earlier_open_firing", schedule_id, number
        ):
            await self._compare(schedule_id, firing)

    async def _summary(self, run_id: str, base_id: str) -> Summary | None:
        """None if either has been deleted."""
        request = GetSummaryRequest(experiment_id=run_id, compare_to=base_id, no_base=not base_id)
        try:
            return (
                await ask(self._schedules.own_call, self._experiments.GetSummary, request)
            ).summary
        except Refused as refusal:
            if refusal.reason != DELETED:
                raise
        return None

    async def _compare(self, schedule_id: str, firing: api.Firing) -> None:
        row = await self._schedules.row("find_schedule", schedule_id)
        baseline_id = (row and row["baseline_experiment_id"]) or ""
        previous, errors_before = await self._against_previous(schedule_id, firing)
        baseline = previous
        if baseline_id != firing.previous_experiment_id:
            baseline = await self._summary(firing.run_id, baseline_id) if baseline_id else None
            firing.findings.extend(findings.regressions(baseline or Summary(), "the baseline"))
        if baseline_id and baseline and findings.is_comparable(baseline):
            firing.baseline_experiment_id = baseline_id
        summary = previous or baseline or await self._summary(firing.run_id, "")
        if summary is None:
            return
        await self._mark_known(schedule_id, firing)
        firing.findings.extend(findings.new_errors(summary, errors_before))
        ended = events.FiringEnded(
            is_compared=True,
            is_sound=findings.is_sound(summary),
            error_count=findings.error_count(summary),
        )
        # Without a baseline that it can be compared with, slow drift would never show again.
        ended.becomes_baseline = (
            ended.is_sound and bool(summary.scores) and not firing.baseline_experiment_id
        )
        await self._record(schedule_id, firing, ended, baseline_id)

    async def _against_previous(
        self, schedule_id: str, firing: api.Firing
    ) -> tuple[Summary | None, int]:
        """With the previous run's count of errors."""
        for earlier in await self._schedules.store.fetch(
            SQL["list_sound_firings"], schedule_id, firing.number, BASES_MAX
        ):
            if summary := await self._summary(firing.run_id, earlier["run_id"]):
                firing.previous_experiment_id = earlier["run_id"]
                firing.findings.extend(findings.regressions(summary, "the previous run"))
                return summary, earlier["error_count"]
        return None, 0

    async def _mark_known(self, schedule_id: str, firing: api.Firing) -> None:
        told = await self._schedules.row("find_told_regression", schedule_id, firing.number)
        if (
            told
            and told["has_regressed"]
            and (since := await self._summary(firing.run_id, told["run_id"]))
        ):
            findings.mark_known(
                firing.findings, events.Conclusion.FromString(told["conclusion"]).firing, since
            )

    async def _record(
        self,
        schedule_id: str,
        firing: api.Firing,
        ended: events.FiringEnded | None = None,
        baseline_id: str = "",
    ) -> None:
        event = ended or events.FiringEnded()
        event.number = firing.number
        event.troubles.extend(dict.fromkeys(each.trouble for each in firing.findings))

        async def decide(turn: Turn, row: Record) -> Decision | None:
            (stored,) = await turn.db.fetch(SQL["find_firing"], schedule_id, firing.number)
            schedule = schedule_of(row)
            if stored["ended_at"] or (stored["run_id"] or "") != firing.run_id:
                return None  # Another replica got here first.
            if event.is_compared and schedule.baseline_experiment_id != baseline_id:
                return None  # It is compared again, with the new one.
            conclusion = events.Conclusion(firing=firing)
            if schedule.has_webhook:
                conclusion.alert = findings.alert_body(
                    schedule, firing, turn.time, self._public_url
                )
            return Decision(event, conclusion)

        await self._schedules.decide(schedule_id, decide)
