import csv
import io
import json

import openpyxl

from tests.audit.support import newest
from tests.support import numbered_items, refused


def test_a_viewers_export_is_an_event_before_its_first_byte(api, new_api):
    viewer = new_api("viewer", api.project, name="reader")
    dataset, experiment = api.dataset(numbered_items(2)), api.experiment([{"input": 1}])
    for route, type_, summary in (
        (f"datasets/{dataset}", "DatasetExported", "Exported version 1 as csv"),
        (f"experiments/{experiment}", "ExperimentExported", "Exported 1 row at revision 1 as csv"),
        ("audit", "AuditExported", "Exported the audit trail as csv"),
    ):
        with viewer.http.stream("GET", f"{route}/export?format=csv") as unread:
            event = newest(api, type_, requestId=unread.headers["x-request-id"])
        assert (event["actor"]["name"], event["summary"]) == ("reader", summary)

    assert api.get(f"datasets/{dataset}")["version"] == 1
    api.post(f"experiments/{experiment}/rows", rows=[{"input": 2}])
    assert api.post(f"experiments/{experiment}:gate", noBase=True)["revision"] == 2


def test_each_download_is_an_event_and_a_refusal_is_none(api):
    route = f"datasets/{api.dataset([{'input': 'x' * 40_000}])}/export"
    assert "Excel" in refused(api.http.get(f"{route}?format=xlsx"), 413)
    for _ in "12":
        assert api.http.get(route, headers={"idempotency-key": "same"}).is_success
    assert len(api.get("audit", type="DatasetExported")["events"]) == 2
    assert "4,096 bytes" in refused(api.http.get(f"audit/export?actor={'a' * 5000}"), 400)


def test_the_trail_is_exported_with_its_filters_and_values(api, new_api):
    dataset = api.dataset(numbered_items(1))
    editor = new_api("editor", api.project, name="=ann")
    editor.post(f"datasets/{dataset}/items", items=[{"id": "i0", "expectedOutput": "=1+1"}])

    def exported(**query):
        return api.http.get("audit/export", params={"entityId": dataset, **query}).content

    lines = map(json.loads, exported().splitlines())
    listed = api.get("audit", entityId=dataset)["events"]
    assert [(e["id"], e["time"]) for e in lines] == [(e["id"], e["time"]) for e in listed]
    assert api.get(f"audit/{newest(api, 'AuditExported')['id']}")["details"]["filters"] == {
        "entityId": dataset,
        "limit": 0,
    }
    _, row = csv.DictReader(io.StringIO(exported(actor="=ann", values=True, format="csv").decode()))
    columns = ("actorName", "objectId", "field", "before", "after")
    assert [row[name] for name in columns] == ["'=ann", "i0", "expectedOutput", "Q0", "'=1+1"]
    sheet = openpyxl.load_workbook(io.BytesIO(exported(format="xlsx"))).active
    assert [cell.value for cell in sheet["A"]] == ["id", *(each["id"] for each in listed)]
