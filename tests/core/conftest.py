import asyncio
import contextlib
import uuid
from urllib.parse import urlsplit

import asyncpg
import msgspec
import pytest

from evaltrail.core.log.streams import connect
from evaltrail.core.settings import read_settings
from tests.core.notes import Notes


@pytest.fixture
def settings(stack):
    return read_settings(stack.service_environment)


@pytest.fixture
def service():
    return f"notes{uuid.uuid4().hex[:8]}"


@pytest.fixture
async def nats(settings):
    client = await connect(settings)
    yield client
    await client.close()


@pytest.fixture
async def db(settings, service):
    connection = await asyncpg.connect(
        settings.database_url, server_settings={"search_path": service}
    )
    yield connection
    await connection.close()


@pytest.fixture
async def start_notes(settings, nats, service):
    """Starts a replica of the notes service."""
    started = []

    async def start(client=nats, **changes):
        notes = Notes(msgspec.structs.replace(settings, **changes), client, service)
        started.append(notes)
        return await notes.start()

    yield start
    for notes in started:
        await notes.stop_following()
        notes.store.close()


@pytest.fixture
async def notes(start_notes):
    return await start_notes()


class Link:
    """A way to NATS on which what the client sends can be held back, and let through later."""

    def __init__(self, port):
        self._port = port
        self.open = asyncio.Event()
        self.open.set()
        self.hold_at = None

    async def serve(self, reader, writer):
        from_nats, to_nats = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(
            self._pump(reader, to_nats, True), self._pump(from_nats, writer, False)
        )

    async def _pump(self, reader, writer, can_hold):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                if can_hold and self.hold_at and self.hold_at in data:
                    self.hold_at = None
                    self.open.clear()
                if can_hold:
                    await self.open.wait()
                writer.write(data)


@pytest.fixture
async def link(settings):
    port = urlsplit(settings.nats_url).port
    link = Link(port)
    async with await asyncio.start_server(link.serve, "127.0.0.1") as server:
        url = settings.nats_url.replace(f":{port}", f":{server.sockets[0].getsockname()[1]}")
        link.client = await connect(msgspec.structs.replace(settings, nats_url=url))
        yield link
        link.open.set()
        await link.client.close()
        await asyncio.sleep(0.05)
