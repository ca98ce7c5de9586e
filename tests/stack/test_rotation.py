"""One data directory through two rotations of its secrets key: under load, and while stopped."""

import asyncio
import json
import shutil
import threading

import httpx
from standardwebhooks import Webhook

from evaltrail.api.v1.connection_pb2 import TestConnectionRequest as Greeting
from evaltrail.api.v1.connection_pb2_grpc import ConnectionServiceStub
from evaltrail.core.sealing import fingerprint, service_key_of
from harness.stack import EVALTRAIL, Stack, eventually
from tests.scheduler.conftest import webhook
from tests.scheduler.support import fire, save
from tests.support import Api, failure, numbered_items, ok, replica

__all__ = ["webhook"]

OLD, NEW = "the old secrets key", "the new secrets key"


def create_project_as(stack, secrets_key):
    headers = {"x-api-key": service_key_of(secrets_key), "idempotency-key": "once"}
    url = f"{stack.url}/api/v1/projects"
    return httpx.post(url, json={"name": "p"}, headers=headers, trust_env=False)


def test_secrets_runs_and_sessions_outlast_rotations(tmp_path, model, webhook, capfd):
    (tmp_path / "secrets.key").write_text(OLD)
    (tmp_path / "secrets.next.key").write_text(NEW)
    stack, rotated = Stack(tmp_path), threading.Event()

    async def answer(text):
        if text == "q1":
            await asyncio.to_thread(rotated.wait, 120)
        return text.upper()

    only_old = ["env", f"EVALTRAIL_SECRETS_KEY={OLD}", "EVALTRAIL_PREVIOUS_SECRETS_KEY="]
    with (
        stack,
        Api(stack.url, stack.admin_key) as api,
        replica(stack, "experiment", [*only_old, *EVALTRAIL, "serve", "experiment"]) as (
            straggler,
            channel,
        ),
    ):
        schedule = save(api, model, {"connection": {"apiKey": "dummy"}}, 2, webhookUrl=webhook.url)
        connection = schedule["run"]["connectionId"]
        own_page = {"sec-fetch-site": "same-origin"}
        form = {"data": {"key": api.key}, "headers": own_page}
        cookies = httpx.post(f"{stack.url}/sign-in", **form, trust_env=False).cookies
        project = ok(create_project_as(stack, OLD))

        # Replicas with both keys still seal with the old one, so the others can open it.
        request, metadata = Greeting(connection_id=connection, model="m"), [("x-api-key", api.key)]
        assert ConnectionServiceStub(channel).TestConnection(request, metadata=metadata).ok

        model.answer = answer
        run = api.start(api.dataset(numbered_items(3)), model, connectionId=connection)
        eventually(lambda: "q1" in model.prompts)
        done = stack.command("rotate-secrets", "--json")
        rotated.set()
        assert done.returncode == 0, done.stderr
        outcome = {"fingerprint": fingerprint(NEW), "sealed": 2, "remaining": [], "unreadable": []}
        assert json.loads(done.stdout) == outcome
        assert api.ended(run)["status"] == "completed"
        assert {row["output"] for row in api.rows(run)} == {"Q0", "Q1", "Q2"}
        assert straggler.wait(30) == 1
        assert f"secrets key has the fingerprint {fingerprint(NEW)}" in capfd.readouterr().err
        assert "stop the stack first" in stack.command("rotate-secrets").stderr

    done = stack.command("rotate-secrets")
    assert done.returncode == 0, done.stderr
    newest = (tmp_path / "secrets.key").read_text().strip()
    for key in (OLD, NEW):
        assert (tmp_path / f"secrets.{fingerprint(key)}.key").read_text() == key
    shutil.rmtree(tmp_path / "postgres")

    with stack, Api(stack.url, stack.admin_key) as api:
        assert "EVALTRAIL_PREVIOUS_SECRETS_KEY" not in stack.service_environment
        assert httpx.get(f"{stack.url}/datasets", cookies=cookies, trust_env=False).is_success
        assert {create_project_as(stack, key).status_code for key in (OLD, NEW)} == {401}
        assert ok(create_project_as(stack, newest)) == project

        model.answer = lambda _text: failure(401)
        fire(api, schedule)
        assert model.headers[-1]["authorization"] == "Bearer dummy"
        assert Webhook(schedule["webhookSecret"]).verify(*webhook.deliveries[-1])
        counts = {"SecretsKeyAdopted": 3, "ConnectionResealed": 2, "WebhookResealed": 2}
        for type_, count in counts.items():
            assert len(api.get("audit", type=type_)["events"]) == count
