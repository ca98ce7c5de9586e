from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support import ok, refused

FIRST = "input,expected_output\na,1\nb,2\nb,3\nc,4\n"
EDITED = "input,expected_output\na,1\nb,2\nb,33\nd,5\n"


def counts(response):
    result = ok(response)
    return tuple(
        result[n] for n in ("version", "imported", "added", "changed", "removed", "failed")
    )


def answers(api, dataset, **query):
    return [item["expectedOutput"] for item in api.items(dataset, **query)]


@pytest.fixture
def dataset(api):
    id_ = api.dataset()
    assert counts(api.upload(id_, FIRST)) == (1, 4, 4, 0, 0, 0)
    return id_


def test_10000_rows_make_one_version(api):
    dataset = api.dataset()
    content = "input\n" + "".join(f"{'x' * 200}{n}\n" for n in range(10_000))
    assert counts(api.upload(dataset, content)) == (1, 10_000, 10_000, 0, 0, 0)
    assert [item["input"][200:] for item in api.items(dataset)] == [str(n) for n in range(10_000)]


def test_rows_that_match_items_need_a_mode(api, dataset):
    message = refused(api.upload(dataset, EDITED), 409)
    assert all(word in message for word in ("for 3 rows", "upsert", "sync", "append"))
    assert counts(api.upload(dataset, "input\nnew\n")) == (2, 1, 1, 0, 0, 0)


@pytest.mark.parametrize(
    ("mode", "result", "after"),
    [
        ("upsert", (2, 4, 1, 1, 0, 0), ["1", "2", "33", "4", "5"]),
        ("sync", (2, 4, 1, 1, 1, 0), ["1", "2", "33", "5"]),
        ("append", (2, 4, 4, 0, 0, 0), ["1", "2", "3", "4", "1", "2", "33", "5"]),
    ],
)
def test_an_edited_file_updates_its_items(api, dataset, mode, result, after):
    assert counts(api.upload(dataset, EDITED, mode=mode)) == result
    assert answers(api, dataset) == after
    assert answers(api, dataset, version=1) == ["1", "2", "3", "4"]
    assert api.get(f"datasets/{dataset}")["itemCount"] == len(after)


def test_the_same_file_again_makes_no_version(api, dataset):
    assert counts(api.upload(dataset, FIRST, mode="sync")) == (1, 4, 0, 0, 0, 0)


def test_sync_archives_nothing_if_a_row_failed(api, dataset):
    assert counts(api.upload(dataset, "input,expected_output\na,9\nb,2,oops\n", mode="sync")) == (
        2,
        1,
        0,
        1,
        0,
        1,
    )


def test_sync_brings_an_archived_item_back_and_upsert_does_not(api, dataset):
    ok(api.upload(dataset, EDITED, mode="sync"))
    ok(api.upload(dataset, FIRST, mode="upsert"))
    assert answers(api, dataset, status="archived") == ["4"]
    ok(api.upload(dataset, FIRST, mode="sync"))
    assert answers(api, dataset) == ["1", "2", "3", "4"]


def test_rows_match_by_id_and_those_without_one_by_input(api):
    dataset = api.dataset()
    ok(api.upload(dataset, "id,input\n1,a\n,b\n"))
    assert counts(api.upload(dataset, "id,input\n1,edited\n,b\n", mode="upsert")) == (
        2,
        2,
        0,
        1,
        0,
        0,
    )
    (error,) = ok(api.upload(dataset, "id,input\n2,c\n1,again\n", mode="append"))["errors"]
    assert error == {"line": 3, "message": 'another item has the id "1"'}


def test_rows_match_by_the_column_named_as_key(api):
    dataset = api.dataset()
    ok(api.upload(dataset, "case,input\nx,a\ny,b\n"))
    result = api.upload(dataset, "case,input\ny,edited\n", mode="upsert", key="Case")
    assert counts(result) == (2, 1, 0, 1, 0, 0)
    assert [item["input"] for item in api.items(dataset)] == ["a", "edited"]


def test_a_dry_run_previews_ten_rows_and_changes_nothing(api, dataset):
    content = "q;a\n" + "".join(f"{n};x\n" for n in range(12))
    result = ok(api.upload(dataset, content, dryRun=True, mapping={"q": "input"}))
    assert (result["added"], result["version"], result["delimiter"]) == (12, 1, ";")
    assert [item["input"] for item in result["preview"]] == [str(n) for n in range(10)]
    assert api.get(f"datasets/{dataset}")["version"] == 1


def test_a_failed_import_leaves_no_dataset_behind(api):
    def import_(content, **form):
        return api.http.post("imports", files={"file": content}, data={"name": "d", **form})

    refused(import_(b"no,such,column\n1,2,3\n"), 400)
    refused(import_(b"input\nx\n", key="missing"), 400)
    assert ok(import_(b"input\nx\n", dryRun="true"))["added"] == 1
    assert api.get("datasets")["datasets"] == []
    ok(import_(b"input\nx\n"))
    assert [(d["name"], d["itemCount"]) for d in api.get("datasets")["datasets"]] == [("d", 1)]


def test_an_import_sent_again_with_its_key_makes_one_version(api):
    dataset, key = api.dataset(), {"idempotency-key": "k"}
    first = ok(api.upload(dataset, FIRST, headers=key, mode="append"))
    assert ok(api.upload(dataset, FIRST, headers=key, mode="append")) == first
    refused(api.upload(dataset, EDITED, headers=key, mode="append"), 409)
    assert len(api.items(dataset)) == 4


def test_a_row_whose_key_is_blank_matches_by_input_and_is_not_doubled(api):
    dataset, content = api.dataset(), "ticket,input,metadata\n1,a,{}\n,b,{}\n"
    for _ in range(2):
        assert ok(api.upload(dataset, content, mode="upsert", key="ticket"))["version"] == 1
    assert '"key" must be' in refused(
        api.upload(dataset, content, mode="upsert", key="metadata"), 400
    )


@pytest.mark.parametrize("share_sent", [0.5, 1])
def test_an_import_whose_connection_drops_is_retried_into_one_version(api, share_sent):
    dataset, key = api.dataset(), {"idempotency-key": "k"}
    content = "input\n" + "".join(f"q{n}\n" for n in range(20_000))
    request = api.http.build_request(
        "POST",
        f"datasets/{dataset}/imports",
        files={"file": ("items.csv", content)},
        data={"mode": "append"},
        headers=key,
    )
    body = request.read()
    with closing(HTTPConnection(request.url.host, request.url.port)) as dropped:
        dropped.request(
            "POST", request.url.path, body[: int(len(body) * share_sent)], dict(request.headers)
        )

    assert counts(api.upload(dataset, content, headers=key, mode="append")) == (
        1,
        20_000,
        20_000,
        0,
        0,
        0,
    )
    stored = api.get(f"datasets/{dataset}")
    assert (stored["version"], stored["itemCount"]) == (1, 20_000)


def test_a_refusal_is_told_though_the_file_is_still_on_its_way(api):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: api.upload("ds_none", b"input\nx\n"), range(150))
    assert {answer.status_code for answer in answers} == {404}
