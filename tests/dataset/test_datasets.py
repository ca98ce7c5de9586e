from tests.support import numbered_items, ok, refused


def test_a_patch_changes_only_the_fields_given(api):
    api.dataset(name="taken")
    route = f"datasets/{api.dataset(name='old', description='words', metadata={'k': 1})}"
    renamed = api.patch(route, name="new")
    assert (renamed["name"], renamed["description"], renamed["metadata"]) == (
        "new",
        "words",
        {"k": 1},
    )
    assert api.patch(route, description="")["description"] == ""
    refused(api.http.patch(route, json={"name": "taken", "inputSchema": {"type": "string"}}), 409)
    assert api.get(route) == renamed | {"description": ""}


def test_deleting_frees_the_name_and_can_be_undone(api):
    dataset = api.dataset(numbered_items(2), name="d")
    ok(api.http.delete(f"datasets/{dataset}"))
    refused(api.http.get(f"datasets/{dataset}/items"), 404)
    refused(api.http.delete(f"datasets/{dataset}"), 404)
    assert api.get("datasets")["datasets"] == []

    successor = api.dataset(name="d")
    assert "rename that one first" in refused(api.http.post(f"datasets/{dataset}:undelete"), 409)
    api.patch(f"datasets/{successor}", name="other")
    assert api.post(f"datasets/{dataset}:undelete")["itemCount"] == 2


def test_the_list_counts_experiments_and_shows_the_last(api):
    unused, used = api.dataset(), api.dataset()
    last = [api.experiment(datasetId=used) for _ in range(2)][-1]
    listed = [
        (d["id"], d["experimentCount"], d["lastRunAt"])
        for d in api.all("datasets", "datasets", limit=1)
    ]
    assert listed == [(used, 2, api.get(f"experiments/{last}")["createdAt"]), (unused, 0, None)]
