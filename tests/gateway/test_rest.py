import gzip
import http.client
import json
from urllib.parse import urlsplit

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openapi_spec_validator import validate

from evaltrail.core.limits import MEGABYTE
from evaltrail.gateway.rest.parameters import parameters_of
from evaltrail.gateway.rest.routes import declared_routes
from tests.strategies import json_values
from tests.support import numbered_items, refused


def test_health_and_a_valid_openapi_document_need_no_key(stack):
    with httpx.Client(base_url=stack.url, trust_env=False) as anyone:
        assert [anyone.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
        document = anyone.get("/api/v1/openapi.json").json()
    validate(document)
    operations = {
        (verb.upper(), path) for path, verbs in document["paths"].items() for verb in verbs
    }
    assert operations == {(route.verb, f"/{route.path}") for route in declared_routes()}
    assert "editor role" in document["paths"]["/datasets"]["post"]["description"]


def test_a_project_id_may_be_sent_to_any_route(api):
    route = f"datasets/{api.dataset()}/items"
    assert api.post(route, items=[{"input": 1}], projectId=api.project)["version"] == 1
    assert len(api.get(route, projectId=api.project)["items"]) == 1


def test_the_routes_answer_under_the_other_base_too(api):
    id_ = api.experiment()
    url = f"{api.url}/v1/api/instance/anything/langfuse/api/public/experiments/{id_}"
    assert api.http.get(url).json()["id"] == id_


@pytest.mark.parametrize(
    ("verb", "path", "body", "status", "message"),
    [
        ("GET", "nothing", b"", 404, "no route GET"),
        ("PUT", "datasets", b"", 405, "no route PUT"),
        ("GET", "datasets/ds_x", b"", 404, 'no dataset "ds_x"'),
        ("GET", "datasets/a%00", b"", 400, "NUL"),
        ("GET", "datasets?limit=many", b"", 400, "limit"),
        ("GET", "datasets?limit=-1", b"", 400, "limit"),
        ("GET", "datasets?cursor=zzz", b"", 400, "cursor"),
        ("GET", "datasets?nmae=x", b"", 400, 'no parameter "nmae"'),
        ("GET", "audit?since=yesterday", b"", 400, '"since" must be a time'),
        ("POST", "datasets", b"{", 400, "not valid JSON"),
        ("POST", "datasets", b"[]", 400, "Expected `object`"),
        ("POST", "datasets", b"", 400, '"name" is missing'),
        ("POST", "datasets", b'{"name":"\xff"}', 400, "UTF-8"),
        ("POST", "datasets", b'{"name":"d","metadata":"\xff"}', 400, "UTF-8"),
        ("POST", "datasets", b'{"metadata":' + b"[" * 100_000, 400, "nested deeper"),
        ("POST", "imports", b"input", 400, "multipart"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_a_message_that_names_the_cause(api, verb, path, body, status, message):
    assert message in refused(api.http.request(verb, path, content=body), status)


@pytest.mark.parametrize(("path", "limit"), [("datasets", 64), ("imports", 256)])
def test_a_body_past_the_limit_is_refused_before_it_is_sent(api, path, limit):
    connection = http.client.HTTPConnection(urlsplit(api.url).netloc)
    headers = {"x-api-key": api.key, "content-type": "multipart/form-data; boundary=b"}
    connection.request(
        "POST", f"/api/v1/{path}", headers=headers | {"content-length": (limit + 2) * MEGABYTE}
    )
    with connection.getresponse() as response:
        assert (response.status, f"{limit} MB" in response.read().decode()) == (413, True)
    connection.close()


def test_a_body_past_the_limit_once_decompressed_is_refused(api):
    body = gzip.compress(b" " * 65 * MEGABYTE, 1)
    assert "decompressed" in refused(
        api.http.post("datasets", content=body, headers={"content-encoding": "gzip"}), 413
    )


@pytest.mark.parametrize(("count", "limit"), [(250_001, "250,000"), (20_000_000, "2,000,000")])
def test_a_flood_of_tiny_rows_is_refused(api, count, limit):
    body = b'{"rows":[' + b"{}," * (count - 1) + b"{}]}"
    assert limit in refused(
        api.http.post(f"experiments/{api.experiment()}/rows", content=body), 413
    )


def test_a_request_id_reaches_the_reply_the_log_and_the_audit_trail(api, stack):
    response = api.http.post("datasets", json={"name": "d"}, headers={"x-request-id": api.key_id})
    assert response.headers["x-request-id"] == api.key_id
    assert api.get("audit", type="DatasetCreated")["events"][0]["requestId"] == api.key_id
    lines = (stack.directory.path / "logs/dataset.log").read_text().splitlines()
    (logged,) = [json.loads(line) for line in lines if f'"request_id":"{api.key_id}"' in line]
    assert (logged["method"], logged["code"]) == ("CreateDataset", "OK")


def test_metrics_count_rpcs_and_appends(api, stack):
    api.dataset()
    text = httpx.get(stack.state.metrics["dataset"], trust_env=False).text
    assert 'evaltrail_rpc_seconds_count{code="OK",method="CreateDataset"}' in text
    assert 'evaltrail_journal_appends_total{kind="datasets"}' in text


# Connections are left out, so that no generated text is ever taken for an address.
FUZZED = [
    r for r in declared_routes() if not r.path.startswith(("keys", "projects", "connections"))
]


def values_for(field):
    if field.message_type and field.message_type.full_name.startswith("evaltrail"):
        one = bodies_for(field.message_type)
        return (st.lists(one, max_size=2) if field.is_repeated else one) | json_values
    return st.text(max_size=8) | st.integers(-2, 3) | json_values


def bodies_for(message):
    return st.fixed_dictionaries({}, optional={f.json_name: values_for(f) for f in message.fields})


def test_no_request_gets_a_500(api):
    ids = {
        "dataset_id": api.dataset(numbered_items(3)),
        "experiment_id": api.experiment([{"id": "1"}]),
        "prompt_id": api.post("prompts", name="p", template="t")["id"],
        "evaluator_id": api.post("evaluators", type="contains")["id"],
    }

    @settings(max_examples=1000)
    @given(st.sampled_from([route for route in FUZZED if route.verb != "DELETE"]), st.data())
    def check(route, data):
        path = route.path.format(**{name: ids.get(name, "1") for name in route.path_fields})
        names = st.sampled_from(list(parameters_of(route.request)))
        given_text = st.text(max_size=8) | st.integers().map(str) | st.integers(0, 3).map(str)
        query = data.draw(st.dictionaries(names, given_text, max_size=2))
        if route.has_json_body:
            options = {"json": data.draw(bodies_for(route.body))}
        else:
            options = {
                "params": query,
                "files": {"file": b"input\nx\n"} if route.is_upload else None,
            }
        assert api.http.request(route.verb, f"./{path}", **options).status_code < 500

    check()
