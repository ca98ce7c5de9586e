import json

import pytest

from evaltrail.core.limits import MEGABYTE
from tests.support import numbered_items, ok, refused


def test_a_new_dataset_is_empty_at_version_0_and_its_name_is_taken(api):
    response = api.http.post("datasets", json={"name": "d", "description": "words"})
    assert response.status_code == 201
    created = response.json()
    assert (created["version"], created["itemCount"], created["description"]) == (0, 0, "words")
    assert api.get(f"datasets/{created['id']}") == created
    assert "already exists" in refused(api.http.post("datasets", json={"name": "d"}), 409)


@pytest.mark.parametrize(
    "name", ["team/golden", "评测 集1", "a%b&c=d?e#f+g", "'; DROP TABLE datasets; --"]
)
def test_any_name_finds_its_dataset(api, name):
    api.dataset()
    id_ = api.dataset(name=name)
    assert [each["id"] for each in api.get("datasets", name=name)["datasets"]] == [id_]


@pytest.mark.parametrize(
    "written",
    [
        '"007"',
        '"true"',
        '{"id":9007199254740993}',
        '{"zebra":1,"a":2,"mid":3}',
        '"a\\u0000b"',
        "1.10",
        "1e999",
        "0",
        "false",
        "null",
        '""',
        "{}",
    ],
)
def test_json_comes_back_as_it_went_in(api, written):
    dataset = api.dataset()
    body = f'{{"items":[{{"input":{written},"expectedOutput":{written}}}]}}'
    ok(api.http.post(f"datasets/{dataset}/items", content=body))
    text = api.http.get(f"datasets/{dataset}/items").text
    assert f'"input":{written},"expectedOutput":{written},' in text


def test_an_edit_changes_only_the_fields_given_and_old_versions_stay(api):
    first = {"id": "a", "input": "q", "expectedOutput": "old", "metadata": {"k": 1}, "tags": ["t"]}
    dataset = api.dataset([first, {"id": "b", "input": "r"}])
    edits = [{"id": "a", "expectedOutput": "new", "tags": []}]
    assert api.post(f"datasets/{dataset}/items", items=edits) == {"version": 2, "itemIds": ["a"]}

    now, other = api.items(dataset)
    assert now | first | {"expectedOutput": "new", "tags": []} == now
    assert "expectedOutput" not in other
    then = api.items(dataset, version=1)[0]
    assert then | first == then
    assert then["createdAt"] == now["createdAt"] != now["updatedAt"]
    assert api.items(dataset, version=0) == []


def test_writing_back_what_was_read_makes_no_version(api):
    dataset = api.dataset([{"input": {"é": [1, 2]}, "tags": ["t"]}])
    assert api.post(f"datasets/{dataset}/items", items=api.items(dataset))["version"] == 1


def test_a_version_is_found_by_time(api):
    dataset = api.dataset(numbered_items(1))
    api.post(f"datasets/{dataset}/items", items=[{"input": "later"}], message="why")
    second, first = api.all(f"datasets/{dataset}/versions", "versions", limit=1)

    assert (second["message"], second["actor"]["name"], second["itemCount"]) == ("why", "tester", 2)
    assert len(api.items(dataset, version=first["createdAt"])) == 1
    unescaped = f"datasets/{dataset}/items?version={second['createdAt'].replace('Z', '+00:00')}"
    assert api.get(unescaped)["version"] == 2
    assert "newest is 2" in refused(api.http.get(f"datasets/{dataset}/items?version=3"), 404)


@pytest.mark.parametrize(
    ("bad", "status", "message"),
    [
        ({"expectedOutput": "x"}, 400, 'items[1]: "input" is missing'),
        ({"input": "x", "metadata": [1]}, 400, 'items[1]: "metadata" must be a JSON object'),
        ({"input": "x", "expected_output": "y"}, 400, "unknown field `expected_output`"),
        ({"input": "x", "tags": ["a\0"]}, 400, "NUL"),
        ({"input": "x", "id": "good"}, 400, '"good" is given more than once'),
        ({"input": "x" * 8 * MEGABYTE}, 413, "items[1]: the item is over the limit of 8 MB"),
    ],
)
def test_a_batch_with_a_bad_item_is_refused_whole(api, bad, status, message):
    dataset = api.dataset()
    body = {"items": [{"id": "good", "input": "x"}, bad]}
    assert message in refused(api.http.post(f"datasets/{dataset}/items", json=body), status)
    assert api.get(f"datasets/{dataset}")["version"] == 0


