"""Every RPC that writes leaves an event that says who sent which request, and no other does."""

from pprint import pformat

import grpc

from evaltrail.api.v1.options_pb2 import ROLE_SERVICE, ROLE_VIEWER
from evaltrail.core.rpc.keyring import SERVICE
from evaltrail.gateway.audit.types import known_type
from evaltrail.gateway.rest.routes import Route
from tests.support import ok
from tests.walks.rpcs import BY_NAME, METHODS, over_grpc
from tests.walks.samples import SAMPLES
from tests.walks.world import fresh

# An RPC counts as writing if it gives a file, or if a viewer may not call it. These do not, since:
LEAVES_NO_EVENT = {
    "ListKeys": "it only reads",
    "SearchText": "it only reads",
    "FindEvents": "it only reads",
    "FindText": "it only reads",
    "ReadJournal": "it only reads",
    "CountExperiments": "it only reads",
    "ListTasks": "it only reads",
    "PreflightRun": "it tells what a run would do",
    "TestConnection": "it calls a model, and keeps nothing",
    "ScoreRow": "it gives a score back, and storing that is an event",
    "ExchangePermits": "its table is made again from workers' reports within a second",
    "Export": "spans have a stream of their own, with an age limit",
    "AdoptSecretsKey": "the sample names the key in use; a new one takes a restart",
    "ResealSecrets": "without a new secrets key there is nothing to seal again",
}
FOR_A_SCHEDULE = ("StartScheduledRun", "EndSchedules")
NOT_SENT = {"Rebuild": "it changes tables and no event, and would take the whole stack's log"}


def is_writing(method):
    is_export = method.rpc.route and Route(method).is_download
    return (method.rpc.role > ROLE_VIEWER or is_export) and method.name not in LEAVES_NO_EVENT


def test_every_rpc_has_a_sample():
    assert sorted(SAMPLES) == sorted(method.name for method in METHODS)
    assert {*LEAVES_NO_EVENT, *NOT_SENT} <= BY_NAME.keys()


def test_every_writing_rpc_leaves_an_event_with_its_actor_and_request(world, new_api, root):
    everywhere, faults = new_api(project="*", name="walker"), {}
    for method in METHODS:
        if method.name in NOT_SENT:
            continue
        sample, request_id = SAMPLES[method.name](world), fresh()
        caller = everywhere if method.name == "CreateProject" else world.api
        key, actor = caller.key, caller.key_id
        if method.rpc.role == ROLE_SERVICE:
            key, actor = world.service_key, SERVICE.id
        channels = world.channels_of(method)
        channel = channels.get("dataset") or next(iter(channels.values()))
        code, replies = over_grpc(channel, method, sample, key, request_id)
        events = root.get("audit", requestId=request_id)["events"]
        # A schedule acts in its own name, whoever has set it off.
        actors = {e["actor"]["id"] for e in events if not e["actor"]["name"].startswith("schedule")}
        if code is not grpc.StatusCode.OK:
            faults[method.name] = f"its sample is refused: {replies}"
        elif bool(events) != bool(is_writing(method)):
            faults[method.name] = f"it left the events {[each['type'] for each in events]}"
        elif events and actors != (set() if method.name in FOR_A_SCHEDULE else {actor}):
            faults[method.name] = f"its actors are {actors}"
        for event in events:
            assert root.get(f"audit/{event['id']}")["event"] == event
            assert known_type(event["type"]) == event["type"]
            assert method.name == "CreateProject" or event["projectId"] == world.project
    ok(root.http.delete(f"keys/{everywhere.key_id}"))
    assert not faults, pformat(faults)
