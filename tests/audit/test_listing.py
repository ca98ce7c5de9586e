import pytest

from tests.audit.support import newest
from tests.scheduler.support import save
from tests.support import numbered_items, ok, refused


def test_changes_of_all_services_are_listed_newest_first_with_their_actors(api, new_api):
    dataset = api.dataset(numbered_items(2), name="cases")
    new_api("editor", api.project, name="ci").experiment([{"input": 1}], name="try")
    events = api.all("audit", "events", limit=2)

    assert [(event["type"], event["actor"]["name"]) for event in events] == [
        ("RowsWritten", "ci"),
        ("ExperimentCreated", "ci"),
        ("KeyCreated", "admin"),
        ("ItemsWritten", "tester"),
        ("DatasetCreated", "tester"),
        ("KeyCreated", "admin"),
        ("ProjectCreated", "admin"),
    ]
    assert (events[4]["entityType"], events[4]["summary"]) == ("dataset", 'Created dataset "cases"')
    assert api.get("audit", entityId=dataset)["events"] == events[3:5]
    assert api.get("audit", actor="ci")["events"] == events[:2]
    assert (
        api.get("audit", since=events[3]["time"], until=events[1]["time"])["events"] == events[2:4]
    )


def test_a_request_id_finds_all_that_the_request_did(api):
    dataset = api.dataset()
    body = {"name": "new", "inputSchema": {"type": "string"}}
    ok(api.http.patch(f"datasets/{dataset}", json=body, headers={"x-request-id": "deploy 7"}))
    found = api.get("audit", requestId="deploy 7")["events"]
    assert [event["type"] for event in found] == ["DatasetUpdated", "SchemasChanged"]


def test_a_schedule_that_ends_with_its_dataset_names_the_request(api, model):
    dataset = save(api, model, items=1)["run"]["datasetId"]
    request_id = api.http.delete(f"datasets/{dataset}").headers["x-request-id"]
    found = api.get("audit", requestId=request_id)["events"]
    assert [event["type"] for event in found] == ["ScheduleEnded", "DatasetDeleted"]


def test_only_admins_learn_the_names_and_roles_of_keys(api, new_api):
    viewer = new_api("viewer", api.project)
    api.post("keys", name="deploy-robot", role="admin")
    event = newest(viewer, "KeyCreated")
    assert "deploy-robot" in newest(api, "KeyCreated")["summary"]
    assert "admin role" in refused(viewer.http.get(f"audit/{event['id']}"), 403)
    for path in ("audit", "audit/export", "audit/export?values=true"):
        text = viewer.http.get(path).text
        assert event["id"] in text
        assert "deploy-robot" not in text


@pytest.mark.parametrize(
    "id_",
    [
        *("nothing", "dataset-000000000000-000", "dataset-999999999999-000"),
        *("gateway-000000000001-001", "nowhere-000000000001-000"),
    ],
)
def test_an_unknown_event_is_not_found(root, id_):
    assert id_ in refused(root.http.get(f"audit/{id_}"), 404)


@pytest.mark.parametrize("route", ["audit", "audit/feed", "audit/export"])
def test_a_type_may_be_in_any_case_and_a_mistyped_one_is_refused(api, route):
    dataset = api.dataset()
    assert dataset in api.http.get(route, params={"type": "datasetcreated"}).text
    answer = api.http.get(route, params={"type": "DatasetCreate"})
    assert "the nearest are DatasetCreated" in refused(answer, 400)
    refused(api.http.get(route, params={"type": "Review"}), 400)
