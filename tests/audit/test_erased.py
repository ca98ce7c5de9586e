"""What an erasure leaves of the values in the audit trail."""

from tests.audit.support import newest, told
from tests.support import numbered_items

PRIVATE = "ann@example.com"


def trail(api):
    return api.http.get("audit/export?values=true").text


def found(api, type_):
    return api.get(f"audit/{newest(api, type_)['id']}")


def test_an_erased_item_shows_as_erased_in_each_event_that_held_it(api):
    items = [{"id": f"{PRIVATE}{n}", "input": PRIVATE} for n in "12"]
    route = f"datasets/{api.dataset([*items, *numbered_items(2)])}"
    api.post(f"{route}/items:delete", ids=[f"{PRIVATE}1"])
    api.post(f"{route}:restore", version=1)
    assert PRIVATE in trail(api)
    api.post(f"{route}/items:erase", ids=[item["id"] for item in items])

    assert PRIVATE not in trail(api)
    changes = api.all(f"audit/{newest(api, 'ItemsWritten')['id']}", "changes", limit=1)
    assert [(each["id"], each["erased"]) for each in changes] == [
        *[("i0", False), ("i1", False)],
        *[("", True)] * 2,
    ]
    for type_ in ("ItemsDeleted", "VersionRestored"):
        event = found(api, type_)
        assert (event["erased"], [each["erased"] for each in event["changes"]]) == (True, [True])
    assert found(api, "ItemsErased")["details"]["count"] == 2


def test_an_erased_row_takes_its_old_values_and_its_feedback_along(api):
    route = f"experiments/{api.experiment([{'id': 'r', 'output': PRIVATE}])}"
    api.post(f"{route}/feedback", feedback=[{"id": "r", "comment": PRIVATE}])
    api.post(f"{route}/rows", rows=[{"id": "r", "output": "new"}, {"id": "kept", "output": "k"}])
    assert PRIVATE in trail(api)
    api.post(f"{route}/rows:erase", ids=["r"])

    assert PRIVATE not in trail(api)
    assert told(api, "RowsWritten") == {
        ("row", "", None): {},
        ("row", "kept", "added"): {"output": (..., "k")},
    }
    assert found(api, "FeedbackAdded")["erased"]


def test_erased_datasets_and_experiments_keep_their_events_and_lose_their_values(api, model):
    dataset = api.dataset([{"input": PRIVATE, "expectedOutput": 1}], description=PRIVATE)
    api.patch(f"datasets/{dataset}", inputSchema={"title": PRIVATE})
    run = api.run(dataset, model, prompt={"template": f"{PRIVATE} {{{{input}}}}"})["id"]
    api.post(f"experiments/{run}:gate", noBase=True)
    api.post(f"experiments/{run}:erase")
    api.post(f"datasets/{dataset}:erase")

    assert PRIVATE not in trail(api).lower()
    for type_ in (
        *("DatasetCreated", "SchemasChanged", "ItemsWritten"),
        *("RunCreated", "ResultsRecorded", "GateDecided"),
    ):
        assert found(api, type_)["erased"], type_
