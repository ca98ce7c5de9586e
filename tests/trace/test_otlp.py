import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc_status import rpc_status
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from evaltrail.core.limits import MEGABYTE
from harness.spans import batch_of
from harness.stack import Stack, eventually
from tests.support import Api, numbered_items, ok, refused, sql
from tests.trace.support import exchange, pairs, provider_for, send, span

PROTOBUF = {"content-type": "application/x-protobuf"}


@pytest.mark.parametrize("way", ["http", "gzip", "grpc"])
def test_the_opentelemetry_exporter_works_and_its_trace_is_readable_at_once(api, stack, way):
    headers = {"x-api-key": api.key}
    if way == "grpc":
        exporter = over_grpc.OTLPSpanExporter(
            stack.state.grpc["trace"], insecure=True, headers=headers
        )
    else:
        compression = Compression.Gzip if way == "gzip" else None
        exporter = over_http.OTLPSpanExporter(
            f"{api.url}/v1/traces", headers=headers, compression=compression
        )
    provider, large = (
        provider_for(api, exporter, **{"deployment.environment.name": "prod"}),
        "é" * MEGABYTE,
    )
    tracer = provider.get_tracer("test")
    usage = {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 5}
    with tracer.start_as_current_span(
        "agent", attributes={"input.value": "Hi", "gen_ai.operation.name": "invoke_agent"} | usage
    ) as root:
        tracer.start_span("chat", attributes={"output.value": large} | usage).end()
        with pytest.raises(KeyError), tracer.start_as_current_span("tool"):
            raise KeyError("no such order")
    provider.shutdown()

    trace = api.get(f"traces/{root.get_span_context().trace_id:032x}")
    assert (trace["name"], trace["input"], trace["output"] == large) == ("agent", "Hi", True)
    assert (trace["inputTokens"], trace["errorCount"], trace["environment"]) == (5, 1, "prod")
    agent, *steps = trace["spans"]
    assert [(each["name"], each["parentSpanId"]) for each in steps] == [
        (n, agent["spanId"]) for n in ("chat", "tool")
    ]
    assert "no such order" in steps[1]["error"]
    (listed,) = api.get("traces")["traces"]
    assert (listed["input"], "output" in listed) == ("Hi", False)


def test_spans_that_come_twice_or_child_first_make_one_trace(api):
    root = exchange("q", "a")
    child = span({"input.value": "inner"}, root)
    for spans in ([child], [root, child], [root, root]):
        ok(send(api, *spans))
    trace = api.get(f"traces/{root['traceId'].upper()}")
    assert (trace["spanCount"], trace["input"]) == (2, "q")


def test_langfuse_marks_a_root_and_describes_the_trace_from_any_span(api):
    root = exchange("q", "a", **{"langfuse.internal.as_root": True}) | {"parentSpanId": "1" * 16}
    ok(send(api, root, span({"output.value": "ends later"}, root)))
    assert api.get(f"traces/{root['traceId']}")["output"] == "a"

    said = {"name": "chat", "input": "Q", "output": "A"}
    attributes = {f"langfuse.trace.{name}": value for name, value in said.items()}
    ok(send(api, span(attributes | {"langfuse.observation.input": "own"}, root)))
    trace = api.get(f"traces/{root['traceId']}")
    assert {name: trace[name] for name in said} == said
    assert [each.get("input") for each in trace["spans"]] == ["q", None, "own"]


def test_traces_are_filtered_and_paged(api):
    failed = span({"llm.model_name": "m", "session.id": "s"}, name="odd", status={"code": 2})
    tagged = exchange(
        '{"q": "\\u00dcber \\"50%\\""}', "a", **{"tag.tags": ["x", "y"], "user.id": "u"}
    )
    ok(send(api, failed, tagged, *(span() for _ in range(5))))

    def found(**query):
        return [each["traceId"] for each in api.all("traces", "traces", limit=2, **query)]

    assert len(set(found())) == 7
    for query in ({"hasError": True}, {"model": "m"}, {"name": "odd"}, {"sessionId": "s"}):
        assert found(**query) == [failed["traceId"]]
    for query in ({"tag": ["y", "x"]}, {"userId": "u"}, {"q": 'über "50%'}):
        assert found(**query) == [tagged["traceId"]]
    assert (found(since="2100-01-01T00:00:00Z"), found(until="2020-01-01T00:00:00Z")) == ([], [])


def test_a_project_and_an_experiment_are_named_within_what_the_key_reaches(api, new_api, root):
    name, other = api.get("projects")["projects"][0]["name"], new_api()
    ok(send(root, span(), resource={"oodle.project": name, "oodle.experiment.id": "e1"}))
    ok(send(root, span(), headers={"x-oodle-project": api.project, "x-oodle-experiment-id": "e2"}))
    traces = api.get("traces")["traces"]
    assert [each["experimentId"] for each in traces] == ["e2", "e1"]

    assert send(other, span(), headers={"x-oodle-project": name}).status_code == 404
    assert (
        ok(send(other, span(), resource={"oodle.project": name}))["partialSuccess"]["rejectedSpans"]
        == "1"
    )
    assert (len(api.get("traces")["traces"]), other.get("traces", projectId="*")["traces"]) == (
        2,
        [],
    )
    refused(other.http.get(f"traces/{traces[0]['traceId']}"), 404)
    assert send(new_api("viewer", api.project), span()).status_code == 403


