import asyncio
from contextlib import suppress

import grpc

from evaltrail.core import probes, process
from evaltrail.core.rpc import peers


async def test_a_stream_outlives_the_channel_that_it_began_on(monkeypatch):
    opened, replaced, proceed = [], asyncio.Event(), asyncio.Event()

    def open_channel(*arguments, really=peers.open_channel):
        opened.append(really(*arguments))
        if len(opened) == 3:
            replaced.set()
        return opened[-1]

    async def slowly(_request, _context):
        yield b"before"
        await proceed.wait()
        yield b"after"

    monkeypatch.setattr(peers, "CHANNEL_SECONDS", 0.01)
    monkeypatch.setattr(peers, "open_channel", open_channel)
    server = grpc.aio.server()
    handlers = {"Slowly": grpc.unary_stream_rpc_method_handler(slowly)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    peer = peers.Peer(f"127.0.0.1:{port}", None)
    method = peer.unary_stream("/Test/Slowly")

    first = method(b"")
    await replaced.wait()
    second = method(b"")
    proceed.set()
    for call in (first, second):
        assert [part async for part in call] == [b"before", b"after"]
    await peer.close()
    await server.stop(None)


async def test_background_work_that_swallows_a_cancellation_is_ended(monkeypatch):
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    monkeypatch.setattr(process, "GRACE_SECONDS", 0.01)
    task = asyncio.create_task(stubborn())
    await asyncio.sleep(0)
    await process._end(task)
    assert task.cancelled()


def test_a_process_whose_loop_is_stuck_is_not_alive(monkeypatch):
    answered, stuck = [], probes.Probes()
    stuck.is_ready = True
    monkeypatch.setattr(probes, "STUCK_SECONDS", 0)
    for path in ("/livez", "/readyz"):
        stuck.answer({"PATH_INFO": path}, lambda status, _headers: answered.append(status))
    assert answered == ["503 Service Unavailable"] * 2
