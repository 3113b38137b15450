import asyncio
from contextlib import closing, suppress

import httpx
import pytest

from nfrspec.plugins.backends.transport import Connection

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = OK + b"Content-Length: 2\r\n\r\nhi"


def exchange(response, hangs_up):
    """The bodies of two requests, and the number of connections that they took."""
    connections = []

    async def answer(reader, writer):
        connections.append(writer)
        with closing(writer), suppress(asyncio.IncompleteReadError):
            while await reader.readuntil(b"\r\n\r\n"):
                writer.write(response)
                if hangs_up:
                    return

    async def ask_twice():
        server, bodies = await asyncio.start_server(answer, "127.0.0.1", 0), []
        async with server, httpx.AsyncClient(transport=Connection()) as client:
            for _ in range(2):
                url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
                bodies.append((await client.get(url)).text)
                await asyncio.sleep(0.01)
        return bodies

    return asyncio.run(ask_twice()), len(connections)


@pytest.mark.parametrize(
    ("response", "hangs_up"),
    [
        (SIZED, False),
        (SIZED, True),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + SIZED, False),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n", False),
        (OK + b"\r\nhi", True),
    ],
)
def test_a_connection_is_kept_until_the_server_closes_it(response, hangs_up):
    assert exchange(response, hangs_up) == (["hi", "hi"], 2 if hangs_up else 1)


@pytest.mark.parametrize("response", [b"", b"SSH-2.0\r\n\r\n", SIZED[:-1]])
def test_a_broken_response_is_an_httpx_error(response):
    with pytest.raises(httpx.RemoteProtocolError):
        exchange(response, hangs_up=True)
