"""Work that has no goal: larger runs, a flood of spans, and schedules."""

from bench import runs, schedules, tables, traces
from bench.context import Bench
from bench.datasets import filled_dataset
from bench.model import model
from bench.timing import expect, timed


async def others(bench: Bench) -> None:
    await _large_runs(bench)
    await traces.sustained(bench)
    await schedules.schedules(bench)


async def _large_runs(bench: Bench) -> None:
    count = bench.size(10 * runs.ITEMS)
    dataset, show = await filled_dataset(bench, count), tables.rate_of(count, "items")

    async def report(workload: str, rpc: str, request: dict[str, object]) -> str:
        seconds, run = await timed(runs.until_ended(bench, rpc, request))
        expect((run["status"], run["progress"]["evaluated"]), ("completed", count))
        tables.OTHERS.add(workload, show(seconds))
        return str(run["id"])

    with (
        model(0) as model_url,
        model(0, lambda _text: '{"score": 1, "reason": "ok"}') as judge_url,
    ):
        connection, judges = [
            await bench.create("connections", baseUrl=u) for u in (model_url, judge_url)
        ]
        request = runs.request_for(dataset, connection)
        judge = {"evaluators": [{"type": "output_match", "connectionId": judges, "model": "fake"}]}
        id_ = await report(f"Run {count:,} items with exact match", "StartRun", request)
        await report("The same with reused outputs", "StartRun", request | {"reuseOutputs": True})
        await report("Rescore them with a judge", "RescoreRun", {"runId": id_, **judge})
