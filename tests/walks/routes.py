"""Every HTTP route of the gateway, and a valid request for each one that is not an RPC's."""

from dataclasses import dataclass, field
from unittest.mock import MagicMock

from starlette.routing import Mount

from evaltrail.gateway.rest.app import create_app
from evaltrail.gateway.web.rendering import STATIC_PATH
from evaltrail.gateway.web.signing_in import SigningIn
from tests.trace.support import exchange
from tests.walks.world import fresh

PUBLIC = {
    "GET /healthz",
    "GET /readyz",
    "GET /api/v1/openapi.json",
    "GET /v1/api/instance/{instance}/langfuse/api/public/openapi.json",
    f"* {STATIC_PATH}",
    # They only lead to other pages.
    "GET /",
    "GET /settings",
    "GET /genai/experiments/{id}",
    # They are how a browser comes by a session.
    "GET /sign-in",
    "POST /sign-in",
    "GET /sign-in/oidc",
    "GET /sign-in/oidc/callback",
}


def _lines(routes, prefix=""):
    for route in routes:
        path = prefix + route.path_format.removesuffix(
            "/{path}" if isinstance(route, Mount) else ""
        )
        if isinstance(route, Mount):
            yield from _lines(route.routes, path) if route.routes else [f"* {path}"]
        else:
            yield from (f"{verb} {path}" for verb in route.methods - {"HEAD"})


def served_routes():
    """The application is only asked for its routes, so it needs nothing to stand on."""
    nothing = MagicMock()
    signing_in = SigningIn(*[nothing] * 5)
    return set(_lines(create_app(nothing, nothing, nothing, signing_in, "").routes))


@dataclass
class Sample:
    # What fills the braces of the path.
    path: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)
    body: dict | None = None
    headers: dict = field(default_factory=dict)
    role: str = "viewer"
    status: int = 200


def _writing(body, **others):
    return Sample(body=body, role="editor", **others)


def _spans(**headers):
    spans = {"resourceSpans": [{"scopeSpans": [{"spans": [exchange("q", "a")]}]}]}
    return _writing(spans, headers={k.replace("_", "-"): v for k, v in headers.items()})


def _pages(w):
    project, row = {"project": w.project}, w.api.rows(w.run)[0]["id"]
    dataset, run = {"id_": w.dataset}, {"id_": w.run}
    lists = ("datasets", "experiments", "traces", "schedules", "audit")
    settings = ("connections", "prompts", "evaluators", "deleted")
    tabs = ("", "/versions", "/diff", "/experiments", "/schedules", "/settings")
    return {
        **{f"/{name}": Sample(query=project) for name in lists},
        **{f"/settings/{name}": Sample(query=project) for name in settings},
        **{f"/settings/{n}": Sample(query=project, role="admin") for n in ("keys", "projects")},
        **{f"/datasets/{{id_}}{tab}": Sample(dataset) for tab in tabs},
        **{
            f"/datasets/{{id_}}/{form}": Sample(dataset, role="editor")
            for form in ("add", "import", "run", "schedule")
        },
        "/datasets/import": Sample(query=project, role="editor"),
        "/schedules/{id_}/run": Sample({"id_": w.schedule}, role="editor"),
        "/datasets/{id_}/item": Sample(dataset, {"id": "i"}),
        "/datasets/{id_}/versions/{number}": Sample(dataset | {"number": 1}),
        "/experiments/{id_}": Sample(run),
        "/experiments/{id_}/row": Sample(run, {"id": row}),
        "/experiments/{id_}/trace": Sample(run, {"rowId": row}),
        "/compare": Sample(query={"id": [w.experiment, w.other_experiment]}),
        "/traces/{id_}": Sample({"id_": w.trace}, project),
        "/schedules/{id_}": Sample({"id_": w.schedule}),
        "/audit/{id_}": Sample({"id_": w.event}),
    }


