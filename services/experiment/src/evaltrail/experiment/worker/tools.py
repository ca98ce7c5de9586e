"""What a process needs to call models and score their outputs."""

from typing import NamedTuple

import aiohttp

from evaltrail.core.outbound import open_session
from evaltrail.core.process import Process
from evaltrail.core.schemas.checking import Validator
from evaltrail.experiment.worker.lines import Lines
from evaltrail.experiment.worker.services import Services


class Tools(NamedTuple):
    services: Services
    session: aiohttp.ClientSession
    lines: Lines
    validator: Validator


async def open_tools(process: Process) -> Tools:
    services, validator = Services(process.peers, process.own_call), Validator()
    process.closing.push_async_callback(validator.close)
    session = await process.closing.enter_async_context(open_session())
    return Tools(services, session, Lines(services), validator)
