"""Schemathesis, against every route of the OpenAPI document. FUZZ_EXAMPLES=300 is a long run."""

import os
import re
import uuid

import pytest
import requests
import schemathesis
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from evaltrail.gateway.rest.routes import declared_routes
from harness.stack import Stack
from tests.support import Api, FakeModel, numbered_items, ok
from tests.trace.support import exchange, send

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 10))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
ADDRESS_FIELD = re.compile(r"(ur[li]|address|host|endpoint|issuer)s?$", re.IGNORECASE)


def place(route):
    """What destroys comes last, and parts go before their whole."""
    destroys = route.verb == "DELETE" or route.path.endswith((":erase", ":delete"))
    return (True, -len(route.path)) if destroys else (False, 0)


ROUTES = sorted(declared_routes(), key=place)


class World:
    """One of everything, so that requests get past 404 and past their first check."""

    def __init__(self, api, model):
        self.api, self.model, self.url = api, model, model.url
        self.renew()

    def renew(self):
        api, model = self.api, self.model
        dataset, connection = api.dataset(numbered_items(3)), api.connection(model)
        ok(api.http.put(f"datasets/{dataset}/labels/live", json={"version": 1}))
        run = {"datasetId": dataset, "connectionId": connection, "model": "fake"}
        run["evaluators"] = [{"type": "exact_match"}]
        rows = [{"id": f"i{n}", "input": n, "output": n, "scores": {"s": n % 2}} for n in range(3)]
        span, schedule = exchange("q", "a"), {"run": run, "every": {"days": 1}}
        ok(send(api, span))
        self.ids = {
            "dataset": dataset,
            "connection": connection,
            "project": "default",
            "experiment": api.experiment(rows),
            "base": api.experiment(rows),
            "run": api.ended(api.post("runs", **run)["id"])["id"],
            "prompt": api.post("prompts", name=uuid.uuid4().hex, template="{{input}}")["id"],
            "evaluator": api.post("evaluators", name=uuid.uuid4().hex, type="contains")["id"],
            "schedule": api.post("schedules", name=uuid.uuid4().hex, **schedule)["id"],
            "key": api.post("keys", name="spare", role="viewer")["id"],
            "trace": span["traceId"],
            "span": span["spanId"],
            "item": "i0",
            "row": "i0",
        }
        # Generated fields are laid over these, each where its route has such a field.
        self.valid = (
            run | schedule | {"text": "a phrase", "itemId": "i0", "by": "tag", "labels": ["live"]}
        )
        self.valid |= {"items": numbered_items(2), "rows": rows, "ids": ["i1"], "version": 1}
        self.valid |= {"feedback": [{"id": "i0", "scores": {"s": 1}}], "label": "live"}
        self.valid |= {"template": "{{input}}", "type": "contains", "role": "viewer", "score": "s"}
        self.valid |= {"traceId": span["traceId"], "file": b"input\nx\n", "mode": "upsert"}
        self.valid["experimentIds"] = f"{self.ids['experiment']},{self.ids['base']}"

    def id_for(self, name):
        kind = re.fullmatch(r"(.*?)(_id|Id)", name)
        kinds = (each for each in self.ids if kind and kind[1].lower().endswith(each))
        return self.ids.get("base" if name.startswith("baseExp") else next(kinds, None))

    def settled(self, value, name=""):
        """With real ids, and with no address but the fake's, since the server would call it."""
        if isinstance(value, dict):
            return {key: self.settled(each, str(key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.settled(each, name) for each in value]
        if isinstance(value, str | bytes) and (ADDRESS_FIELD.search(name) or "//" in str(value)):
            return self.url
        return (isinstance(value, str) and self.id_for(name)) or value

    def mostly_valid(self, generated, descriptor, data):
        names = {field.json_name for field in descriptor.fields} | {"file"} & set(generated)
        valid = self.valid | {"name": uuid.uuid4().hex}
        if "type" in names:
            names -= {"connectionId", "model"}
        few = data.draw(st.permutations(sorted(generated)))[: data.draw(st.integers(0, 2))]
        return {k: v for k, v in valid.items() if k in names} | {k: generated[k] for k in few}

    def prepare(self, case, route, data):
        if not data.draw(st.booleans()):
            if route.has_json_body and not isinstance(case.body, dict):
                case.body, case.media_type = {}, "application/json"
            if isinstance(case.body, dict):
                case.body = self.mostly_valid(case.body, route.body, data)
            else:
                case.query = self.mostly_valid(case.query or {}, route.request, data)
                case.query = {k: v for k, v in case.query.items() if k not in route.path_fields}
            own = {name: self.valid[name] for name in route.path_fields if name in self.valid}
            case.path_parameters = {**case.path_parameters, **own}
        if isinstance(case.body, bytes):
            case.body = b"\xff" + case.body  # Never JSON, whose addresses would go unseen.
        if isinstance(case.body, dict) and "base_url" in route.body.fields_by_name:
            case.body["baseUrl"] = self.url  # Without one, a provider's own is the default.
        case.body, case.query = self.settled(case.body), self.settled(case.query)
        case.path_parameters = self.settled(case.path_parameters)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with (
        FakeModel() as model,
        Stack(tmp_path_factory.mktemp("contract")) as stack,
        Api(stack.url, stack.admin_key) as api,
    ):
        yield World(api, model)


@pytest.fixture(scope="module")
def document(world):
    return schemathesis.openapi.from_dict(world.api.get("openapi.json"))


@pytest.mark.timeout(180 + 30 * EXAMPLES)
def test_no_request_gets_a_500_and_every_answer_fits_the_document(world, document):
    failures, succeeded = [], set()
    with requests.Session() as session:
        session.trust_env = False
        for route in ROUTES:
            try:
                if fuzz(world, session, route, document[f"/{route.path}"][route.verb]):
                    succeeded.add(route.method.name)
            except BaseExceptionGroup as found:
                failures += [f"{route.method.name}: {found.message} {found.exceptions}"]
            if route.path.endswith("}:erase"):
                world.renew()
    assert not failures, "\n\n".join(failures)
    never = {route.method.name for route in ROUTES} - succeeded
    assert len(never) < len(ROUTES) / 5, f"too few requests get past the first checks: {never}"


def fuzz(world, session, route, operation):
    """Whether any request succeeded."""
    statuses = []
    cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @seed(f"{route.method.name} {EXAMPLES}")
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(cases, st.data())
    def check(case, data):
        world.prepare(case, route, data)
        request = case.as_transport_kwargs(base_url=f"{world.api.url}/api/v1")
        request["headers"] = {**request["headers"], "X-API-KEY": world.api.key}
        with session.request(**request, stream=True, timeout=60, allow_redirects=False) as response:
            statuses.append(response.ok)
            if not (response.ok and route.is_event_stream):  # It may never end.
                case.validate_response(response, checks=CHECKS)

    check()
    return any(statuses)
