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
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from nfrspec.api import InfraError, describe, keep_secret

HOST = "127.0.0.1"
# Gives a Starlette response, or any other ASGI app, which gets uvicorn's own `send`.
Handler = Callable[[Request], Awaitable[ASGIApp]]


@dataclass(frozen=True)
class Endpoint:
    url: str
    port: int
    token: str = field(repr=False)  # to be sent as `Authorization: Bearer <token>`
    certificate: str = ""  # with TLS, the PEM text that a client must trust


@asynccontextmanager
async def serve(
    handler: Handler, *, tls: bool = False, grace_seconds: float = 0
) -> AsyncIterator[Endpoint]:
    """Serve on a free port with a new token. On exit both die.

    Requests that are under way then are cancelled, after `grace_seconds`. A fault in the handler
    is ours, so it is raised on exit as an `InfraError`.
    """
    token = secrets.token_hex(24)
    keep_secret(token)
    faults: list[Exception] = []

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive, send)
        given = request.headers.get("authorization", "").partition(" ")[2]
        try:
            if secrets.compare_digest(given.encode(), token.encode()):
                await (await handler(request))(scope, receive, send)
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
    config.ssl, certificate = _identity() if tls else (None, "")
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    # Naming the protocol makes asyncio turn Nagle's algorithm off, which would hold chunks back.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind((HOST, 0))
        port = listener.getsockname()[1]
        await server.startup([listener])  # Not `serve`, which would take over Ctrl-C.
        try:
            yield Endpoint(f"http{'s' * tls}://{HOST}:{port}", port, token, certificate)
        finally:
            fault = faults[0] if faults else None
            await _stop(server, grace_seconds)
            task = asyncio.current_task()
            if fault and task and not task.cancelling():
                raise InfraError(f"a proxy broke: {describe(fault)}") from fault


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
