"""A headless Service is a name with an address for each pod."""

import asyncio
import socket
import struct

import grpc

from evaltrail.cli.local.ports import free_ports
from evaltrail.core.rpc import peers


class NameServer(asyncio.DatagramProtocol):
    def __init__(self, addresses):
        self._addresses = addresses

    def connection_made(self, transport):
        self._transport = transport

    def datagram_received(self, query, sender):
        question = query[12 : query.index(0, 12) + 5]
        found = self._addresses if question.endswith(b"\0\1\0\1") else []
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(found), 0, 0)
        records = (struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(a) for a in found)
        self._transport.sendto(header + question + b"".join(records), sender)


async def start_replica(address, port):
    async def who(_request, _context):
        return address.encode()

    server = grpc.aio.server()
    handlers = {"Who": grpc.unary_unary_rpc_method_handler(who)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", handlers)])
    server.add_insecure_port(f"{address}:{port}")
    await server.start()
    return server


async def test_an_added_replica_gets_calls_though_no_connection_broke(monkeypatch):
    monkeypatch.setattr(peers, "CHANNEL_SECONDS", 0.1)
    port, listed = next(free_ports()), ["127.0.0.2"]
    replicas = [await start_replica(address, port) for address in ("127.0.0.2", "127.0.0.3")]
    names, _ = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: NameServer(listed), ("127.0.0.1", 0)
    )
    name_port = names.get_extra_info("sockname")[1]
    peer = peers.Peer(f"dns://127.0.0.1:{name_port}/dataset.test:{port}", None)
    who = peer.unary_unary("/Test/Who")
    try:
        assert await who(b"") == b"127.0.0.2"
        listed.append("127.0.0.3")
        async with asyncio.timeout(30):
            while await who(b"") != b"127.0.0.3":
                pass
    finally:
        await peer.close()
        await asyncio.gather(*(replica.stop(None) for replica in replicas))
        names.close()
