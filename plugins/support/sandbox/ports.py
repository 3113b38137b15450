"""Relays chosen loopback ports into a sandbox that has no network."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

# Runs inside: opens the ports there, sends them out over a Unix socket, and becomes the script.
OPEN_PORTS = """
import os, signal, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as out:
    ports = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[2].split()]
    socket.send_fds(out, [b"."], [port.fileno() for port in ports])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *sys.argv[3:]])
"""


@asynccontextmanager
async def relayed(ports: Sequence[int]) -> AsyncIterator[tuple[int, asyncio.Event]]:
    """Yield the socket for `OPEN_PORTS`, and an event that is set once that has run."""
    loop, began = asyncio.get_running_loop(), asyncio.Event()
    ours, theirs = socket.socketpair()
    tasks: list[asyncio.Task[None]] = []

    def take_ports() -> None:
        loop.remove_reader(ours)
        began.set()
        for port, fd in zip(ports, socket.recv_fds(ours, 1, len(ports))[1], strict=True):
            tasks.append(asyncio.create_task(_forward(socket.socket(fileno=fd), port)))

    with ours, theirs:
        loop.add_reader(ours, take_ports)
        try:
            yield theirs.fileno(), began
        finally:
            loop.remove_reader(ours)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _forward(listener: socket.socket, port: int) -> None:
    loop = asyncio.get_running_loop()

    async def connect(inside: socket.socket) -> None:
        with inside, socket.socket() as outside, suppress(OSError):
            outside.setblocking(False)
            for end in (inside, outside):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await loop.sock_connect(outside, ("127.0.0.1", port))
            await asyncio.gather(copy(inside, outside), copy(outside, inside))

    async def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while chunk := await loop.sock_recv(source, 65536):
                await loop.sock_sendall(sink, chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    with listener:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as connections:
            while True:
                connections.create_task(connect((await loop.sock_accept(listener))[0]))
