"""The stream of events, for other services."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import grpc
import pytest

from evaltrail.api.v1.audit_pb2 import WatchAuditEventsRequest
from evaltrail.api.v1.audit_pb2_grpc import AuditServiceStub
from evaltrail.core.paging import cursor_of, read_cursor
from harness.stack import eventually
from tests.support import numbered_items, ok, refused, sql


@contextmanager
def watching(stack, key, **fields):
    """Yields the first cursor, and the messages that have an event."""
    with grpc.insecure_channel(stack.state.grpc["gateway"]) as channel:
        stream = AuditServiceStub(channel).WatchAuditEvents(
            WatchAuditEventsRequest(**fields), metadata=[("x-api-key", key)], timeout=120
        )
        yield next(stream).cursor, (each for each in stream if each.HasField("event"))


def ids_of(messages):
    return [message.event.id for message in messages]


def listed(api, **filters):
    return sorted(event["id"] for event in api.all("audit", "events", **filters))


def end_of(messages):
    with pytest.raises(grpc.RpcError) as raised:
        next(messages)
    return raised.value.code()


def test_racing_writes_come_once_each_and_any_cursor_leads_on(stack, api, new_api):
    datasets, experiment, other = [api.dataset() for _ in "123"], api.experiment(), new_api()

    def write(n):
        api.post(f"datasets/{datasets[n % 3]}/items", items=numbered_items(1 + n * 9))
        api.post(f"experiments/{experiment}/rows", rows=[{"input": n}])
        other.dataset()

    earlier = listed(api)
    with watching(stack, api.key, only_new=True) as (start, messages):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(write, range(16)))
        api.post("prompts", name="last", template="{{input}}")
        new = sorted({*listed(api)} - {*earlier})
        seen = list(islice(messages, len(new)))
    assert sorted(ids_of(seen)) == new
    for service in ("dataset", "experiment"):
        own = [id_ for id_ in ids_of(seen) if id_.startswith(service)]
        assert own == sorted(own)
    for done, cursor in enumerate([start, *(message.cursor for message in seen)]):
        rest = api.get("audit/feed", cursor=cursor)["entries"]
        assert sorted(each["event"]["id"] for each in rest) == sorted(ids_of(seen[done:]))


def test_a_stream_has_filters_and_ends_with_its_key(stack, api, new_api):
    viewer = new_api("viewer", api.project)
    with watching(stack, viewer.key, only_new=True, type="KeyCreated") as (_, messages):
        api.dataset()
        api.post("keys", name="deploy-robot", role="admin")
        event = next(messages).event
        assert (event.type, "deploy-robot" in event.summary) == ("KeyCreated", False)
        ok(api.http.delete(f"keys/{viewer.key_id}"))
        api.post("keys", name="later", role="admin")
        assert end_of(messages) == grpc.StatusCode.UNAUTHENTICATED


def test_a_cursor_from_another_log_is_refused(api):
    api.dataset()
    places = read_cursor(api.get("audit/feed", onlyNew=True)["cursor"], dict)
    sequence, entries, digest = places["dataset"]
    for place in ((sequence + 10**6, entries, digest), (sequence, entries, b"other")):
        response = api.http.get("audit/feed", params={"cursor": cursor_of({"dataset": place})})
        assert "restored" in refused(response, 409)
    refused(api.http.get("audit/feed?cursor=nonsense"), 400)


def test_a_stream_outlasts_a_lost_service_and_gives_way_to_a_shutdown(own_stack):
    stack, api = own_stack, own_stack.api
    experiment = api.experiment()
    for n in range(140):  # More than one read of a journal takes.
        api.post(f"experiments/{experiment}/rows", rows=[{"input": n}])
    with watching(stack, api.key) as (_, messages):
        seen = list(islice(messages, len(listed(api))))
        assert [each.event.time.ToDatetime() for each in seen] == sorted(
            each.event.time.ToDatetime() for each in seen
        )
        sql(stack, "DROP SCHEMA experiment CASCADE")
        stack.kill("experiment")
        api.experiment()
        seen.append(next(messages))
        gateway = stack.process("gateway")
        gateway.terminate()
        with pytest.raises(grpc.RpcError, match="the gateway is stopping"):
            next(messages)
    eventually(lambda: stack.state.processes["gateway"] != gateway.pid and stack.is_ready())
    api.dataset()
    with watching(stack, api.key, cursor=seen[-1].cursor) as (_, messages):
        seen.append(next(messages))
    assert sorted(ids_of(seen)) == listed(api)
