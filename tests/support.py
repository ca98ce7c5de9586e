"""Clients and fakes that the tests share."""

import asyncio
import inspect
import json
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import asyncpg
import grpc
import httpx
from aiohttp import web
from grpc_health.v1 import health_pb2, health_pb2_grpc

from evaltrail.cli.local.ports import free_ports
from harness.provider import completion, provider
from harness.stack import EVALTRAIL, eventually

ROOT = Path(__file__).parents[1]


class Api:
    """`http` gives responses as they are. The other methods insist on success."""

    def __init__(self, url, key, verify=True):
        self.url, self.key = url, key
        self.http = httpx.Client(
            base_url=f"{url}/api/v1/",
            headers={"x-api-key": key},
            timeout=60,
            trust_env=False,
            verify=verify,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()

    def get(self, path, **query):
        return ok(self.http.get(path, params=query or None))

    def post(self, path, **body):
        return ok(self.http.post(path, json=body))

    def patch(self, path, **body):
        return ok(self.http.patch(path, json=body))

    def all(self, path, plural, **query):
        found, query = [], {"limit": 10_000, **query}
        while True:
            page = self.get(path, **query)
            found += page[plural]
            if page["nextCursor"] is None:
                return found
            query["cursor"] = page["nextCursor"]

    def dataset(self, items=(), **fields):
        id_ = self.post("datasets", **{"name": uuid.uuid4().hex, **fields})["id"]
        if items:
            self.post(f"datasets/{id_}/items", items=list(items))
        return id_

    def items(self, dataset, **query):
        return self.all(f"datasets/{dataset}/items", "items", **query)

    def upload(self, dataset, content, name="items.csv", headers=None, **options):
        form = {k: v if isinstance(v, str) else json.dumps(v) for k, v in options.items()}
        route = f"datasets/{dataset}/imports"
        return self.http.post(route, files={"file": (name, content)}, data=form, headers=headers)

    def experiment(self, rows=(), **fields):
        id_ = self.post("experiments", **{"name": uuid.uuid4().hex, **fields})["id"]
        if rows:
            self.post(f"experiments/{id_}/rows", rows=list(rows))
        return id_

    def rows(self, experiment, **query):
        return self.all(f"experiments/{experiment}/rows", "rows", **query)

    def summary(self, experiment, **query):
        return self.get(f"experiments/{experiment}/summary", **query)

    def connection(self, model, **fields):
        defaults = {"name": uuid.uuid4().hex, "baseUrl": model.url}
        return self.post("connections", **defaults | fields)["id"]

    def judge(self, model, connection=None, **fields):
        """An unsaved one, whose request begins with "Judge" and the output."""
        id_ = self.connection(model, **connection or {})
        defaults = {"name": "judge", "type": "llm_judge", "model": "fake", "connectionId": id_}
        if "type" not in fields:
            defaults["prompt"] = "Judge {{output}}"
        return defaults | fields

    def run_request(self, dataset, model, connection=None, **fields):
        if "connectionId" not in fields:
            fields["connectionId"] = self.connection(model, **connection or {})
        defaults = {"model": "fake", "evaluators": [{"type": "exact_match"}]}
        return {"datasetId": dataset, **defaults, **fields}

    def start(self, dataset, model, **fields):
        return self.post("runs", **self.run_request(dataset, model, **fields))["id"]

    def run(self, dataset, model, **fields):
        return self.ended(self.start(dataset, model, **fields))

    def score(self, experiment, name, **query):
        (found,) = [s for s in self.summary(experiment, **query)["scores"] if s["name"] == name]
        return found

    def ended(self, run, seconds=60):
        def probe():
            response = self.http.get(f"runs/{run}")
            return response.is_success and response.json()["endedAt"] and response.json()

        return eventually(probe, seconds)


def ok(response):
    assert response.is_success, response.text
    return response.json()


def refused(response, status):
    """The error's message."""
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


class FakeModel:
    """Answers in capitals, unless `answer` is replaced. It may return text, JSON or a response."""

    def __init__(self):
        self.requests, self.headers, self.paths = [], [], []
        self.answer = lambda text: str(text).upper()

    def __enter__(self):
        self._serving = provider(self._handle)
        self.url = self._serving.__enter__()
        return self

    def __exit__(self, *exception):
        return self._serving.__exit__(*exception)

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    async def _handle(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.paths.append(request.path_qs)
        answer = self.answer(body["messages"][-1]["content"] if "messages" in body else body)
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, dict):
            return web.json_response(answer)
        return completion(answer) if isinstance(answer, str) else answer


def failure(status, text="no", **headers):
    return web.Response(status=status, text=text, headers=headers)


def numbered_items(count):
    """Items that FakeModel gets right."""
    return [{"id": f"i{n}", "input": f"q{n}", "expectedOutput": f"Q{n}"} for n in range(count)]


def sql(stack, statement):
    async def execute():
        db = await asyncpg.connect(stack.service_environment["EVALTRAIL_DATABASE_URL"])
        try:
            await db.execute(statement)
        finally:
            await db.close()

    asyncio.run(execute())


def is_serving(channel):
    try:
        reply = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(), timeout=1
        )
    except grpc.RpcError:
        return False
    return reply.status == reply.SERVING


@contextmanager
def replica(stack, service, command=None):
    """A further process of the service, by `evaltrail serve`. Yields it and a channel to it."""
    ports = free_ports()
    own = {"EVALTRAIL_GRPC_PORT": str(next(ports)), "EVALTRAIL_METRICS_PORT": str(next(ports))}
    command = command or [*EVALTRAIL, "serve", service]
    environment = stack.service_environment | own
    backoff = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]
    with (
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process,
        grpc.insecure_channel(f"127.0.0.1:{own['EVALTRAIL_GRPC_PORT']}", backoff) as channel,
    ):
        try:
            eventually(lambda: is_serving(channel))
            yield process, channel
        finally:
            process.kill()
