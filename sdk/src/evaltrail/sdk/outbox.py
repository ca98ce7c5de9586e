"""Sending an experiment's rows, and keeping them on disk when the server will not take them."""

import contextlib
import os
import sys
import uuid
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import msgspec
import platformdirs

from evaltrail.sdk.client import AsyncClient, in_batches
from evaltrail.sdk.report import printable
from evaltrail.sdk.transport import EvaltrailError, encode

_ROW_REFUSALS = ("INVALID_REQUEST", "TOO_LARGE")


def outbox() -> Path:
    return Path(
        os.environ.get("EVALTRAIL_OUTBOX") or platformdirs.user_state_path("evaltrail") / "outbox"
    )


class Heading(msgspec.Struct, rename="camel"):
    """The first line of a waiting file. It holds no API key."""

    # The server that the rows are meant for, if one was known.
    url: str | None
    project: str | None
    experiment: dict[str, Any]
    base: str | None = None
    # With it, an experiment whose creation went unanswered is not made twice.
    idempotency_key: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    experiment_id: str | None = None
    format: int = 1


class Upload:
    def __init__(self, heading: Heading) -> None:
        self.heading = heading
        self.waiting = deque[bytes]()

    @classmethod
    def load(cls, file: Path) -> Self:
        heading, *rows = file.read_bytes().splitlines() or [b""]
        try:
            upload = cls(msgspec.json.decode(heading, type=Heading))
        except msgspec.DecodeError:
            raise EvaltrailError(f"{file} is not a file of waiting results") from None
        upload.waiting.extend(rows)
        return upload

    def save(self) -> Path:
        outbox().mkdir(mode=0o700, parents=True, exist_ok=True)
        file = outbox() / f"{self.heading.idempotency_key}.jsonl"
        draft = file.with_suffix(".part")
        with draft.open("wb") as opened:
            opened.writelines(line + b"\n" for line in (encode(self.heading), *self.waiting))
            opened.flush()
            os.fsync(opened.fileno())
        return draft.replace(file)

    async def send(self, client: AsyncClient) -> str:
        """Send all that waits. Rows leave the queue only once acknowledged. Returns the id."""
        heading = self.heading
        if heading.experiment_id is None:
            body = {**heading.experiment, "projectId": await client.project_id()}
            if heading.base:
                body["baseExperimentId"] = await _base_id(client, heading.base)
            created = await client.rest.request(
                "POST", "experiments", body=body, idempotency_key=heading.idempotency_key
            )
            heading.experiment_id = str(created["id"])
        while self.waiting:
            batch = next(in_batches(self.waiting))
            await _write(client, heading.experiment_id, batch)
            for _ in batch:
                self.waiting.popleft()
        return heading.experiment_id


async def _base_id(client: AsyncClient, base: str) -> str | None:
    """Results are worth more than the base that they name."""
    try:
        return (await client.experiment(base))["id"]
    except EvaltrailError as error:
        if error.code != "EXPERIMENT_NOT_FOUND":
            raise
        print(f"Evaltrail: {printable(error)}, so the default base is used.", file=sys.stderr)
        return None


async def _write(client: AsyncClient, experiment_id: str, rows: list[bytes]) -> None:
    """A row that is refused becomes an error row, and does not take its neighbours with it."""
    try:
        await client.write_encoded(experiment_id, rows)
    except EvaltrailError as refusal:
        if refusal.code not in _ROW_REFUSALS:
            raise
        if len(rows) > 1:
            await _write(client, experiment_id, rows[: len(rows) // 2])
            await _write(client, experiment_id, rows[len(rows) // 2 :])
            return
        row = msgspec.json.decode(rows[0], type=dict[str, msgspec.Raw])
        failed = {"id": row["id"], "error": f"the server refused this row: {refusal}"}
        case = {name: row[name] for name in ("input", "datasetItemId") if name in row}
        try:
            await client.write_encoded(experiment_id, [encode(failed | case)])
        except EvaltrailError as second:
            if second.code not in _ROW_REFUSALS:
                raise
            await client.write_encoded(experiment_id, [encode(failed)])


def waiting_files(url: str) -> Iterator[Path]:
    """Those meant for this server, or for whichever one came."""
    for file in sorted(outbox().glob("*.jsonl"), key=os.path.getmtime):
        with file.open("rb") as opened, contextlib.suppress(msgspec.DecodeError):
            if msgspec.json.decode(opened.readline(), type=Heading).url in (None, url):
                yield file
