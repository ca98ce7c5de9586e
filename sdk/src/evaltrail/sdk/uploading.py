"""Uploading rows while an evaluation makes them, without ever holding it up."""

import asyncio
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from evaltrail.sdk.client import AsyncClient
from evaltrail.sdk.outbox import Upload
from evaltrail.sdk.report import printable
from evaltrail.sdk.transport import EvaltrailError, Unreachable
from evaltrail.sdk.wording import counted

_UPLOAD_INTERVAL_SECONDS = 0.5
_CHECK_SECONDS_MAX = 1
_ANSWER_SECONDS_MAX = 30


async def check_settings(upload: Upload, client: AsyncClient) -> None:
    """If the server is at hand and refuses the experiment, say so before a task costs money."""
    try:
        async with asyncio.timeout(_CHECK_SECONDS_MAX):
            await upload.send(client)
    except TimeoutError:
        pass
    except EvaltrailError as error:
        if error.code in ("INVALID_REQUEST", "TOO_LARGE", "PROJECT_NOT_FOUND"):
            raise


async def run_and_upload(
    work: Coroutine[Any, Any, None],
    upload: Upload,
    client: AsyncClient | EvaltrailError,
    retry_seconds: float,
) -> Path | None:
    """Returns where the rows wait, if some could not be sent."""
    running = asyncio.create_task(work)
    problem: object = "it was interrupted"
    try:
        problem = (
            client
            if isinstance(client, EvaltrailError)
            else await _keep_sending(upload, client, running, retry_seconds)
        )
        await running
    finally:
        running.cancel()
        is_whole = upload.heading.experiment_id and not upload.waiting
        file = None if is_whole else upload.save()
        if file:
            print(
                f"Evaltrail could not upload {counted(len(upload.waiting), 'row')}:"
                f" {printable(problem)}\n"
                f"They wait in {file}. Send them with `evaltrail upload`.",
                file=sys.stderr,
            )
    return file


async def _keep_sending(
    upload: Upload, client: AsyncClient, running: asyncio.Task[None], retry_seconds: float
) -> object:
    """Until the work has ended and all is sent. Returns why not, if it gave up."""
    while True:
        had_ended, left = running.done(), len(upload.waiting)
        try:
            async with asyncio.timeout(retry_seconds + _ANSWER_SECONDS_MAX):
                await upload.send(client)
        except (Unreachable, TimeoutError) as outage:
            if running.done() and not (had_ended and len(upload.waiting) < left):
                return str(outage) or "the server does not answer"
        except EvaltrailError as refusal:
            return refusal
        else:
            if had_ended:
                return None
        await asyncio.wait([running], timeout=_UPLOAD_INTERVAL_SECONDS)
