"""With no key, too low a role or another project's key, nothing is shown and nothing changes."""

from pprint import pformat

import httpx
import pytest
from grpc import StatusCode

from evaltrail.api.v1.options_pb2 import ROLE_ADMIN, ROLE_EDITOR, ROLE_SERVICE, ROLE_VIEWER
from evaltrail.gateway.rest.app import BASE, OODLE_BASE
from evaltrail.gateway.rest.responses import HTTP_STATUSES
from tests.walks import routes
from tests.walks.rpcs import METHODS, over_grpc, over_rest
from tests.walks.samples import SAMPLES
from tests.walks.world import PRIVATE

BASES = (BASE, OODLE_BASE)
ROLES = {"viewer": ROLE_VIEWER, "editor": ROLE_EDITOR, "admin": ROLE_ADMIN}
# Another project's admin is told that there is no such thing, except here.
FOR_AN_OUTSIDER = {
    "CreateProject": StatusCode.PERMISSION_DENIED,
    # They name nothing of the project.
    "ListProjects": StatusCode.OK,
    "PreviewSchedule": StatusCode.OK,
    # It looks among the caller's own experiments, and finds none.
    "EraseItemRows": StatusCode.OK,
    # OTLP's answer to spans that are rejected.
    "Export": StatusCode.OK,
}
# With a name that they do not find, these look in the caller's own project.
IN_THEIR_OWN = (
    *("GET /langfuse/api/public/experiments", "GET /langfuse/api/public/experiment-items"),
    *("GET /braintrust/app/{org}/{path}", "POST /braintrust/v1/project"),
)


@pytest.fixture
def keys(api, new_api):
    lower = {role: new_api(role, api.project).key for role in ("viewer", "editor")}
    return lower | {"admin": api.key, "outsider": new_api().key}


@pytest.fixture
def http(stack):
    with httpx.Client(base_url=stack.url, timeout=60, trust_env=False) as client:
        yield client


def state_of(api):
    """Spans are the one thing that changes without an event."""
    return api.all("audit", "events"), api.all("traces", "traces")


def strangers(method, keys):
    """Each caller's name and key, and the code that they must get."""
    yield "no key", "", StatusCode.UNAUTHENTICATED
    yield "an unknown key", "et_unknown", StatusCode.UNAUTHENTICATED
    for name, role in ROLES.items():
        if role < method.rpc.role:
            yield name, keys[name], StatusCode.PERMISSION_DENIED
    if method.rpc.role < ROLE_SERVICE:
        yield "outsider", keys["outsider"], FOR_AN_OUTSIDER.get(method.name, StatusCode.NOT_FOUND)


def test_every_rpc_refuses_strangers_over_grpc_and_rest(world, keys, http):
    declared = {method.descriptor.containing_service.full_name for method in METHODS}
    assert {name for name in world.services if not name.startswith("grpc.")} == declared
    samples = {method.name: SAMPLES[method.name](world) for method in METHODS}
    before, faults = state_of(world.api), []

    for method in METHODS:
        sample = samples[method.name]
        for who, key, code in strangers(method, keys):
            for host, channel in world.channels_of(method).items():
                got, said = over_grpc(channel, method, sample, key)
                if got is not code or PRIVATE in str(said):
                    faults.append((method.name, host, who, got, said))
            for base in BASES if method.rpc.route else ():
                response = over_rest(http, base.format(instance="i"), method, sample, key)
                if response.status_code != HTTP_STATUSES.get(code, 200) or PRIVATE in response.text:
                    faults.append((method.name, base, who, response.status_code, response.text))
        if isinstance(sample, dict) and "projectId" in sample and method.rpc.role == ROLE_VIEWER:
            for project in ("", "*"):  # What the outsider may ask for must not hold ours either.
                (channel,) = world.channels_of(method).values()
                _, said = over_grpc(
                    channel, method, sample | {"projectId": project}, keys["outsider"]
                )
                if PRIVATE in str(said) or world.project in str(said):
                    faults.append((method.name, project, said))

    assert not faults, pformat(faults)
    assert state_of(world.api) == before


def test_every_other_route_refuses_strangers(world, keys, http):
    samples = routes.samples_for(world)
    rest = {m.rpc.route.replace(" ", f" {b}/") for m in METHODS if m.rpc.route for b in BASES}
    assert routes.served_routes() == {*samples, *rest, *routes.PUBLIC}
    ours = (world.project, world.dataset, world.experiment, world.other_experiment, world.run)
    ours += (world.trace, world.schedule, world.event)
    before, faults = state_of(world.api), []

    for line, sample in samples.items():
        lower = [name for name, role in ROLES.items() if role < ROLES[sample.role]]
        for who in ("no key", *lower, "outsider"):
            response = routes.send(http, line, sample, keys.get(who))
            status, location = response.status_code, response.headers.get("location", "")
            if who == "no key":
                is_right = status == 401 or location.startswith("/sign-in")
            elif who != "outsider":
                is_right = status == 403
            elif any(id_ in str(sample) for id_ in ours) and line not in IN_THEIR_OWN:
                is_right = status in (400, 404)
            else:
                learnt = [id_ for id_ in ours if id_ in response.text and id_ not in str(sample)]
                is_right = status < 500 and not learnt and world.project not in location
            if not is_right or PRIVATE in response.text:
                faults.append((line, who, status, response.text[:300]))
    assert not faults, pformat(faults)
    assert state_of(world.api) == before

    # So they were refused for who sent them, and not for what they sent.
    answers = {
        line: routes.send(http, line, each, keys[each.role]) for line, each in samples.items()
    }
    wrong = {
        k: each.text[:300] for k, each in answers.items() if each.status_code != samples[k].status
    }
    assert not wrong, pformat(wrong)
