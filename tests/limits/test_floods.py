"""More than the services can hold. Rows are held up in PostgreSQL, so that the requests pile up."""

import asyncio
import resource
from contextlib import asynccontextmanager
from itertools import islice

import aiohttp
import asyncpg
import grpc
import httpx
import pytest

from evaltrail.api.v1.experiment_pb2 import StreamRowsRequest, WriteRowsRequest
from evaltrail.api.v1.experiment_pb2_grpc import ExperimentServiceStub
from evaltrail.core.capacity import MEMORY_BYTES_MAX
from evaltrail.core.limits import MEGABYTE
from evaltrail.core.log.streams import connect
from evaltrail.core.rpc.statuses import code_of, info_of, status_of
from evaltrail.core.settings import read_settings
from evaltrail.core.store.waiting import QUEUED_WRITES_MAX
from evaltrail.sdk import AsyncClient
from harness.memory import peak_mebibytes
from harness.stack import EVALTRAIL
from tests.support import is_serving, refused, replica
from tests.trace.support import send, span

LARGE_BYTES = 16 * MEGABYTE
LARGE_THAT_FIT = MEMORY_BYTES_MAX // LARGE_BYTES
# A field that the message lacks, of 16 MB. It is held and never stored.
PADDING = b"\xfa\x07\x80\x80\x80\x08" + bytes(LARGE_BYTES)


@asynccontextmanager
async def rows_held_up(stack):
    db = await asyncpg.connect(stack.service_environment["EVALTRAIL_DATABASE_URL"])
    try:
        async with db.transaction():
            await db.execute("LOCK experiment.rows IN SHARE MODE")
            yield
    finally:
        await db.close()


def overloads(stack, service, bound):
    text = httpx.get(stack.state.metrics[service], trust_env=False).text
    return float(text.partition(f'evaltrail_overloads_total{{bound="{bound}"}} ')[2].split()[0])


def check_small_requests_pass(stack):
    assert stack.is_ready()
    assert stack.api.get(f"experiments/{stack.api.experiment()}")
    with grpc.insecure_channel(stack.state.grpc["experiment"]) as channel:
        assert is_serving(channel)


async def flood(stack, experiment, write, count, fitting, meanwhile=None):
    """`write` says whether its row was taken. Those past the bound must not wait for the rest."""
    async with rows_held_up(stack):
        writes = [asyncio.create_task(write(str(n))) for n in range(count)]
        for answered in islice(asyncio.as_completed(writes), count - fitting):
            assert not await answered
        await asyncio.to_thread(check_small_requests_pass, stack)
        if meanwhile:
            await meanwhile()
    taken = {str(n) for n, was_taken in enumerate(await asyncio.gather(*writes)) if was_taken}
    assert len(taken) > fitting / 2
    assert {row["id"] for row in stack.api.rows(experiment)} == taken


async def test_large_requests_over_rest_are_pushed_back_and_the_sdk_gets_through(capped):
    experiment, other, spaces = capped.api.experiment(), capped.api.experiment(), b" " * LARGE_BYTES
    patient = []

    async def write(id_):
        async def body():
            yield b'{"rows":[{"id":"%b"}]}' % id_.encode()
            for start in range(0, LARGE_BYTES, MEGABYTE):
                yield spaces[start : start + MEGABYTE]

        async with http.post(f"/api/v1/experiments/{experiment}/rows", data=body()) as response:
            if not response.ok:
                assert (response.status, response.headers["retry-after"]) == (503, "1")
                assert (await response.json())["error"]["code"] == "OVERLOADED"
            return response.ok

    async def be_refused_through_the_sdk():
        before, rows = overloads(capped, "gateway", "http_memory"), [{"input": "x" * 7 * MEGABYTE}]
        while overloads(capped, "gateway", "http_memory") == before:
            patient.append(
                asyncio.create_task(sdk.rest.post(f"experiments/{other}/rows", rows=rows))
            )
            await asyncio.sleep(0.3)

    async with (
        aiohttp.ClientSession(capped.url, headers={"x-api-key": capped.admin_key}) as http,
        AsyncClient(capped.url, capped.admin_key) as sdk,
    ):
        count = 4 * LARGE_THAT_FIT
        await flood(capped, experiment, write, count, LARGE_THAT_FIT, be_refused_through_the_sdk)
        await asyncio.gather(*patient)
    assert capped.api.summary(other)["rowCount"] == len(patient)


