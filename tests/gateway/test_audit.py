from tests.support import numbered_items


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
