"""The mixed load. Each write is read back as soon as it is acknowledged."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from http import HTTPStatus
from itertools import count
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web

from drill import history as kinds
from drill.client import Client, Refused
from drill.history import History, Json, Kind, Problem, Write
from evaltrail.core.rpc.keyring import STALE_SECONDS_MAX
from harness.provider import completion
from harness.spans import batch_of

# A run lasts long enough for a stalled worker to come back while another has its slice.
RUN_ITEMS = 60
SCHEDULE_ITEMS = 3
_MODEL_SECONDS = 0.2
_WATCH_SECONDS = 0.3

Step = Callable[[Client], Awaitable[None]]


class Shelf(NamedTuple):
    """Items in datasets, or rows in experiments."""

    holders: str
    records: str
    write: Kind
    erasure: Kind


SHELVES = (
    Shelf("datasets", "items", kinds.ERASABLE_ITEMS, kinds.ITEM_ERASURE),
    Shelf("experiments", "rows", kinds.ERASABLE_ROWS, kinds.ROW_ERASURE),
)
ERASABLE = "erasable"
# An erasure reads its entity's whole log, so the load moves on to new ones.
_ERASURES_PER_ENTITY = 6


class Scene(NamedTuple):
    """The ids of what the load writes to."""

    dataset: str
    experiment: str
    schedule: str
    run_request: Json


async def set_scene(client: Client, model_url: str) -> Scene:
    connection = await client.create("connections", "model", baseUrl=model_url)

    async def run_request(name: str, size: int) -> Json:
        dataset = await client.create("datasets", name)
        items = [{"id": f"q{n}", "input": f"q{n}", "expectedOutput": f"Q{n}"} for n in range(size)]
        await client.call("POST", f"datasets/{dataset}/items", json={"items": items})
        return {
            "datasetId": dataset,
            "connectionId": connection,
            "model": "fake",
            "concurrency": 1,
            "evaluators": [{"type": "exact_match"}],
        }

    scheduled = await run_request("scheduled", SCHEDULE_ITEMS)
    return Scene(
        await client.create("datasets", "written"),
        await client.create("experiments", "written"),
        await client.create("schedules", "triggered", run=scheduled, every={"days": 30}),
        await run_request("run", RUN_ITEMS),
    )


class Load:
    def __init__(self, history: History, pause_seconds: float) -> None:
        self._history = history
        self._pause_seconds = pause_seconds
        self._erasures = count()
        self._repeatable: list[tuple[Write, str, Json]] = []
        self.is_ending = False

    async def answer_as_model(self, request: web.Request) -> web.Response:
        question = (await request.json())["messages"][-1]["content"]
        await asyncio.sleep(0 if self.is_ending else _MODEL_SECONDS)
        return completion(question.upper())

    def steps(self, scene: Scene) -> list[Step]:
        """One for each client. Several share an entity, so one often waits at another's lock."""
        return [
            partial(self._items, scene, has_key=True),
            partial(self._items, scene, has_key=False),
            partial(self._import, scene),
            partial(self._rows, scene, has_key=True),
            partial(self._rows, scene, has_key=False),
            self._send_again,
            partial(self._trigger, scene),
            self._spans,
            partial(self._keys, scene),
        ]

    def slow_steps(self, scene: Scene) -> list[Step]:
        """These take long even when all is well, so faults do not wait for them."""
        return [
            partial(self._erase, shelves=SHELVES),
            partial(self._erase, shelves=SHELVES[::-1]),
            partial(self._run, scene),
            partial(self._run, scene),
        ]

    async def repeat(self, step: Step, client: Client) -> None:
        while not self.is_ending:
            try:
                await step(client)
            except Refused as refusal:
                self._history.problems.append(Problem("refused", str(refusal)))
            await asyncio.sleep(random.uniform(0, 2 * self._pause_seconds))

    def _expect(self, write: Write, read: Iterable[Any], wanted: Iterable[Any] = ()) -> None:
        read, wanted = list(read), list(wanted) or write.marks
        if read != wanted:
            detail = f"{write.name} was acknowledged, and the next read gave {read}, not {wanted}"
            self._history.problems.append(Problem("stale", detail))

    async def _items(self, scene: Scene, client: Client, *, has_key: bool) -> None:
        path, added = f"datasets/{scene.dataset}/items", self._history.begin(kinds.ITEMS)

        async def send(write: Write, field: str, items: list[Json]) -> list[str]:
            marked = [item | {field: mark} for item, mark in zip(items, write.marks, strict=True)]
            body = {"items": marked, "message": write.name}
            if not (answer := await client.write(write, "POST", path, json=body, has_key=has_key)):
                return []
            if has_key:
                self._repeatable.append((write, path, body))
            read = await client.all(path, tag=added.name)
            self._expect(write, (item.get(field) for item in read))
            return list(answer["itemIds"])

        if ids := await send(added, "input", [{"tags": [added.name]}] * kinds.ITEMS.parts):
            await send(self._history.begin(kinds.EDIT), "expectedOutput", [{"id": i} for i in ids])

    async def _import(self, scene: Scene, client: Client) -> None:
        write, path = self._history.begin(kinds.IMPORT), f"datasets/{scene.dataset}"
        file = "input,tags\n" + "".join(f"{mark},{write.name}\n" for mark in write.marks)
        form = aiohttp.FormData({"mode": "append", "message": write.name})
        form.add_field("file", file.encode(), filename="items.csv")
        await client.write(write, "POST", f"{path}/imports", data=form())
        read = await client.all(f"{path}/items", tag=write.name)
        self._expect(write, (item["input"] for item in read))

    async def _rows(self, scene: Scene, client: Client, *, has_key: bool) -> None:
        path, write = f"experiments/{scene.experiment}", self._history.begin(kinds.ROWS)
        body = {"rows": [{"input": mark, "tags": [write.name]} for mark in write.marks]}
        answer = await client.write(write, "POST", f"{path}/rows", json=body, has_key=has_key)
        if not answer:
            return
        if has_key:
            self._repeatable.append((write, f"{path}/rows", body))
        read = partial(client.all, f"{path}/rows", tag=write.name)
        self._expect(write, (row["input"] for row in await read()))
        review = self._history.begin(kinds.FEEDBACK)
        pairs = zip(answer["rowIds"], review.marks, strict=True)
        body = {"feedback": [{"id": id_, "comment": mark} for id_, mark in pairs]}
        if await client.write(review, "POST", f"{path}/feedback", json=body, has_key=has_key):
            self._expect(review, (each["text"] for row in await read() for each in row["comments"]))

    async def _send_again(self, client: Client) -> None:
        """An old write gets its first answer, whatever has happened since."""
        if self._repeatable:
            write, path, body = random.choice(self._repeatable)
            again = await client.write(Write(write.kind, write.name), "POST", path, json=body)
            self._expect(write, [again], [write.answer])

    async def _erase(self, client: Client, *, shelves: Sequence[Shelf]) -> None:
        """One write is kept and one is erased, so that erasing too much shows too."""
        name = f"{ERASABLE}-{next(self._erasures) // _ERASURES_PER_ENTITY}"
        for shelf in shelves:
            path = f"{shelf.holders}/{await client.create(shelf.holders, name)}/{shelf.records}"
            kept, erased = self._history.begin(shelf.write), self._history.begin(shelf.write)
            for write in (kept, erased):
                body = {shelf.records: [{"id": mark, "input": mark} for mark in write.marks]}
                await client.write(write, "POST", path, json=body)
            erasure = self._history.begin(shelf.erasure, undoes=erased.name)
            await client.write(erasure, "POST", f"{path}:erase", json={"ids": erased.marks})
            read = [each["input"] for each in await client.all(path)]
            self._expect(erasure, (m for m in read if m in kept.marks + erased.marks), kept.marks)

    async def _run(self, scene: Scene, client: Client) -> None:
        write = self._history.begin(kinds.RUN)
        await client.write(write, "POST", "runs", json=scene.run_request | {"model": write.name})
        await self._watch(write, client)
        await asyncio.sleep(0 if self.is_ending else 20 * self._pause_seconds)

    async def _trigger(self, scene: Scene, client: Client) -> None:
        write = self._history.begin(kinds.TRIGGER)
        await client.write(write, "POST", f"schedules/{scene.schedule}:trigger")
        await self._watch(write, client)
        await asyncio.sleep(0 if self.is_ending else 4 * self._pause_seconds)

    async def _watch(self, write: Write, client: Client) -> None:
        assert write.answer
        generated = 0
        while not (run := await client.get(f"runs/{write.answer['id']}"))["endedAt"]:
            before, generated = generated, run["progress"]["generated"]
            if generated < before:
                detail = f"{write.name} went back from {before} rows to {generated}"
                self._history.problems.append(Problem("stale", detail))
            await asyncio.sleep(_WATCH_SECONDS)

    async def _spans(self, client: Client) -> None:
        write, batch = self._history.begin(kinds.SPANS), batch_of(kinds.SPANS.parts)
        root = batch.resource_spans[0].scope_spans[0].spans[0]
        root.name, headers = write.name, {"content-type": "application/x-protobuf"}
        await client.write(
            write, "POST", "/v1/traces", data=batch.SerializeToString(), headers=headers
        )
        trace = await client.get(f"traces/{root.trace_id.hex()}")
        self._expect(write, [len(trace["spans"])], [kinds.SPANS.parts])

    async def _keys(self, scene: Scene, client: Client) -> None:
        write, path = self._history.begin(kinds.KEY), f"datasets/{scene.dataset}"
        body = {"name": write.marks[0], "role": "viewer"}
        key = await client.write(write, "POST", "keys", json=body)
        assert key
        await client.get(path, key=key["key"])
        if random.random() < 0.2:
            return
        revocation = self._history.begin(kinds.REVOCATION, undoes=write.name)
        await client.write(revocation, "DELETE", f"keys/{key['id']}")
        # A service that is cut off from NATS honours the keys it knows for a while.
        deadline = time.monotonic() + STALE_SECONDS_MAX
        try:
            while client.served_at < deadline:
                await client.get(path, key=key["key"])
                await asyncio.sleep(_WATCH_SECONDS)
        except Refused as refusal:
            self._expect(revocation, [refusal.status], [HTTPStatus.UNAUTHORIZED])
        else:
            self._history.problems.append(Problem("stale", f"{write.name} works though revoked"))
