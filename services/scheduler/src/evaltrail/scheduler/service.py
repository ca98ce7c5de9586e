"""The RPCs that read, preview and trigger schedules."""

from datetime import datetime
from itertools import islice, takewhile

from evaltrail.api.v1 import scheduler_pb2 as api
from evaltrail.core.errors import Conflict, Invalid
from evaltrail.core.limits import check_range
from evaltrail.core.paging import Int32, page, page_size, read_cursor
from evaltrail.core.rpc.calls import Call
from evaltrail.core.store.commands import Turn
from evaltrail.core.store.store import Store
from evaltrail.core.times import moment, timestamp
from evaltrail.events.v1 import scheduler_pb2 as events
from evaltrail.scheduler import timing
from evaltrail.scheduler.editing import times_in
from evaltrail.scheduler.firing import Clock, Firings, next_firing
from evaltrail.scheduler.sql import SQL
from evaltrail.scheduler.stored import entity_of, find, firing_of, read, record, schedule_of

PREVIEW_COUNT_DEFAULT = 5
PREVIEW_COUNT_MAX = 10_000
# A preview ends this long after it begins, which keeps one of rare times quick.
PREVIEW_YEARS_MAX = 100


class SchedulerService:
    def __init__(self, store: Store, firings: Firings, clock: Clock) -> None:
        self._store = store
        self._firings = firings
        self._clock = clock

    async def preview_schedule(
        self, _call: Call, request: api.PreviewScheduleRequest
    ) -> api.PreviewScheduleResponse:
        check_range("count", request.count, PREVIEW_COUNT_MAX)
        after = moment(request.after) if request.HasField("after") else self._clock()
        if not 1970 <= after.year <= 3000:
            raise Invalid('"after" must be from the year 1970 to 3000')
        times = takewhile(
            lambda time: time.year - after.year <= PREVIEW_YEARS_MAX,
            timing.times_after(times_in(request), after),
        )
        return api.PreviewScheduleResponse(
            times=map(timestamp, islice(times, request.count or PREVIEW_COUNT_DEFAULT))
        )

    async def list_schedules(
        self, call: Call, request: api.ListSchedulesRequest
    ) -> api.ListSchedulesResponse:
        project_id = await call.projects(request.project_id or ("*" if request.dataset_id else ""))
        size = page_size(request.limit)
        after = read_cursor(request.cursor, tuple[datetime, str]) or (None, None)
        found = await self._store.search(
            SQL["list_schedules"], project_id, request.dataset_id, request.name, *after, size + 1
        )
        rows, cursor = page(found, size, lambda row: (row["created_at"], row["id"]))
        return api.ListSchedulesResponse(schedules=map(schedule_of, rows), next_cursor=cursor)

    async def get_schedule(
        self, call: Call, request: api.GetScheduleRequest
    ) -> api.GetScheduleResponse:
        row = await read(self._store, call, request.schedule_id)
        return api.GetScheduleResponse(schedule=schedule_of(row))

    async def list_firings(
        self, call: Call, request: api.ListFiringsRequest
    ) -> api.ListFiringsResponse:
        schedule = await read(self._store, call, request.schedule_id)
        size = page_size(request.limit)
        (before,) = read_cursor(request.cursor, tuple[Int32]) or (schedule["firing_count"] + 1,)
        found = await self._store.fetch(SQL["list_firings"], schedule["id"], before, size + 1)
        rows, cursor = page(found, size, lambda row: (row["number"],))
        return api.ListFiringsResponse(firings=map(firing_of, rows), next_cursor=cursor)

    async def trigger_schedule(
        self, call: Call, request: api.TriggerScheduleRequest
    ) -> api.TriggerScheduleResponse:
        id_ = (await read(self._store, call, request.schedule_id))["id"]

        async def trigger(turn: Turn) -> api.TriggerScheduleResponse:
            row, fired = await find(turn.db, call, id_), events.ScheduleFired()
            await record(turn, call, row["project_id"], *await next_firing(turn.db, row, fired))
            return api.TriggerScheduleResponse(firing=fired.number)

        number = (await self._store.execute(call, entity_of(id_), trigger)).firing
        if run := await self._firings.advance(id_, number):
            return api.TriggerScheduleResponse(run=run, firing=number)
        found = await self._store.fetch(SQL["find_firing"], id_, number)
        why = [finding.message for row in found for finding in firing_of(row).findings]
        raise Conflict(
            f"it could not start: {why[0] if why else 'it has been deleted'}", reason="NOT_STARTED"
        )

    async def end_schedules(
        self, call: Call, request: api.EndSchedulesRequest
    ) -> api.EndSchedulesResponse:
        for (id_,) in await self._store.fetch(SQL["list_schedules_of_dataset"], request.dataset_id):
            await self._firings.end(id_, call.request_id)
        return api.EndSchedulesResponse()
