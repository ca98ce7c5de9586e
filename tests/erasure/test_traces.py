import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import nats
import pytest

from evaltrail.api.v1.trace_pb2 import EraseTraceRequest
from evaltrail.api.v1.trace_pb2_grpc import TraceServiceStub
from evaltrail.core.finding import PAGE_MATCHES
from evaltrail.core.log.streams import MESSAGE_BYTES_MAX, Entity
from evaltrail.events.v1.trace_pb2 import SpanBatch
from evaltrail.trace.erasure.requests import TraceKey, traces_in, without
from evaltrail.trace.stream import SpanStream
from harness.spans import batch_of
from harness.stack import Stack, eventually
from tests.erasure.support import files_holding, new_secret, search
from tests.support import Api, ok, refused, replica, sql
from tests.trace.support import exchange, pairs, send, span

STALL_SECONDS = 5
LARGE = "x" * (MESSAGE_BYTES_MAX + 1)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Its own, since every erasure reads all spans, and since these tests break it."""
    settings = {"EVALTRAIL_STALL_SECONDS": str(STALL_SECONDS)}
    with Stack(tmp_path_factory.mktemp("traces"), settings) as running:
        yield running


@pytest.fixture(scope="module")
def root(stack):
    with Api(stack.url, stack.admin_key) as client:
        yield client


def on_stream(stack, work):
    async def run():
        async with await nats.connect(stack.service_environment["EVALTRAIL_NATS_URL"]) as client:
            return await work(SpanStream(client, STALL_SECONDS))

    return asyncio.run(run())


def found(api, text):
    return {each["traceId"] for each in search(api, text)["traces"]}


def erase(api, trace):
    return api.post(f"traces/{trace['traceId']}:erase")


def everything(api):
    traces = [api.get(f"traces/{each['traceId']}") for each in api.all("traces", "traces")]
    return {each["traceId"]: each for each in traces}, api.all("trace-scores", "scores")


def refill(stack):
    sql(stack, "DROP SCHEMA trace CASCADE")
    stack.kill("trace")


def test_a_search_finds_a_text_wherever_a_trace_holds_or_held_it(api, new_api, root):
    secret = f"{new_secret()}é"
    cut_short = json.dumps([json.dumps({"said": secret})])[:-3]
    holders = [
        exchange(cut_short, "a"),
        span({"nested": {"list": [secret.upper()]}}),
        span({secret: 1}),
        span(name=secret),
        span(status={"code": 2, "message": secret}),
        span(events=[{"name": "e", "attributes": pairs({"a": secret})}]),
        span({"large": LARGE[:-200] + secret * 20}),
    ]
    resent, under, commented, clean = exchange(secret, "a"), span(), span(), span({"n": 4155550123})
    ok(send(api, *holders, resent, commented, clean))
    ok(send(api, resent | {"attributes": []}))
    ok(send(api, under, resource={"host": secret}))
    api.post(f"traces/{commented['traceId']}/feedback", comment=secret)

    expected = {each["traceId"] for each in (*holders, resent, under, commented)}
    assert found(api, secret) == found(root, secret) == expected
    assert found(api, "4155550123") == {clean["traceId"]}
    assert found(api, clean["startTimeUnixNano"]) == found(new_api(), secret) == set()


def test_an_erased_trace_leaves_the_disk_and_the_others_stay_as_they_were(stack, api):
    secret = new_secret()
    victim, second = exchange(secret, LARGE), exchange("q", secret)
    resent, large = exchange("first", "a"), exchange("q", LARGE)
    ok(send(api, resent, victim, large, second, headers={"x-evaltrail-experiment-id": "e"}))
    ok(send(api, resent | {"name": "resent"}))
    ok(send(api, span(parent=victim), resource={"user": secret}))
    for trace, comment in ((victim, secret), (large, "stays")):
        api.post(f"traces/{trace['traceId']}/feedback", comment=comment, scores={"s": 1})
    for trace, comment in ((victim, secret), (large, "moved")):
        score = {"id": "moved", "traceId": trace["traceId"], "comment": comment}
        api.post("trace-scores", scores=[score])
    traces, scores = everything(api)

    assert erase(api, victim) == erase(api, victim) == erase(api, second) == {}

    del traces[victim["traceId"]], traces[second["traceId"]]
    left = traces, [each for each in scores if each["traceId"] != victim["traceId"]]
    assert (files_holding(stack, secret), found(api, secret)) == ([], set())
    assert everything(api) == left
    refused(api.http.get(f"traces/{victim['traceId']}"), 404)
    events = api.get("audit", entityId=victim["traceId"], type="TraceErased")["events"]
    assert [each["actor"]["id"] for each in events] == [api.key_id]
    written = api.get("audit", entityId=victim["traceId"], type="TraceScoresWritten")["events"]
    changes = [api.get(f"audit/{each['id']}")["changes"] for each in written]
    assert [[change["erased"] for change in each] for each in changes] == [[True], [True, True]]
    verified = stack.command("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr

    late = exchange("late", "a")
    ok(send(api, victim, late))
    assert everything(api)[0].keys() == {*traces, late["traceId"]}
    eventually(lambda: not files_holding(stack, secret))
    score = {"traceId": victim["traceId"], "comment": secret}
    assert "erased" in refused(api.http.post("trace-scores", json={"scores": [score]}), 400)

    left = everything(api)
    refill(stack)
    assert everything(api) == left
    assert left[0][resent["traceId"]]["name"] == "resent"


def test_only_an_admin_of_its_project_erases_a_trace(api, new_api, root):
    trace, other = span(), new_api()
    route = f"traces/{trace['traceId']}:erase"
    ok(send(api, trace))
    refused(new_api("editor", api.project).http.post(route), 403)
    refused(other.http.post(route), 404)
    ok(send(other, trace))
    assert "projectId" in refused(root.http.post(route), 400)
    root.post(route, projectId=other.project)
    assert (len(everything(api)[0]), len(everything(other)[0])) == (1, 0)


def test_the_command_erases_scores_without_a_trace_and_spans_that_were_rejected(stack, api):
    secret, kept = new_secret(), span()
    scores = [
        {"id": "rewritten", "subject": "session", "comment": secret},
        {"id": secret, "subject": "session", "name": "s", "value": 1},
        {"id": "kept", "subject": "session", "comment": "fine"},
    ]
    api.post("trace-scores", scores=scores)
    api.post("trace-scores", scores=[scores[0] | {"comment": "tidied"}])
    api.post("trace-scores", scores=[{"traceId": f"chat of {secret}", "comment": "c"}])
    ok(send(api, kept, span(name=secret, spanId=""), exchange(secret, "a")))

    said = stack.command("erase", secret, "--yes", "--project", api.project)

    assert "Erased 2 traces, 2 scores." in said.stdout, said.stderr
    assert files_holding(stack, secret) == []
    traces, scores = everything(api)
    assert (list(traces), [each["id"] for each in scores]) == ([kept["traceId"]], ["kept"])
    assert api.post("/trace-scores:erase", ids=["rewritten"]) == {"missing": ["rewritten"]}


def test_a_copy_is_not_judged_again_and_goes_when_its_request_would_have(stack, api, judge):
    secret = new_secret()
    api.post("evaluators", **api.judge(judge, live={}))
    victim, other = span(), exchange("q", "judged")
    ok(send(api, victim, other))
    eventually(lambda: api.get("trace-scores")["scores"])
    request = batch_of(8)
    old_victim, *_, old_other = request.resource_spans[0].scope_spans[0].spans
    old_other.name = secret + LARGE
    batch = SpanBatch(project_ids=[api.project])
    batch.received_at.seconds = int(time.time()) - 30 * 86_400
    on_stream(stack, lambda stream: stream.append(batch, request.SerializeToString()))

    api.post("/traces:erase", ids=[victim["traceId"], old_victim.trace_id.hex()])

    ok(send(api, exchange("q", "next")))
    eventually(lambda: len(api.get("trace-scores")["scores"]) == 2)
    assert [text.split()[1] for text in judge.prompts] == ["judged", "next"]
    eventually(lambda: not files_holding(stack, secret))
    eventually(lambda: old_other.trace_id.hex() not in everything(api)[0])


def test_an_erasure_cut_short_at_any_step_is_finished(stack, api):
    """Each request is left as a crash would leave it, and one trace is in them all."""
    secret, victim = new_secret(), span()
    others = [exchange(f"q{step}", LARGE) for step in range(3)]
    for other in others:
        ok(send(api, span({"s": secret + LARGE + secret}, victim), other))
    key = TraceKey(api.project, victim["traceId"])
    traces, _ = everything(api)

    async def crash(stream):
        await stream.publish(Entity("part", "all"), secret.encode())
        requests = [
            each async for each in stream.requests(0) if key in traces_in(each.batch, each.data)
        ]

        async def stop(_request):
            raise InterruptedError

        stream.remove = stop
        for request in requests[1:]:
            with pytest.raises(InterruptedError):
                await stream.replace(request, *without({key}, request.batch, request.data))
        await stream.erase(requests[2].batch.parts[0])

    on_stream(stack, crash)
    with ThreadPoolExecutor() as pool:
        pool.submit(api.http.post, f"traces/{victim['traceId']}:erase")
        eventually(lambda: api.get("audit", type="TraceErased")["events"])
        stack.kill("trace")  # It is still waiting for the batch of the stray part.

    eventually(lambda: not files_holding(stack, secret))
    del traces[victim["traceId"]]
    assert everything(api)[0] == traces
    refill(stack)
    assert everything(api)[0] == traces


def test_two_replicas_erase_from_the_same_requests_at_once(stack, api):
    secrets = [new_secret() for _ in range(6)]
    victims, other = [exchange(each, "a") for each in secrets], exchange("q", LARGE)
    for _ in range(3):
        ok(send(api, *victims, span({"filler": LARGE}, other), other))
    kept = everything(api)[0][other["traceId"]]

    with replica(stack, "trace") as (_, channel), ThreadPoolExecutor(6) as pool:

        def erase_one(number):
            if number % 2:
                erase(api, victims[number])
            else:
                request = EraseTraceRequest(trace_id=victims[number]["traceId"])
                TraceServiceStub(channel).EraseTrace(request, metadata=[("x-api-key", api.key)])

        list(pool.map(erase_one, range(6)))

    eventually(lambda: not any(files_holding(stack, each) for each in secrets))

    async def copies(stream):
        return [each async for each in stream.requests(0) if api.project in each.batch.project_ids]

    assert len(on_stream(stack, copies)) == 3
    refill(stack)
    assert everything(api)[0] == {other["traceId"]: kept}


def test_a_search_goes_on_from_where_its_page_ended(api):
    secret = new_secret()
    last = exchange(secret, LARGE)
    ok(send(api, *(span() for _ in range(PAGE_MATCHES)), resource={"user": secret}))
    ok(send(api, last))
    first = api.post("/erasures:search", text=secret)
    assert len(first["traces"]) == PAGE_MATCHES
    rest = search(api, secret, cursor=first["nextCursor"])["traces"]
    assert [each["traceId"] for each in rest] == [last["traceId"]]
