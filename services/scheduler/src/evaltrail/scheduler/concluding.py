"""Ending a firing: comparing its run, and deciding whether to alert."""

import contextlib

from asyncpg import Record

from evaltrail.api.v1 import scheduler_pb2 as api
from evaltrail.api.v1.experiment_pb2 import GetSummaryRequest, Summary
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.api.v1.run_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_FAILED, Run
from evaltrail.core.rpc.asking import Refused, ask
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.commands import Turn
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.scheduler import findings
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.stored import Decision, Schedules, schedule_of

# How far back to look for a previous run that has not been deleted.
BASES_MAX = 5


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
        if run.status == RUN_STATUS_FAILED:
            firing.findings.add(trouble=api.TROUBLE_FAILED, message=run.error)
        if run.status == RUN_STATUS_COMPLETED:
            await self._compare(schedule_id, firing, run)
        else:
            await self._record(schedule_id, firing)

    async def _summary(self, run: Run, base_id: str) -> Summary:
        request = GetSummaryRequest(experiment_id=run.id, compare_to=base_id)
        return (await ask(self._schedules.own_call, self._experiments.GetSummary, request)).summary

    async def _compare(self, schedule_id: str, firing: api.Firing, run: Run) -> None:
        row = await self._schedules.row("find_schedule", schedule_id)
        baseline_id = (row and row["baseline_experiment_id"]) or ""
        summary, errors_before = None, 0
        for previous_id, errors in await self._schedules.store.fetch(
            SQL["list_sound_firings"], schedule_id, firing.number, BASES_MAX
        ):
            with contextlib.suppress(Refused):
                summary, errors_before = await self._summary(run, previous_id), errors
                firing.previous_experiment_id = previous_id
                firing.findings.extend(findings.regressions(summary, "the previous run"))
                break
        against_baseline = summary
        if baseline_id != firing.previous_experiment_id:
            against_baseline = None
            with contextlib.suppress(Refused):
                if baseline_id:
                    against_baseline = await self._summary(run, baseline_id)
                    firing.findings.extend(findings.regressions(against_baseline, "the baseline"))
        if baseline_id and against_baseline and findings.is_comparable(against_baseline):
            firing.baseline_experiment_id = baseline_id
        summary = summary or against_baseline or await self._summary(run, run.id)
        firing.findings.extend(findings.new_errors(summary, errors_before))
        ended = events.FiringEnded(
            is_compared=True,
            is_sound=findings.is_sound(run, summary),
            error_count=findings.error_count(summary),
        )
        # Without a baseline that it can be compared with, slow drift would never show again.
        ended.becomes_baseline = ended.is_sound and not firing.baseline_experiment_id
        await self._record(schedule_id, firing, ended, baseline_id)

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
            if event.is_compared:
                if schedule.baseline_experiment_id != baseline_id:
                    return None  # It is compared again, with the new one.
                last = await turn.db.fetchval(SQL["find_last_conclusion"], schedule_id)
                findings.mark_known(
                    firing.findings, events.Conclusion.FromString(last or b"").firing
                )
            conclusion = events.Conclusion(firing=firing)
            if schedule.has_webhook:
                conclusion.alert = findings.alert_body(
                    schedule, firing, turn.time, self._public_url
                )
            return Decision(event, conclusion)

        await self._schedules.decide(schedule_id, decide)