def test_bad_spans_are_rejected_and_the_others_kept(api):
    bad = [span(**{name: "not hex"}) for name in ("traceId", "spanId", "parentSpanId")]
    bad += [span(traceId="00"), span(spanId="0" * 16), exchange("x" * 9 * MEGABYTE, "")]
    reply = ok(send(api, *bad, span()))
    assert (reply["partialSuccess"]["rejectedSpans"], len(api.get("traces")["traces"])) == ("6", 1)
    assert "OTLP's JSON" in send(api, span(startTimeUnixNano="soon")).json()["message"]
    garbage = api.http.post(f"{api.url}/v1/traces", content=b"\xff\xff", headers=PROTOBUF)
    assert (garbage.status_code, Status.FromString(garbage.content).code) == (400, 3)


def test_a_resource_counts_once_for_each_of_its_spans(api):
    resource = {"large": "x" * 400_000}
    reply = send(api, *(span() for _ in range(400)), resource=resource)
    assert (reply.status_code, "once for each span" in reply.json()["message"]) == (413, True)
    ok(send(api, span(), span(), resource=resource))
    assert len(api.get("traces")["traces"]) == 2


def test_a_known_project_is_found_among_many_unknown_ones(api):
    names = [*(f"unknown {n}" for n in range(2000)), api.get("projects")["projects"][0]["name"]]
    groups = [
        {
            "resource": {"attributes": pairs({"evaltrail.project": name})},
            "scopeSpans": [{"spans": [span()]}],
        }
        for name in names
    ]
    reply = ok(api.http.post(f"{api.url}/v1/traces", json={"resourceSpans": groups}))
    assert reply["partialSuccess"]["rejectedSpans"] == "2000"
    assert len(api.get("traces")["traces"]) == 1


def test_a_span_that_the_database_refuses_holds_up_no_other(own_stack):
    api = own_stack.api
    sql(own_stack, "ALTER TABLE trace.spans ADD CHECK (name <> 'bad')")
    ok(send(api, *(span(name="bad" if n == 7 else "good") for n in range(40))))
    assert [each["name"] for each in api.get("traces")["traces"]] == ["good"] * 39


def test_a_flood_is_pushed_back_while_datasets_and_runs_keep_answering(own_stack, model):
    api, accepted, pushed_back, stop = own_stack.api, [], [], threading.Event()
    batch = batch_of(4000)

    def flood(_):
        with Api(api.url, api.key) as own:
            while not stop.is_set():
                reply = own.http.post(
                    f"{api.url}/v1/traces", content=batch.SerializeToString(), headers=PROTOBUF
                )
                (accepted if reply.is_success else pushed_back).append(reply)
                stop.wait(0 if reply.is_success else 0.1)

    def pushed_back_over_grpc():
        try:
            TraceServiceStub(channel).Export(batch, metadata=[("x-api-key", api.key)])
        except grpc.RpcError as error:
            return rpc_status.from_call(error)
        return None

    with (
        ThreadPoolExecutor(4) as pool,
        grpc.insecure_channel(own_stack.state.grpc["trace"]) as channel,
    ):
        floods = pool.map(flood, range(4))
        try:
            eventually(lambda: pushed_back)
            status = eventually(pushed_back_over_grpc)
            assert api.run(api.dataset(numbered_items(100)), model)["status"] == "completed"
        finally:
            stop.set()
        list(floods)
    assert {(reply.status_code, reply.headers["retry-after"]) for reply in pushed_back} == {
        (503, "1")
    }
    assert (status.code, any(each.Is(RetryInfo.DESCRIPTOR) for each in status.details)) == (
        14,
        True,
    )
    assert sum(each["spanCount"] for each in api.all("traces", "traces")) == 4000
    ok(send(api, span()))


def test_acknowledged_spans_outlive_a_crash_and_the_loss_of_the_tables(own_stack):
    api = own_stack.api
    ok(send(api, *(span() for _ in range(300))))
    own_stack.kill("trace")
    before = api.all("traces", "traces")
    sql(own_stack, "DROP SCHEMA trace CASCADE")
    eventually(lambda: api.http.get("traces").is_success)
    assert (len(before), api.all("traces", "traces")) == (300, before)


def test_traces_expire_and_what_was_made_of_them_stays(tmp_path):
    with (
        Stack(tmp_path / "data", {"EVALTRAIL_TRACE_RETENTION_DAYS": str(3 / 86_400)}) as stack,
        Api(stack.url, stack.admin_key) as api,
    ):
        sent, dataset = exchange("q", "a"), api.dataset()
        ok(send(api, sent))
        api.post(f"datasets/{dataset}/items:fromTrace", traceId=sent["traceId"])
        eventually(lambda: api.http.get(f"traces/{sent['traceId']}").status_code == 404)
        assert [item["input"] for item in api.items(dataset)] == ["q"]
