"""A project with one of everything, for the samples to name."""

import uuid
from contextlib import ExitStack, contextmanager

import grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from evaltrail.core.sealing import fingerprint
from tests.support import FakeModel, failure, ok
from tests.trace.support import exchange, send
from tests.walks.rpcs import BY_NAME, over_grpc

# It is in the project's names and values, and in no sample, so no reply can be an echo of it.
PRIVATE = "confidential"


def fresh():
    return uuid.uuid4().hex


class World:
    def __init__(self, stack, api, model, channels):
        self.api, self.project, self.model = api, api.project, model
        self.service_key = stack.state.service_key
        self.fingerprint = fingerprint(stack.service_environment["EVALTRAIL_SECRETS_KEY"])
        self._channels = channels
        self._served = {
            host: ProtoReflectionDescriptorDatabase(channel).get_services()
            for host, channel in channels.items()
        }
        api.patch(f"projects/{self.project}", name=f"{PRIVATE} {fresh()}")
        self.dataset = self.new_dataset()
        self.experiment = self.new_experiment(datasetId=self.dataset)
        self.other_experiment = self.new_experiment(datasetId=self.dataset)
        self.connection = self.new_connection()
        self.prompt, self.evaluator = self.new_prompt(), self.new_evaluator()
        self.schedule = self.new_schedule()
        self.new_key()
        self.trace = self.new_trace()
        self.new_comments()
        self.event = api.get("audit", type="ItemsWritten")["events"][0]["id"]
        model.answer = lambda text: failure(400) if text == "fails" else PRIVATE
        self.run, self.run_to_retry, self.run_to_rescore = (self.new_run() for _ in "123")
        for run in (self.run, self.run_to_retry, self.run_to_rescore):
            api.ended(run)

    def channels_of(self, method):
        """By the name of each process that serves it."""
        service = method.descriptor.containing_service.full_name
        return {
            host: self._channels[host] for host, all_ in self._served.items() if service in all_
        }

    @property
    def services(self):
        return {name for names in self._served.values() for name in names}

    def new_dataset(self, *then):
        """`then` are further requests about it: a verb, the rest of a path and a body."""
        items = [{"id": "i", "input": PRIVATE, "expectedOutput": 1}, {"input": "fails"}]
        id_ = self.api.dataset(items, description=PRIVATE)
        for verb, path, body in then:
            ok(self.api.http.request(verb, f"datasets/{id_}{path}", json=body))
        return id_

    def new_experiment(self, **fields):
        row = {"id": "r", "input": PRIVATE, "scores": {"s": 1}, "datasetItemId": "i"}
        return self.api.experiment([row], description=PRIVATE, **fields)

    def deleted(self, plural, id_):
        ok(self.api.http.delete(f"{plural}/{id_}"))
        return id_

    def new_connection(self):
        return self.api.connection(self.model, name=f"{PRIVATE} {fresh()}", apiKey=PRIVATE)

    def new_prompt(self):
        return self.api.post("prompts", name="p", template=f"{PRIVATE} {{{{input}}}}")["id"]

    def new_evaluator(self):
        return self.api.post("evaluators", name=fresh(), type="regex", pattern=PRIVATE)["id"]

    def new_key(self):
        return self.api.post("keys", name=PRIVATE, role="viewer")["id"]

    def new_trace(self):
        span = exchange(PRIVATE, PRIVATE)
        ok(send(self.api, span))
        return span["traceId"]

    def new_comments(self):
        route = f"traces/{self.trace}/feedback"
        return self.api.post(route, scores={"s": 1}, comment=PRIVATE)["ids"]

    def run_request(self, dataset=None):
        return self.api.run_request(dataset or self.dataset, None, connectionId=self.connection)

    def new_run(self):
        return self.api.post("runs", **self.run_request(), concurrency=1)["id"]

    def new_schedule(self, dataset=None):
        run = self.run_request(dataset)
        return self.api.post("schedules", name=PRIVATE, run=run, every={"days": 1})["id"]

    def scheduled_dataset(self):
        self.new_schedule(dataset := self.new_dataset())
        return dataset

    def used_dataset(self):
        self.new_experiment(datasetId=(dataset := self.new_dataset()))
        return dataset

    def new_attempt(self):
        slice_, claim = {"runId": self.new_run()}, BY_NAME["ClaimSlice"]
        channel = self._channels[claim.host]
        _, (claimed,) = over_grpc(channel, claim, {"slice": slice_}, self.service_key)
        return {"slice": slice_, "number": claimed.attempt.number}


@contextmanager
def world_of(stack, api):
    """The worker is paused, so that nothing happens but what the test does."""
    with ExitStack() as undo:
        channels = {
            host: undo.enter_context(grpc.insecure_channel(address))
            for host, address in stack.state.grpc.items()
            if host != "worker"
        }
        world = World(stack, api, undo.enter_context(FakeModel()), channels)
        worker = stack.process("worker")
        worker.suspend()
        undo.callback(worker.resume)
        yield world
        for run in api.all("runs", "runs"):
            if not run["endedAt"]:
                api.post(f"runs/{run['id']}:cancel")
