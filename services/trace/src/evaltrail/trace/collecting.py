"""The RPC that turns traces into test cases."""

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.api.v1.dataset_pb2 import GetVersionRequest, Item, WriteItemsRequest
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.core.errors import Invalid
from evaltrail.core.limits import REQUEST_BYTES_MAX, check_name, too_large
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call, idempotency_key_in
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.wording import counted
from evaltrail.trace.service import TraceService

TRACES_MAX = 1000


def _item(trace: api.Trace, span: api.Span | None, choice: api.TraceChoice) -> Item:
    source, span_id = (span, span.span_id) if span else (trace, "")
    named = f"the span {span_id}" if span_id else f"the trace {trace.trace_id}"
    if choice.use_output and choice.expected_output:
        raise Invalid('give "expectedOutput" or "useOutput", not both')
    if not source.input or (choice.use_output and not source.output):
        lacks = "output" if source.input else "input"
        raise Invalid(f"{named} has no {lacks}; its instrumentation may not capture content")
    return Item(
        id="-".join(filter(None, ("trace", trace.trace_id, span_id))),
        input=source.input,
        expected_output=source.output if choice.use_output else choice.expected_output,
        source_trace_id=trace.trace_id,
        source_span_id=span_id or None,
    )


class Collecting:
    def __init__(self, traces: TraceService, peers: Peers) -> None:
        self._traces = traces
        self._datasets = DatasetServiceStub(peers["dataset"])

    async def add_traces_to_dataset(
        self, call: Call, request: api.AddTracesToDatasetRequest
    ) -> api.AddTracesToDatasetResponse:
        query = GetVersionRequest(dataset_id=request.dataset_id)
        project_id = (await ask(call, self._datasets.GetVersion, query)).project_id
        if bool(request.trace_id) == bool(request.traces) or len(request.traces) > TRACES_MAX:
            raise Invalid(f'give a "traceId", or up to {TRACES_MAX:,} "traces"')
        if request.traces and request.span_id:
            raise Invalid('give a "spanId" inside each of "traces", not beside them')
        single = api.TraceChoice(trace_id=request.trace_id, span_id=request.span_id)
        items, size = {}, 0
        for choice in request.traces or [single]:
            check_name("traceId", choice.trace_id)
            if not (choice.expected_output or choice.use_output):
                choice.expected_output = request.expected_output
                choice.use_output = request.use_output
            trace, _ = await self._traces.find_trace(call, project_id, choice.trace_id)
            span = await self._traces.find_span(trace, choice.span_id) if choice.span_id else None
            item = _item(trace, span, choice)
            items[item.id], size = item, size + item.ByteSize()
            if size > REQUEST_BYTES_MAX:
                raise too_large("the size of these items", REQUEST_BYTES_MAX)
        write = WriteItemsRequest(
            dataset_id=request.dataset_id,
            items=items.values(),
            message=f"From {counted(len(items), 'trace')}",
        )
        written = await ask(
            call, self._datasets.WriteItems, write, idempotency_key_in(call.headers)
        )
        return api.AddTracesToDatasetResponse(version=written.version, item_ids=written.item_ids)