@pytest.mark.parametrize(
    ("padding", "fitting", "times", "bound"),
    [(PADDING, LARGE_THAT_FIT, 4, "grpc_memory"), (b"", QUEUED_WRITES_MAX, 3, "entity_queue")],
    ids=["large", "small"],
)
async def test_direct_calls_are_pushed_back(capped, padding, fitting, times, bound):
    experiment = capped.api.experiment()

    async def write(id_):
        request = WriteRowsRequest(experiment_id=experiment, rows=[{"id": id_}])
        try:
            await rpc(
                request.SerializeToString() + padding, metadata=[("x-api-key", capped.admin_key)]
            )
        except grpc.aio.AioRpcError as error:
            status = status_of(error)
        else:
            return True
        assert (code_of(status).name, info_of(status).reason) == ("UNAVAILABLE", "OVERLOADED")
        return False

    async with grpc.aio.insecure_channel(capped.state.grpc["experiment"]) as channel:
        rpc = channel.unary_unary("/evaltrail.api.v1.ExperimentService/WriteRows")
        await flood(capped, experiment, write, times * fitting, fitting)
    assert overloads(capped, "experiment", bound) >= (times - 1) * fitting


@pytest.mark.parametrize("rpc", ["ListExperiments", "StreamRows"])
def test_reads_and_streams_that_would_fill_the_process_are_cut_off(capped, rpc):
    message, key = PADDING * 2, [("x-api-key", capped.admin_key)]
    command = ["env", "EVALTRAIL_MEMORY_MB=768", *EVALTRAIL, "serve", "experiment"]
    with replica(capped, "experiment", command) as (process, channel):
        call = channel.unary_unary(f"/evaltrail.api.v1.ExperimentService/{rpc}")
        for _ in range(2):  # What the first flood took must have been given back.
            calls = [call.future(message, metadata=key) for _ in range(40)]
            codes = {each.code().name for each in calls}
            assert {"UNAVAILABLE"} < codes <= {"UNAVAILABLE", "OK", "NOT_FOUND"}
        assert peak_mebibytes(process.pid) < 900  # The calls are 1,280 MB together.
        assert is_serving(channel)


def test_a_stream_of_more_than_the_bound_is_slowed_and_not_refused(capped):
    experiment, count = capped.api.experiment(), LARGE_THAT_FIT + 4
    request = StreamRowsRequest(experiment_id=experiment, rows=[{"input": "1"}])
    request.MergeFromString(PADDING)
    with grpc.insecure_channel(capped.state.grpc["experiment"]) as channel:
        stream = ExperimentServiceStub(channel).StreamRows
        list(stream(iter([request] * count), metadata=[("x-api-key", capped.admin_key)]))
    assert len(capped.api.rows(experiment)) == count


@pytest.mark.parametrize("stream", ["experiment-journal", "experiment-content", "trace-spans"])
async def test_a_full_log_is_a_503_that_says_so(capped, stream):
    api, experiment = capped.api, capped.api.experiment()

    def write():
        if stream == "trace-spans":
            return send(api, span())
        return api.http.post(f"experiments/{experiment}/rows", json={"rows": [{"input": 1}]})

    assert write().is_success
    nats = await connect(read_settings(capped.service_environment))
    info = await nats.jetstream().stream_info(f"evaltrail-{stream}")
    try:
        await nats.jetstream().update_stream(info.config.evolve(max_bytes=info.state.bytes + 1))
        response = write()
    finally:
        await nats.jetstream().update_stream(info.config)
        await nats.close()
    assert (response.status_code, "NATS is full" in response.text) == (503, True), response.text
    assert write().is_success
    assert len(api.rows(experiment)) == (0 if stream == "trace-spans" else 2)


@pytest.mark.parametrize("service", ["gateway", "dataset"])
def test_a_full_disk_is_a_503_that_says_so(capped, service):
    process, unlimited = capped.process(service), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (4 * MEGABYTE, unlimited))
    try:
        response = capped.api.upload(capped.api.dataset(), b"input\n" + b"x\n" * 3 * MEGABYTE)
    finally:
        process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert "temporary files is full" in refused(response, 503)
