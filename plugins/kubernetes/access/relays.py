"""Answers to a Kubernetes client: our own refusals, and the API server's answers passed on."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import httpx
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nfrspec.plugins.kubernetes.model.objects import ApiError

_OF_THE_HOP = ("content-length", "content-encoding", "transfer-encoding", "connection", "date")


def status(code: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse(ApiError(code, message).status, code, headers)


def relayed(response: httpx.Response, more: Mapping[str, str] | None = None) -> ASGIApp:
    async def chunks() -> AsyncIterator[bytes]:
        with suppress(httpx.TransportError, httpx.StreamError):
            async for chunk in response.aiter_bytes():
                yield chunk

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if response.status_code == 101:
                return await _tunnel(response, send)
            answer = StreamingResponse(chunks(), response.status_code, more)
            kept = (
                pair for pair in response.headers.raw if pair[0].lower().decode() not in _OF_THE_HOP
            )
            answer.raw_headers += kept
            await answer(scope, receive, send)
        finally:
            await response.aclose()

    return app


async def _tunnel(response: httpx.Response, send: Any) -> None:
    """Join the client's connection to the server's. ASGI cannot, so it is taken from uvicorn."""
    exchange, upstream = send.__self__, response.extensions["network_stream"]
    exchange.disconnected = True
    transport, reader = exchange.transport, asyncio.StreamReader()
    transport.set_protocol(protocol := asyncio.StreamReaderProtocol(reader))
    protocol.connection_made(transport)
    transport.resume_reading()
    writer = asyncio.StreamWriter(transport, protocol, reader, asyncio.get_running_loop())

    async def to_client(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    lines = [b"HTTP/1.1 101 Switching Protocols", *map(b": ".join, response.headers.raw), b"", b""]
    writer.write(b"\r\n".join(lines))
    ways = (reader.read, upstream.write), (upstream.read, to_client)
    copies = [asyncio.create_task(_copy(*way)) for way in ways]
    try:
        await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for copy in copies:
            copy.cancel()
        writer.close()


async def _copy(
    read: Callable[[int], Awaitable[bytes]], write: Callable[[bytes], Awaitable[None]]
) -> None:
    with suppress(Exception):  # However a side breaks off, the tunnel is over.
        while data := await read(65536):
            await write(data)
