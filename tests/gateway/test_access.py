import re

import httpx
import pytest

from evaltrail.api.v1.options_pb2 import ROLE_ADMIN, ROLE_VIEWER
from evaltrail.gateway.rest.routes import declared_routes
from tests.scheduler.support import save
from tests.support import Api, numbered_items, ok, refused

ROUTES = declared_routes()


def send(api, route, ids=None):
    path = re.sub(r"\{(\w+)\}", lambda found: (ids or {}).get(found[1], "1"), route.path)
    files = {"file": b"input\nx\n"} if route.is_upload else None
    return api.http.request(route.verb, f"./{path}", files=files)


@pytest.mark.parametrize("key", ["", "wrong"])
def test_every_route_needs_a_key(stack, key):
    with Api(stack.url, key) as stranger:
        assert {send(stranger, route).status_code for route in ROUTES} == {401}


def test_viewers_change_nothing_and_editors_manage_nothing(new_api):
    viewer, editor = new_api("viewer"), new_api("editor")
    for route in ROUTES:
        only_reads = route.verb == "GET" or route.path == "schedules:preview"
        if not only_reads:
            assert send(viewer, route).status_code == 403, route.path
        is_managing = (
            route.path.startswith("keys")
            or "eras" in route.path
            or (route.verb != "GET" and route.path.startswith(("projects", "connections")))
        )
        assert (route.method.rpc.role == ROLE_ADMIN) == is_managing, route.path
        assert (send(editor, route).status_code == 403) == is_managing, route.path
        assert route.method.rpc.role != ROLE_VIEWER or only_reads


def test_another_projects_objects_are_not_found_by_any_route(api, new_api, model):
    dataset = api.dataset(numbered_items(1))
    run = api.ended(api.start(dataset, model))
    ids = {
        "dataset_id": dataset,
        "experiment_id": run["id"],
        "run_id": run["id"],
        "connection_id": run["connectionId"],
        "prompt_id": api.post("prompts", name="p", template="{{input}}")["id"],
        "evaluator_id": api.post("evaluators", type="exact_match")["id"],
        "schedule_id": save(api, model)["id"],
        "trace_id": api.rows(run["id"])[0]["traceId"],
        "key_id": api.key_id,
        "project_id": api.project,
    }
    outsider = new_api()
    for route in ROUTES:
        if route.path_fields:
            assert send(outsider, route, ids).status_code == 404, route.path
    for plural in (
        "datasets",
        "experiments",
        "runs",
        "connections",
        "prompts",
        "evaluators",
        "schedules",
    ):
        assert outsider.get(plural, projectId="*")[plural] == []
        refused(outsider.http.get(plural, params={"projectId": api.project}), 404)
    assert outsider.get("experiments", datasetId=dataset)["experiments"] == []
    assert {event["projectId"] for event in outsider.get("audit")["events"]} == {outsider.project}
    own = outsider.experiment()
    refused(outsider.http.get(f"experiments/{own}/summary?compareTo={run['id']}"), 404)
    for borrowed in (
        {"connectionId": run["connectionId"]},
        {"evaluatorIds": [ids["evaluator_id"]]},
        {"evaluators": [outsider.judge(model, connectionId=run["connectionId"])]},
        {"prompt": {"name": "p"}},
        {"baseExperimentId": run["id"]},
    ):
        request = outsider.run_request(outsider.dataset(numbered_items(1)), model, **borrowed)
        refused(outsider.http.post("runs", json=request), 404)
        refused(outsider.http.post("schedules", json={"run": request, "every": {"days": 1}}), 404)


def test_a_projects_admin_cannot_reach_beyond_it(api, new_api):
    other = new_api()
    refused(api.http.post("keys", json={"name": "k", "role": "admin", "projectId": "*"}), 403)
    refused(
        api.http.post("keys", json={"name": "k", "role": "admin", "projectId": other.project}), 404
    )
    refused(api.http.post("keys", json={"name": "k", "role": "service"}), 400)
    refused(api.http.post("projects", json={"name": "mine"}), 403)
    assert [key["id"] for key in api.get("keys")["keys"]] == [api.key_id]
    assert [project["id"] for project in api.get("projects")["projects"]] == [api.project]


def test_a_key_is_shown_once_is_stored_nowhere_and_stops_when_revoked(api, stack):
    body, headers = {"name": "ci", "role": "viewer"}, {"idempotency-key": "k"}
    key, again = (ok(api.http.post("keys", json=body, headers=headers)) for _ in "12")
    assert key == again
    assert key["key"] not in api.http.get("keys").text
    stored = (path for path in (stack.directory.path / "nats").rglob("*") if path.is_file())
    assert not any(key["key"].encode() in path.read_bytes() for path in stored)

    def status():
        bearer = {"authorization": f"Bearer {key['key']}"}
        return httpx.get(
            f"{stack.url}/api/v1/datasets", headers=bearer, trust_env=False
        ).status_code

    assert status() == 200
    ok(api.http.delete(f"keys/{key['id']}"))
    assert status() == 401


def test_the_last_admin_key_cannot_be_revoked(root):
    (first,) = root.get("keys", name="admin")["keys"]
    assert "last admin key" in refused(root.http.delete(f"keys/{first['id']}"), 409)


def test_a_project_is_renamed_unless_the_name_is_taken(api):
    assert api.patch(f"projects/{api.project}", name=api.key_id)["name"] == api.key_id
    assert api.get("projects")["projects"][0]["name"] == api.key_id
    refused(api.http.patch(f"projects/{api.project}", json={"name": "default"}), 409)
