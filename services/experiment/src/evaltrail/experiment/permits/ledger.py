"""Who has how many calls on one connection, and whose turn is next. No I/O."""

import math
from collections import Counter, defaultdict

import msgspec

from evaltrail.api.v1.connection_pb2 import Connection
from evaltrail.api.v1.work_pb2 import ExchangePermitsRequest, Permit

# A permit is given at most this long before its time. Waiting workers ask twice as often.
HORIZON_SECONDS = 0.1
# A worker that has been silent for this long gets no more permits, and later loses those it has.
_PATIENCE_SECONDS = 1
_SILENCE_SECONDS_MAX = 10
# How long after a report a worker may pass permits on. Far less than the silence that loses them.
PASS_ON_SECONDS_MAX = 1.5


class _Worker(msgspec.Struct):
    seen_at: float
    # By run. Permits that it has yet to collect count as in flight.
    in_flight: dict[str, int]
    waiting: dict[str, int]
    # The run and the starting time of each.
    uncollected: list[tuple[str, float]] = []

    def grant(self, run_id: str, start: float) -> None:
        self.waiting[run_id] -= 1
        self.in_flight[run_id] += 1
        self.uncollected.append((run_id, start))


class Ledger(msgspec.Struct):
    workers: dict[str, _Worker] = {}
    # The runs in the order in which they were last served.
    served: list[str] = []
    last_start: float = 0
    paused_until: float = 0

    def exchange(
        self, limits: Connection, report: ExchangePermitsRequest, now: float
    ) -> list[Permit]:
        own = _Worker(
            now,
            {run_id: demand.in_flight for run_id, demand in report.demands.items()},
            {run_id: demand.waiting for run_id, demand in report.demands.items()},
        )
        if before := self.workers.pop(report.worker, None):
            for run_id, start in before.uncollected:
                if own.waiting.get(run_id):
                    own.grant(run_id, start)
        # Its own turn comes first among a run's workers, since it can begin at once.
        self.workers = {report.worker: own} | {
            name: worker
            for name, worker in self.workers.items()
            if now - worker.seen_at < _SILENCE_SECONDS_MAX
        }
        self.paused_until = max(self.paused_until, now + report.pause_seconds)
        self._allot(limits, now)
        permits, own.uncollected = own.uncollected, []
        return [Permit(run_id=run_id, delay_seconds=max(0, at - now)) for run_id, at in permits]

    def may_pass_on(self, limits: Connection, name: str, now: float) -> bool:
        """Whether that worker's permits would only come back to it."""
        in_flight = sum(sum(each.in_flight.values()) for each in self.workers.values())
        return not (
            limits.requests_per_minute
            or self.paused_until > now
            or in_flight > limits.max_concurrency
            or any(any(each.waiting.values()) for n, each in self.workers.items() if n != name)
        )

    def _allot(self, limits: Connection, now: float) -> None:
        """The run with the fewest calls goes next, so a large run cannot starve a small one."""
        in_flight, wanting = Counter[str](), defaultdict[str, list[_Worker]](list)
        for worker in self.workers.values():
            in_flight.update(worker.in_flight)
            for run_id, count in worker.waiting.items():
                if count and now - worker.seen_at < _PATIENCE_SECONDS:
                    wanting[run_id].append(worker)
        self.served = [run_id for run_id in self.served if run_id in in_flight]
        self.served[:0] = [run_id for run_id in in_flight if run_id not in self.served]
        free = (limits.max_concurrency or math.inf) - in_flight.total()
        spacing = 60 / limits.requests_per_minute if limits.requests_per_minute else 0
        while wanting and free > 0:
            start = max(now, self.paused_until, self.last_start + spacing)
            if start > now + HORIZON_SECONDS:
                return
            run_id = min(
                (each for each in self.served if each in wanting), key=in_flight.__getitem__
            )
            workers = wanting[run_id]
            workers[0].grant(run_id, start)
            if not workers[0].waiting[run_id]:
                del workers[0]
            if not workers:
                del wanting[run_id]
            self.served.remove(run_id)
            self.served.append(run_id)
            in_flight[run_id] += 1
            self.last_start, free = start, free - 1
