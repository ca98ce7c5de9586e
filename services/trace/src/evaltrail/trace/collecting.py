"""The RPC that turns traces into test cases."""

from evaltrail.api.v1 import trace_pb2 as api
from evaltrail.api.v1.dataset_pb2 import GetVersionRequest, Item, WriteItemsRequest
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.core.errors import Invalid, NotFound
from evaltrail.core.ids import trace_id_of
from evaltrail.core.limits import REQUEST_BYTES_MAX, check_name, too_large
from evaltrail.core.rpc.asking import ask
from evaltrail.core.rpc.calls import Call, idempotency_key_in
from evaltrail.core.rpc.peers import Peers
from evaltrail.core.store.projection import counted
from evaltrail.trace.service import TraceService

TRACES_MAX = 1000


def _item(trace: api.Trace, choice: api.TraceChoice) -> Item:
    spans = {span.span_id: span for span in trace.spans}
    span_id = choice.span_id.lower()
    if span_id and span_id not in spans:
        raise NotFound.of("span", choice.span_id)
    source = spans[span_id] if span_id else trace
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
        single = api.TraceChoice(
            trace_id=request.trace_id,
            span_id=request.span_id,
            expected_output=request.expected_output,
            use_output=request.use_output,
        )
        items, size = {}, 0
        for choice in request.traces or [single]:
            check_name("traceId", choice.trace_id)
            choice.use_output |= request.use_output and not choice.expected_output
            wanted = api.GetTraceRequest(
                trace_id=trace_id_of(choice.trace_id), project_id=project_id
            )
            item = _item((await self._traces.get_trace(call, wanted)).trace, choice)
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
