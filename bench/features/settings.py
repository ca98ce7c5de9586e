"""Settings, lists and traces, whose size does not matter here."""

from functools import partial
from typing import Any

from bench import datasets, runs, traces
from bench.context import Bench, listed, unique_name
from bench.features.common import SHOWN, Features, count_of
from bench.model import model
from bench.timing import Ways
from harness.spans import SPANS_PER_TRACE, batch_of


async def settings(bench: Bench) -> Features:
    with model(0) as model_url:
        connection = await bench.create("connections", baseUrl=model_url)
        run = runs.request_for(await datasets.filled_dataset(bench, SHOWN), connection)
        await runs.until_ended(bench, "StartRun", run)
        fields = {"connectionId": connection, "model": "fake"}
        yield "Test a connection", bench.ways("TestConnection", fields, lambda r: r["ok"], True)

    async def creating(kind: str, fields: dict[str, object]) -> Ways:
        name = unique_name()
        given = {"name": name, **fields}
        return bench.ways(f"Create{kind.title()}", given, lambda made: made["name"], name)

    kinds: list[tuple[str, dict[str, object], str]] = [
        ("dataset", {}, "/datasets"),
        ("experiment", {}, "/experiments"),
        ("connection", {"baseUrl": model_url}, "/settings/connections"),
        ("prompt", {"template": "{{input}}"}, "/settings/prompts"),
        ("evaluator", {"type": "exact_match"}, "/settings/evaluators"),
        ("schedule", {"run": run, "every": {"days": 1}}, "/schedules"),
        ("key", {"role": "viewer"}, "/settings/keys"),
        ("project", {}, "/settings/projects"),
    ]
    for kind, given, path in kinds:
        yield f"Create a {kind}".replace("a e", "an e"), partial(creating, kind, given)
        plural, name = f"{kind}s", unique_name()
        await bench.call(f"Create{kind.title()}", name=name, **given)
        yield (
            f"List {plural}",
            bench.ways(
                f"List{plural.title()}",
                {},
                partial(_has_name, plural, name),
                True,
                command=(kind, "list") if kind in ("key", "project") else (plural,),
                page=(path, name),
            ),
        )
    yield "List runs", bench.ways("ListRuns", {}, count_of("runs"), 1, command=["runs"])
    timing = {"at": {"times": ["09:00"], "timezone": "Europe/Oslo"}, "count": SHOWN}
    yield "Preview a schedule", bench.ways("PreviewSchedule", timing, count_of("times"), SHOWN)
    yield (
        "The audit trail",
        bench.ways(
            "ListAuditEvents",
            {"limit": SHOWN},
            count_of("events"),
            SHOWN,
            command=("audit", "--limit", SHOWN),
            page=("/audit", "Created"),
        ),
    )


def _has_name(plural: str, name: str, reply: Any) -> bool:
    return any(each["name"] == name for each in listed(reply, plural))


async def traces_and_scores(bench: Bench) -> Features:
    batch = batch_of(traces.BATCH_SPANS)
    await traces.post(bench, batch.SerializeToString())
    id_ = traces.last_trace_id(batch)
    named = {"traceId": id_}
    yield (
        "A page of traces",
        bench.ways("ListTraces", {}, count_of("traces"), 100, page=("/traces", "chat")),
    )
    page = (f"/traces/{id_}", "chat")
    yield "A trace", bench.ways("GetTrace", named, count_of("spans"), SPANS_PER_TRACE, page=page)
    scored = named | {"scores": {"helpful": 1}}
    yield "Score a trace", bench.ways("AddTraceFeedback", scored, count_of("ids"), 1)

    async def keeping() -> Ways:
        dataset = await bench.create("datasets")
        kept = partial(datasets.item_count, bench, dataset)
        return bench.ways("AddTracesToDataset", named | {"datasetId": dataset}, kept, 1)

    yield "Add a trace to a dataset", keeping
