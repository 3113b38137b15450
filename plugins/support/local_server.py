"""The HTTP servers through which a program reaches one trial: on loopback, behind a token.

Import this module on use, because its libraries load slowly.
"""

import asyncio
import secrets
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nfrspec.api import InfraError, describe, keep_secret

HOST = "127.0.0.1"
TOKEN_HEADERS = ("authorization", "x-api-key", "api-key")  # OpenAI's, Anthropic's and Azure's
# Gives a Starlette response, or any other ASGI app, which gets uvicorn's own `send`.
Handler = Callable[[Request], Awaitable[ASGIApp]]


@dataclass(frozen=True)
class Endpoint:
    url: str
    port: int
    token: str = field(repr=False)  # to be sent in one of `TOKEN_HEADERS`
    certificate: str = ""  # with TLS, the PEM text that a client must trust

    @property
    def url_with_token(self) -> str:
        """For a client that can be given nothing but an address. Handlers see the plain path."""
        return f"{self.url}/{self.token}"


@dataclass(frozen=True)
class Place:
    """Where to serve, if not on a free port of loopback with a new token."""

    host: str = HOST
    port: int = 0
    token: str = field(default="", repr=False)
    tls: ssl.SSLContext | None = None


@asynccontextmanager
async def serve(
    handler: Handler, *, tls: bool = False, grace_seconds: float = 0, place: Place | None = None
) -> AsyncIterator[Endpoint]:
    """Serve on a free port with a new token. On exit both die.

    Requests that are under way then are cancelled, after `grace_seconds`. A fault in the handler
    is ours, so it is raised on exit as an `InfraError`.
    """
    place = place or Place()
    token = place.token or secrets.token_hex(24)
    keep_secret(token)
    faults: list[Exception] = []

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if admitted := _admitted(scope, token):
                await (await handler(Request(admitted, receive, send)))(admitted, receive, send)
            else:
                await refusal(401, "this is not the token of this trial")(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            faults.append(error)
            raise

    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=3600,  # A client must not lose a request to a connection that we close.
    )
    config.load()
    config.ssl, certificate = _identity() if tls else (place.tls, "")
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    family, host = (
        (socket.AF_INET6, f"[{place.host}]") if ":" in place.host else (socket.AF_INET, place.host)
    )
    # Naming the protocol makes asyncio turn Nagle's algorithm off, which would hold chunks back.
    with socket.socket(family, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(place.port))
        listener.bind((place.host, place.port))
        port = listener.getsockname()[1]
        await server.startup([listener])  # Not `serve`, which would take over Ctrl-C.
        try:
            scheme = "https" if config.ssl else "http"
            yield Endpoint(f"{scheme}://{host}:{port}", port, token, certificate)
        finally:
            fault = faults[0] if faults else None
            await _stop(server, grace_seconds)
            task = asyncio.current_task()
            if fault and task and not task.cancelling():
                raise InfraError(f"a proxy broke: {describe(fault)}") from fault


def _admitted(scope: Scope, token: str) -> Scope | None:
    """The request if it has the token, which is then no part of its path."""

    def fits(given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), token.encode())

    first, _, rest = scope["path"].removeprefix("/").partition("/")
    if fits(first):
        raw = scope["raw_path"][1:].partition(b"/")[2]
        return {**scope, "path": f"/{rest}", "raw_path": b"/" + raw}
    headers = Headers(scope=scope)
    keys = (headers.get(name, "").rpartition(" ")[2] for name in TOKEN_HEADERS)
    return scope if any(map(fits, keys)) else None


def refusal(status: int, message: str) -> JSONResponse:
    """An error in a form whose message both OpenAI's and Kubernetes' clients show."""
    kubernetes = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status}
    return JSONResponse({**kubernetes, "message": message, "error": {"message": message}}, status)


async def _stop(server: uvicorn.Server, grace_seconds: float) -> None:
    for listening in server.servers:
        listening.close()
    for connection in list(server.server_state.connections):
        connection.transport.abort()
    requests = list(server.server_state.tasks)
    try:
        if requests and grace_seconds:
            await asyncio.wait(requests, timeout=grace_seconds)
    finally:
        for request in requests:
            request.cancel()
    await asyncio.gather(*requests, return_exceptions=True)


@cache
def _identity() -> tuple[ssl.SSLContext, str]:
    """A self-signed certificate for this process. kubectl sends a token only over TLS."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=nfrspec"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=90))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), False)
        .sign(key, hashes.SHA256())
        .public_bytes(forms.Encoding.PEM)
    )
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:  # The ssl module reads keys only from files.
        file.write(private + certificate)
        file.flush()
        context.load_cert_chain(file.name)
    return context, certificate.decode()
