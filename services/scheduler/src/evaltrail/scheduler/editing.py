"""The RPCs that save and change schedules."""

from datetime import datetime

from evaltrail.api.v1 import scheduler_pb2 as api
from evaltrail.api.v1.dataset_pb2 import GetVersionRequest
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.api.v1.experiment_pb2 import GetExperimentRequest, GetSummaryRequest
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.api.v1.options_pb2 import ROLE_ADMIN
from evaltrail.api.v1.run_pb2 import (
    PreflightRunRequest,
    StartRunRequest,
)
from evaltrail.api.v1.run_pb2_grpc import RunServiceStub
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import check_name
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call, require_role
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.core.times import timestamp
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.scheduler import timing, webhooks
from evaltrail.scheduler.findings import is_sound
from evaltrail.scheduler.firing import Clock
from evaltrail.scheduler.stored import details_of, entity_of, find, read, record, schedule_of

Edit = api.CreateScheduleRequest | api.UpdateScheduleRequest


def times_in(request: Edit | api.PreviewScheduleRequest) -> api.Schedule:
    return timing.checked(
        request.at if request.HasField("at") else None,
        request.every if request.HasField("every") else None,
    )


def _baseline_in(request: Edit, old: api.Schedule) -> str | None:
    """None if it stays as it is."""
    if request.HasField("baseline_experiment_id"):
        return request.baseline_experiment_id
    base_id = request.run.base_experiment_id
    return None if base_id in ("", old.run.base_experiment_id) else base_id


def _edited(old: api.Schedule, request: Edit, now: datetime) -> api.Schedule:
    new = api.Schedule()
    new.CopyFrom(old)
    new.name = request.name or old.name
    check_name("name", new.name)
    if request.HasField("run"):
        new.run.CopyFrom(request.run)
    if (baseline_id := _baseline_in(request, old)) is not None:
        new.baseline_experiment_id = baseline_id
    if request.HasField("enabled"):
        new.enabled = request.enabled
    if request.HasField("at") or request.HasField("every") or not old.HasField("created_at"):
        new.ClearField("at")
        new.ClearField("every")
        new.MergeFrom(times_in(request))
    if not new.enabled:
        new.ClearField("next_run_at")
    elif not old.HasField("next_run_at") or (new.at, new.every) != (old.at, old.every):
        new.next_run_at.CopyFrom(timestamp(next(timing.times_after(new, now))))
    return new


def _stored(
    schedule: api.Schedule, sealed: bytes
) -> tuple[events.ScheduleState, events.ScheduleDetails]:
    state = events.ScheduleState(
        name=schedule.name,
        next_run_at=schedule.next_run_at if schedule.enabled else None,
        baseline_experiment_id=schedule.baseline_experiment_id or None,
    )
    has_times = schedule.HasField("at")
    settings = api.Schedule(
        run=schedule.run,
        at=schedule.at if has_times else None,
        every=None if has_times else schedule.every,
    )
    return state, events.ScheduleDetails(settings=settings, sealed_webhook=sealed)


