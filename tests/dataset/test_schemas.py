import json
import select
import socket

import pytest

from tests.support import ok, refused

QUESTION = {"type": "object", "required": ["q"], "properties": {"q": {"items": {"type": "string"}}}}


def write(api, dataset, *items):
    return api.http.post(f"datasets/{dataset}/items", json={"items": items})


def test_an_item_that_breaks_a_schema_is_named_with_the_path(api):
    dataset = api.dataset(inputSchema=QUESTION, expectedOutputSchema={"enum": ["yes", "no"]})
    good = {"input": {"q": ["a"]}}
    message = refused(write(api, dataset, good, {"id": "bad", "input": {"q": ["a", 7]}}), 400)
    assert message == 'items[1] (id "bad"): input.q[1]: 7 is not of type "string"'
    assert "items[0]: expectedOutput" in refused(
        write(api, dataset, good | {"expectedOutput": "maybe"}), 400
    )
    assert ok(write(api, dataset, good))["version"] == 1


def test_an_import_reports_rows_that_break_a_schema_by_line(api):
    dataset = api.dataset(inputSchema={"maxLength": 2})
    assert "line 2: input" in refused(api.upload(dataset, "input\nlong\n"), 400)
    result = ok(api.upload(dataset, "input\nok\nlong\nno\n"))
    assert (result["imported"], [error["line"] for error in result["errors"]]) == (2, [3])


def test_a_schema_that_present_items_would_break_is_refused_naming_them(api):
    dataset = api.dataset(
        [{"id": "fine", "input": {"q": 1}}, {"id": "x", "input": {}}, {"id": "y", "input": 1}]
    )
    route = f"datasets/{dataset}"
    message = refused(api.http.patch(route, json={"inputSchema": QUESTION, "name": "new"}), 400)
    assert all(part in message for part in ("2 items", '"x" (input: "q" is a required', '"y"'))
    assert api.get(route)["name"] != "new"

    api.post(f"{route}/items:archive", ids=["x", "y"])
    assert api.patch(route, inputSchema=QUESTION)["inputSchema"] == QUESTION
    assert '"x"' in refused(api.http.post(f"{route}/items:unarchive", json={"ids": ["x"]}), 400)
    assert '"x"' in refused(api.http.post(f"{route}:restore", json={"version": 1}), 400)
    assert api.patch(route, inputSchema=None)["inputSchema"] is None
    assert api.post(f"{route}:restore", version=1) == {"version": 3}


@pytest.mark.parametrize(
    "schema", [{"type": "strin"}, {"pattern": "("}, 7, "text", {"$ref": "#/nowhere"}]
)
def test_what_is_not_a_schema_is_refused(api, schema):
    assert "inputSchema" in refused(
        api.http.post("datasets", json={"name": "d", "inputSchema": schema}), 400
    )


def test_a_schema_fetches_nothing(api, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        for schema in (
            {"$ref": url},
            {"$schema": url},
            {"$ref": (tmp_path / "schema.json").as_uri()},
        ):
            refused(api.http.post("datasets", json={"name": "d", "inputSchema": schema}), 400)
        assert select.select([listener], [], [], 0)[0] == []


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=a)(a|aa)+\\1$"])
def test_a_pattern_cannot_hang_the_service(api, pattern):
    dataset = api.dataset(inputSchema={"pattern": pattern})
    refused(write(api, dataset, {"input": "a" * 5000 + "!"}), 400)
    assert ok(write(api, dataset, {"input": "aaaa"}))["version"] == 1


def test_a_schema_that_takes_exponential_time_is_stopped(api):
    twice = {"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#", "minItems": 0}}]}
    dataset = api.dataset(inputSchema=twice)
    response = write(api, dataset, {"input": json.loads("[" * 90 + "]" * 90)})
    assert response.is_success or "simplify" in refused(response, 400)
    assert ok(write(api, dataset, {"input": [[]]}))["itemIds"]
