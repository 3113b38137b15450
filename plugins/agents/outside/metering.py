"""An OpenAI-compatible endpoint that puts another program's model calls through the meter."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from nfrspec.api import AgentError, InfraError, Json, Meter, Reply, TransientError, describe, redact
from nfrspec.plugins.backends.base import HttpBackend
from nfrspec.plugins.backends.failures import Rejected
from nfrspec.plugins.loopback import Endpoint, refusal, serve

# A program may leave once it has the text, just before the server reports the tokens.
_GRACE_SECONDS = 5
_OTHER_APIS = ("/responses", "/v1/completions", "/messages")
_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]


@asynccontextmanager
async def served(meter: Meter, note: Callable[[str], None]) -> AsyncIterator[Endpoint]:
    backend, used, other_api = meter.backend, False, ""
    failing: set[Send] = set()  # the calls that are being tried again
    if not isinstance(backend, HttpBackend):
        raise InfraError("an outside agent needs an `openai` or `ollama` backend")

    async def handle(request: Request) -> ASGIApp:
        nonlocal used, other_api
        path = request.url.path.rstrip("/")
        if request.method == "GET" and path.endswith("/models"):
            model = {"id": backend.model, "object": "model", "created": 0, "owned_by": "nfrspec"}
            return JSONResponse({"object": "list", "data": [model]})
        if request.method != "POST" or not path.endswith("/chat/completions"):
            other_api = path if path.endswith(_OTHER_APIS) else other_api
            return refusal(404, f"nfrspec serves /v1/chat/completions and /v1/models, not {path}")
        try:
            body = await request.json()
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict) or not isinstance(body.get("stream_options") or {}, dict):
            return refusal(400, "the request and its stream_options must be JSON objects")
        used = True
        return partial(_relay, meter, backend, body, failing)

    async with serve(handle, grace_seconds=_GRACE_SECONDS) as endpoint:
        yield endpoint
        if failing:
            raise InfraError("the agent stopped waiting while the model server was failing")
    if not used:
        meter.bypassed("the agent never used the metering proxy")
        note(
            f"In some trials an outside agent never called {backend.model} through nfrspec. It may "
            "have another way to a model, so its calls, tokens and cost there are unknown."
        )
    if other_api and not used:  # It was left without a model, which is not its failure.
        raise InfraError(f"the agent calls {other_api}, and nfrspec serves only chat completions")


async def _relay(
    meter: Meter,
    backend: HttpBackend,
    body: Json,
    failing: set[Send],
    scope: Scope,
    receive: Receive,
    send: Send,
) -> None:
    held, streaming = bytearray(), False
    wants_usage = (body.get("stream_options") or {}).get("include_usage")

    async def pass_on(data: bytes, more: bool = True) -> None:
        nonlocal streaming
        if not streaming:
            streaming = True
            failing.discard(send)
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        await send({"type": "http.response.body", "body": data, "more_body": more})

    async def sink(chunk: bytes) -> None:
        held.extend(chunk)
        if body.get("stream") and (end := held.rfind(b"\n") + 1):
            lines, held[:] = held[:end].splitlines(keepends=True), held[end:]
            await pass_on(b"".join(line for line in lines if wants_usage or not _is_usage(line)))

    async def once(on_token: Callable[[], None]) -> Reply:
        held.clear()
        try:
            return await backend.relay(body, on_token if body.get("stream") else lambda: None, sink)
        except Rejected as error:
            raise AgentError(str(error)) from error
        except TransientError as error:
            if streaming:  # The agent has half of a reply, which no retry can complete.
                raise InfraError(f"the model's stream broke off: {error}") from error
            failing.add(send)
            raise

    try:
        await meter.measure(once)
    except Exception as error:  # Anything but the agent's own bad request has ended the trial.
        answer = refusal(400, redact(describe(error)))
        if streaming:
            await pass_on(b"\ndata: " + bytes(answer.body) + b"\n\n", more=False)
        else:
            await answer(scope, receive, send)
        return
    finally:
        failing.discard(send)
    if body.get("stream"):
        await pass_on(bytes(held), more=False)
    else:
        await Response(bytes(held), media_type="application/json")(scope, receive, send)


def _is_usage(line: bytearray) -> bool:
    """The chunk that only the meter asked for. It has no choices, which trips many clients."""
    if b'"usage"' not in line or not line.startswith(b"data:"):
        return False
    try:
        chunk = json.loads(line[5:])
    except ValueError:
        return False
    return isinstance(chunk, dict) and bool(chunk.get("usage")) and not chunk.get("choices")