class Editing:
    def __init__(self, store: Store, peers: Peers, vault: webhooks.Vault, clock: Clock) -> None:
        self._store = store
        self._datasets = DatasetServiceStub(peers["dataset"])
        self._experiments = ExperimentServiceStub(peers["experiment"])
        self._runs = RunServiceStub(peers["experiment"])
        self._vault = vault
        self._clock = clock

    async def _check_run(self, call: Call, run: StartRunRequest) -> None:
        if run.reuse_outputs:
            raise Invalid('with "reuseOutputs" a schedule would never see its model change')
        plan = await ask(call, self._runs.PreflightRun, PreflightRunRequest(run=run))
        if plan.problems:
            raise Invalid(f"its run would be refused: {'; '.join(plan.problems)}")

    async def _check_baseline(self, call: Call, id_: str, project_id: str) -> None:
        if not id_:
            return
        wanted = GetExperimentRequest(experiment_id=id_)
        found = await ask(call, self._experiments.GetExperiment, wanted)
        if found.experiment.project_id != project_id:
            raise Invalid("the baseline belongs to another project")
        query = GetSummaryRequest(experiment_id=id_, no_base=True)
        if found.unfinished or not is_sound(
            (await ask(call, self._experiments.GetSummary, query)).summary
        ):
            why = found.unfinished or "is mostly errors"
            raise Invalid(f'"{found.experiment.name}" cannot be a baseline: it {why}')

    def _webhook(
        self, call: Call, request: Edit, id_: str, sealed: bytes
    ) -> tuple[bytes, str | None]:
        """The sealed webhook after the edit, and its secret if that has just been made."""
        if not (
            request.webhook_url
            or request.webhook_secret
            or (sealed and request.HasField("webhook_url"))
        ):
            return sealed, None
        require_role(call.caller, ROLE_ADMIN)
        if request.HasField("webhook_url") and not request.webhook_url:
            return b"", None
        old = self._vault.open(id_, sealed) or events.Webhook()
        made = None if request.webhook_secret or old.secret else webhooks.new_secret()
        new = events.Webhook(
            url=request.webhook_url or old.url, secret=request.webhook_secret or made or old.secret
        )
        webhooks.check(new)
        return sealed if new == old else self._vault.seal(id_, new), made

    async def create_schedule(
        self, call: Call, request: api.CreateScheduleRequest
    ) -> api.CreateScheduleResponse:
        if repeated := await self._store.first_response(call, api.CreateScheduleResponse):
            return repeated
        id_ = call.new_id("sch")
        sealed, secret = self._webhook(call, request, id_, b"")
        times_in(request)
        check_name("run.datasetId", request.run.dataset_id)
        dataset = await ask(
            call, self._datasets.GetVersion, GetVersionRequest(dataset_id=request.run.dataset_id)
        )
        await self._check_run(call, request.run)
        await self._check_baseline(
            call, _baseline_in(request, api.Schedule()) or "", dataset.project_id
        )
        blank = api.Schedule(name=dataset.dataset_name, enabled=True)

        async def create(turn: Turn) -> api.CreateScheduleResponse:
            state, details = _stored(_edited(blank, request, self._clock()), sealed)
            created = events.ScheduleCreated(
                state=state, project_id=dataset.project_id, dataset_id=request.run.dataset_id
            )
            await record(turn, call, dataset.project_id, created, details)
            response = api.CreateScheduleResponse(
                schedule=schedule_of(await find(turn.db, call, id_))
            )
            response.schedule.MergeFrom(api.Schedule(webhook_secret=secret))
            return response

        return await self._store.execute(call, entity_of(id_), create)

    async def update_schedule(
        self, call: Call, request: api.UpdateScheduleRequest
    ) -> api.UpdateScheduleResponse:
        if repeated := await self._store.first_response(call, api.UpdateScheduleResponse):
            return repeated
        id_ = request.schedule_id
        before = schedule_of(await read(self._store, call, id_))
        if request.HasField("run") and request.run.dataset_id != before.run.dataset_id:
            raise Invalid('"run" replaces the old one whole, and must have the same "datasetId"')
        if request.HasField("run") or (request.enabled and not before.enabled):
            await self._check_run(call, (request if request.HasField("run") else before).run)
        await self._check_baseline(call, _baseline_in(request, before) or "", before.project_id)

        async def update(turn: Turn) -> api.UpdateScheduleResponse:
            row = await find(turn.db, call, id_)
            old, old_sealed = schedule_of(row), details_of(row).sealed_webhook
            sealed, secret = self._webhook(call, request, id_, old_sealed)
            new = _edited(old, request, self._clock())
            fields = [
                field.json_name
                for field in new.DESCRIPTOR.fields
                if getattr(new, field.name) != getattr(old, field.name)
            ]
            if fields := fields + ["webhook"] * (sealed != old_sealed):
                state, details = _stored(new, sealed)
                updated = events.ScheduleUpdated(state=state, fields=fields)
                await record(turn, call, old.project_id, updated, details)
            response = api.UpdateScheduleResponse(
                schedule=schedule_of(await find(turn.db, call, id_))
            )
            response.schedule.MergeFrom(api.Schedule(webhook_secret=secret))
            return response

        return await self._store.execute(call, entity_of(id_), update)

    async def delete_schedule(
        self, call: Call, request: api.DeleteScheduleRequest
    ) -> api.DeleteScheduleResponse:
        if repeated := await self._store.first_response(call, api.DeleteScheduleResponse):
            return repeated
        id_ = (await read(self._store, call, request.schedule_id))["id"]

        async def delete(turn: Turn) -> api.DeleteScheduleResponse:
            row = await find(turn.db, call, id_)
            await record(turn, call, row["project_id"], events.ScheduleDeleted(name=row["name"]))
            return api.DeleteScheduleResponse()

        return await self._store.execute(call, entity_of(id_), delete)
