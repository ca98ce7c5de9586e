"""What the drill does not check: repeated model calls, a lost queue and contested writes."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import nats

from evaltrail.api.v1 import dataset_pb2, experiment_pb2
from evaltrail.api.v1.dataset_pb2_grpc import DatasetServiceStub
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.experiment.runs.queue import STREAM
from harness.stack import eventually
from tests.support import numbered_items, replica


def test_a_run_ends_with_one_row_an_item_although_every_process_is_killed(own_stack, model):
    allowed = 0

    async def when_allowed(text):
        while len(set(model.prompts)) > allowed:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return text.upper()

    async def lose_the_queue():
        async with await nats.connect(
            own_stack.service_environment["EVALTRAIL_NATS_URL"]
        ) as client:
            await client.jetstream().delete_stream(STREAM)

    model.answer, api = when_allowed, own_stack.api
    run = api.start(api.dataset(numbered_items(700)), model, concurrency=40)
    for victim in ("worker", "experiment", "nats", "postgres", "dataset", "queue"):
        allowed += 100
        eventually(lambda limit=allowed: len(set(model.prompts)) > limit)
        time.sleep(0.6)  # Long enough for the results so far to be recorded.
        if victim == "queue":
            asyncio.run(lose_the_queue())
        own_stack.kill("worker" if victim == "queue" else victim)
    allowed = 700

    assert api.ended(run)["status"] == "completed"
    assert sorted(row["output"] for row in api.rows(run)) == sorted(f"Q{n}" for n in range(700))
    assert len(model.requests) < 700 + 400  # It did not start again from the top.


def test_two_replicas_of_each_service_stay_correct(stack, api):
    dataset, experiment = api.dataset([{"id": "counter", "input": 0}]), api.experiment()
    metadata = [("x-api-key", api.key)]

    def increment(datasets):
        while True:
            page = datasets.ListItems(
                dataset_pb2.ListItemsRequest(dataset_id=dataset), metadata=metadata
            )
            item = dataset_pb2.Item(id="counter", input=str(json.loads(page.items[0].input) + 1))
            request = dataset_pb2.WriteItemsRequest(
                dataset_id=dataset, items=[item], if_version=page.version
            )
            try:
                return datasets.WriteItems(request, metadata=metadata).version
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.ABORTED:
                    raise

    def write(experiments, number):
        named = experiment_pb2.CreateExperimentRequest(name="contested")
        rows = [{"id": "shared", "scores": {f"s{number}": 1}}, {"input": str(number)}]
        experiments.WriteRows(
            experiment_pb2.WriteRowsRequest(experiment_id=experiment, rows=rows), metadata=metadata
        )
        return experiments.CreateExperiment(named, metadata=metadata).experiment.id

    with (
        replica(stack, "dataset") as (_, second_dataset),
        replica(stack, "experiment") as (_, second_experiment),
        grpc.insecure_channel(stack.state.grpc["dataset"]) as first_dataset,
        grpc.insecure_channel(stack.state.grpc["experiment"]) as first_experiment,
        ThreadPoolExecutor(8) as pool,
    ):
        datasets = [DatasetServiceStub(first_dataset), DatasetServiceStub(second_dataset)]
        experiments = [
            ExperimentServiceStub(first_experiment),
            ExperimentServiceStub(second_experiment),
        ]
        versions = list(pool.map(increment, datasets * 30))
        created = set(pool.map(write, experiments * 50, range(100)))

    assert sorted(versions) == list(range(2, 62))
    assert api.items(dataset)[0]["input"] == 60
    shared, *others = api.rows(experiment)
    assert (len(created), len(shared["scores"]), len(others)) == (1, 100, 100)