def test_a_write_based_on_a_stale_version_is_refused(api):
    dataset = api.dataset(numbered_items(1))
    body = {"items": [{"input": "x"}], "ifVersion": 0}
    assert "at version 1" in refused(api.http.post(f"datasets/{dataset}/items", json=body), 409)
    assert api.post(f"datasets/{dataset}/items", **body | {"ifVersion": 1})["version"] == 2


def test_pages_of_one_give_every_item_once_and_in_order(api):
    dataset = api.dataset({"input": n} for n in range(94))
    assert api.items(dataset, limit=1) == api.items(dataset)
    assert [item["input"] for item in api.items(dataset)] == list(range(94))


def test_a_cursor_stays_on_its_version(api):
    dataset = api.dataset(numbered_items(3))
    cursor = api.get(f"datasets/{dataset}/items", limit=1)["nextCursor"]
    api.post(f"datasets/{dataset}/items", items=[{"id": "i2", "input": "edited"}, {"input": "new"}])
    assert [item["input"] for item in api.items(dataset, cursor=cursor)] == ["q1", "q2"]


def test_a_page_of_large_items_is_shortened_and_none_is_lost(api):
    dataset = api.dataset({"id": n, "input": "x" * 7 * MEGABYTE} for n in range(6))
    assert len(api.get(f"datasets/{dataset}/items")["items"]) == 4
    assert [item["id"] for item in api.items(dataset)] == list("012345")


def test_a_sample_depends_only_on_its_seed(api):
    dataset = api.dataset(numbered_items(200))

    def sample(seed, limit=100):
        query = {"sample.size": 20, "sample.seed": seed, "limit": limit}
        return [item["id"] for item in api.items(dataset, **query)]

    assert len(sample(1)) == 20
    assert sample(1) == sample(1, limit=7) != sample(2)


def ids(api, dataset, **query):
    return [item["id"] for item in api.items(dataset, **query)]


def test_archived_items_are_kept_apart_and_deleted_ones_stay_in_history(api):
    dataset = api.dataset(numbered_items(3))
    route = f"datasets/{dataset}/items"
    assert api.post(f"{route}:archive", ids=["i0"]) == {"version": 2}
    assert api.post(f"{route}:archive", ids=["i0"]) == {"version": 2}
    assert api.post(f"{route}:delete", ids=["i1"]) == {"version": 3}
    assert (ids(api, dataset), ids(api, dataset, status="archived")) == (["i2"], ["i0"])
    assert 'no item "i1"' in refused(
        api.http.post(f"{route}:unarchive", json={"ids": ["i0", "i1"]}), 404
    )
    assert api.post(f"{route}:unarchive", ids=["i0"]) == {"version": 4}
    assert (ids(api, dataset), ids(api, dataset, version=1)) == (["i0", "i2"], ["i0", "i1", "i2"])


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ({"tag": "x"}, "ab"),
        ({"tag": ["x", "y"]}, "b"),
        ({"metadata.lang": "de"}, "a"),
        ({"metadata.n": "7"}, "b"),
        ({"metadata.city": "Köln", "tag": "x"}, "b"),
        ({"metadata.lang": "d"}, ""),
        ({"q": "CAFÉ"}, "a"),
        ({"q": 'say "hi"'}, "b"),
        ({"q": "100%"}, "c"),
        ({"q": "注文"}, "c"),
        ({"q": "question"}, ""),
        ({"q": "u00e9"}, ""),
    ],
)
def test_filters_and_search_see_values_however_they_are_escaped(api, query, found):
    items = [
        {"id": "a", "input": {"question": "café\0"}, "metadata": {"lang": "de"}, "tags": ["x"]},
        {
            "id": "b",
            "input": 'Say "hi" 1000',
            "metadata": {"n": 7, "city": "Köln", "z": "de\0"},
            "tags": ["x", "y"],
        },
        {"id": "c", "input": "注文", "expectedOutput": ["100%"]},
    ]
    dataset = api.dataset()
    ok(api.http.post(f"datasets/{dataset}/items", content=json.dumps({"items": items})))
    assert ids(api, dataset, limit=1, **query) == list(found)


def test_a_search_pages_through_many_near_misses(api):
    dataset = api.dataset(
        {"id": n, "input": "needle!" if n % 1100 == 0 else "needle"} for n in range(3400)
    )
    assert ids(api, dataset, q="needle!", limit=2) == ["0", "1100", "2200", "3300"]
