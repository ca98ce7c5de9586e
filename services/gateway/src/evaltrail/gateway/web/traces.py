"""What the trace pages show."""

from collections import defaultdict
from collections.abc import Iterator

from evaltrail.api.v1.trace_pb2 import Span, Trace
from evaltrail.gateway.web.page import ALL, Context, Loader, Page


def _tree(trace: Trace) -> Iterator[tuple[int, Span]]:
    """Each span after its parent, with its depth. One whose parent is missing is a root."""
    ids, children = {span.span_id for span in trace.spans}, defaultdict[str, list[Span]](list)
    for span in trace.spans:
        children[span.parent_span_id].append(span)
    roots = [span for span in trace.spans if span.parent_span_id not in ids]
    # After the roots, any that are each other's parents.
    waiting, seen = [(0, span) for span in reversed([*roots, *trace.spans])], set[str]()
    while waiting:
        depth, span = waiting.pop()
        if span.span_id not in seen:
            seen.add(span.span_id)
            yield depth, span
            waiting += ((depth + 1, child) for child in reversed(children[span.span_id]))


async def _datasets(page: Page) -> Context:
    return {
        "datasets": (await page.listed("ListDatasets", limit=ALL)).datasets if page.can_edit else []
    }


async def traces(page: Page) -> Context:
    filters = (
        "q",
        "name",
        "model",
        "tag",
        "hasError",
        "environment",
        "sessionId",
        "userId",
        "experimentId",
    )
    return {"found": await page.listed("ListTraces", *filters)} | await _datasets(page)


async def _shown(page: Page, trace: Trace) -> Context:
    page.project_id, tree = trace.project_id, list(_tree(trace))
    chosen = next((span for _, span in tree if span.span_id == page["span"]), None)
    return {"trace": trace, "tree": tree, "chosen": chosen} | await _datasets(page)


async def trace(page: Page, id_: str) -> Context:
    return await _shown(page, (await page.call("GetTrace", trace_id=id_)).trace)


async def row_trace(page: Page, id_: str) -> Context:
    return await _shown(page, (await page.call("GetRowTrace", "rowId", experiment_id=id_)).trace)


PAGES: list[tuple[str, str, Loader]] = [
    ("/traces", "traces/list", traces),
    ("/traces/{id_}", "traces/trace", trace),
    ("/experiments/{id_}/trace", "traces/trace", row_trace),
]