def _langfuse(w):
    """Its clients name things, and the names are those of the key's project."""
    name = w.api.get(f"datasets/{w.dataset}")["name"]
    run = w.api.get(f"experiments/{w.experiment}")["name"]
    kept, gone = fresh(), fresh()
    w.api.post(f"datasets/{w.dataset}/items", items=[{"id": i, "input": 1} for i in (kept, gone)])
    score = {"name": "s", "value": 1, "traceId": fresh()}
    return {
        "GET projects": Sample(),
        "POST v2/datasets": _writing({"name": fresh()}),
        "GET v2/datasets": Sample(),
        "GET v2/datasets/{name}": Sample({"name": name}),
        "POST dataset-items": _writing({"datasetName": name, "input": 1}),
        "GET dataset-items": Sample(query={"datasetName": name}),
        "GET dataset-items/{id_}": Sample({"id_": kept}),
        "DELETE dataset-items/{id_}": _writing(None, path={"id_": gone}),
        "POST v2/prompts": _writing({"name": fresh(), "prompt": "{{input}}"}),
        "GET v2/prompts/{name}": Sample({"name": "p"}, {"version": 1}),
        "PATCH v2/prompts/{name}/versions/{version}": _writing(
            {"newLabels": ["l"]}, path={"name": "p", "version": 1}
        ),
        "POST otel/v1/traces": _spans(x_evaltrail_project=w.project),
        "POST dataset-run-items": _writing(
            {"runName": fresh(), "datasetItemId": kept, "traceId": fresh()}
        ),
        "POST scores": _writing(score),
        "POST ingestion": _writing(
            {"batch": [{"id": "e", "type": "score-create", "body": score}]}, status=207
        ),
        "GET v2/scores": Sample(),
        "GET v3/scores": Sample(),
        "GET experiments": Sample(query={"id": w.experiment}),
        "GET experiment-items": Sample(query={"experimentId": w.experiment}),
        "GET datasets/{name}/runs": Sample({"name": name}),
        "GET datasets/{name}/runs/{run}": Sample({"name": name, "run": run}),
        "GET traces/{id_}": Sample({"id_": w.trace}),
    }


def _braintrust(w):
    dataset, experiment = {"id_": w.dataset}, {"id_": w.other_experiment}
    new, link = {"name": fresh(), "project_id": w.project}, f"p/{w.project}/logs"
    return {
        "GET app/{org}/{path}": Sample({"org": "o", "path": link}, status=307),
        "POST api/apikey/login": Sample(),
        "GET version": Sample(),
        "POST logs3": _writing({"rows": [{"id": "b", "experiment_id": w.experiment, "input": 1}]}),
        "POST otel/v1/traces": _spans(x_bt_parent=f"experiment_id:{w.experiment}"),
        "POST v1/project": Sample(body={"name": w.project}),
        "GET v1/project/{id_}": Sample({"id_": w.project}),
        "POST v1/dataset": _writing(new),
        "GET v1/dataset/{id_}": Sample(dataset),
        "POST v1/dataset/{id_}/fetch": Sample(dataset),
        "GET v1/dataset/{id_}/summarize": Sample(dataset),
        "POST v1/experiment": _writing(new),
        "GET v1/experiment": Sample(query={"project_id": w.project}),
        "POST v1/experiment/{id_}/fetch": Sample(experiment),
        "GET v1/experiment/{id_}/summarize": Sample(experiment),
        "POST api/base_experiment/get_id": Sample(body={"id": w.other_experiment}),
    }


def samples_for(w):
    not_offered = Sample({"path": "nothing"}, status=404)
    return {
        "POST /v1/traces": _spans(x_evaltrail_project=w.project),
        "POST /sign-in/links": Sample(),
        "POST /sign-out": Sample(),
        **{f"GET {path}": each for path, each in _pages(w).items()},
        **{k.replace(" ", " /langfuse/api/public/"): v for k, v in _langfuse(w).items()},
        **{k.replace(" ", " /braintrust/"): v for k, v in _braintrust(w).items()},
        **{
            f"{verb} /{product}/{{path}}": not_offered
            for verb in ("GET", "POST", "PUT", "PATCH", "DELETE")
            for product in ("langfuse", "braintrust")
        },
    }


def send(http, line, sample, key):
    verb, path = line.split()
    headers = sample.headers | ({"authorization": f"Bearer {key}"} if key else {})
    url = path.format(**sample.path)
    return http.request(verb, url, params=sample.query, json=sample.body, headers=headers)
