"""An httpx transport of one plain HTTP connection, for servers so near that milliseconds show.

httpx's own spends much CPU on its pool and on anyio, and at high concurrency that time ends up
in other calls' timings.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import h11
import httpx


class Connection(httpx.AsyncBaseTransport, httpx.AsyncByteStream):
    """It carries one request at a time, and is itself the body of that request's response."""

    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT)
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self._streams is None or self._streams[0].at_eof() or self._streams[1].is_closing():
            await self._connect(request)
        assert self._streams is not None
        try:
            with _as_httpx_errors():
                target, headers = request.url.raw_path, request.headers.raw
                head = h11.Request(method=request.method, target=target, headers=headers)
                events = (head, h11.Data(request.content), h11.EndOfMessage())
                self._streams[1].write(b"".join(self._http.send(event) or b"" for event in events))
                while not isinstance(event := self._http.next_event(), h11.Response):
                    if event is h11.NEED_DATA and not await self._receive():
                        raise httpx.RemoteProtocolError("it hung up without an answer")
        except BaseException:
            self._hang_up()
            raise
        return httpx.Response(event.status_code, headers=event.headers.raw_items(), stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """All that has arrived is one piece, however many chunks it came in."""
        while True:
            with _as_httpx_errors():
                data = b""
                while isinstance(event := self._http.next_event(), h11.Data):
                    data += event.data
                if not data and event is h11.NEED_DATA:
                    await self._receive()
            if data:
                yield data
            if event is not h11.NEED_DATA:
                return

    async def aclose(self) -> None:
        """After a response that was read to its end, keep the connection. Otherwise close it."""
        if self._http.our_state is self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        else:
            self._hang_up()

    def _hang_up(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._http, self._streams = h11.Connection(h11.CLIENT), None

    async def _connect(self, request: httpx.Request) -> None:
        self._hang_up()
        try:
            async with asyncio.timeout(request.extensions["timeout"]["connect"]):
                self._streams = await asyncio.open_connection(
                    request.url.host, request.url.port or 80, happy_eyeballs_delay=0.25
                )
        except OSError as error:
            raise httpx.ConnectError(error.strerror or str(error) or "timed out") from error

    async def _receive(self) -> bytes:
        assert self._streams is not None
        data = await self._streams[0].read(65536)
        self._http.receive_data(data)
        return data


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except h11.ProtocolError as error:
        raise httpx.RemoteProtocolError(str(error)) from error
    except OSError as error:
        raise httpx.ReadError(str(error)) from error
