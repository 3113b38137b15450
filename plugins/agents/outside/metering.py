"""Puts another program's model calls through the meter, in whichever API it makes them."""

import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from nfrspec.api import (
    AgentError,
    InfraError,
    Json,
    Message,
    ModelMeter,
    Reply,
    TransientError,
    describe,
    redact,
)
from nfrspec.plugins.agents.outside.provider_reach import provider_reach
from nfrspec.plugins.backends.base import APIS, with_call_ids
from nfrspec.plugins.backends.endpoint import LARGEST_BODY
from nfrspec.plugins.backends.failures import Rejected, error_in
from nfrspec.plugins.backends.protocols import chat, embeddings, wire
from nfrspec.plugins.support import local_server
from nfrspec.plugins.support.json_tree import dig

# A program may leave once it has the text, just before the server reports the tokens.
_GRACE_SECONDS = 5
_PATHS = (*APIS, embeddings.PATH)
_PASSED_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
_STREAM_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
Serve = Callable[..., AbstractAsyncContextManager[local_server.Endpoint]]


@dataclass
class _Proxy:
    """One trial's calls."""

    meter: ModelMeter
    note: Callable[[str], None]
    contained: bool
    used: bool = False
    answered: bool = False  # a model has replied
    unserved: str = ""  # why a call found no such API or model
    renamed: set[str] = field(default_factory=set)  # names that led to the backend's own model
    failing: set["_Call"] = field(default_factory=set)  # calls that are being tried again
    replies: dict[str, Reply] = field(default_factory=dict)  # of `complete`, by their first call

    async def handle(self, request: Request) -> ASGIApp:
        route = request.url.path.rstrip("/")
        if request.method == "GET" and "/models/" in f"{route}/":
            return self._listing(route.partition("/models/")[2])
        path = next((path for path in _PATHS if route.endswith(f"/{path}")), None)
        if request.method != "POST" or not path:
            message = f"nfrspec serves /{', /'.join(_PATHS)} and /models, not {route}"
            self.unserved = message if route.endswith("/completions") else self.unserved
            return local_server.refusal(404, message)
        try:
            body = await _body_of(request)
        except Rejected as error:
            return local_server.refusal(error.status, str(error))
        if self.contained and (reach := provider_reach(body)):
            self.note(
                "A contained agent asked its model's provider to search, fetch or run something. "
                "That leads out of the sandbox, so those calls were refused."
            )
            return local_server.refusal(400, f"a contained agent may not use {reach}")
        self.used |= path in APIS
        headers = {
            name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers
        }
        return _Call(self, path, body | {"model": self._model(path, body.get("model"))}, headers)

    def _listing(self, name: str) -> Response:
        """In a form that the clients of both OpenAI and Anthropic read."""
        backend = self.meter.backend
        models = [
            {"id": model, "object": "model", "type": "model", "created": 0, "owned_by": "nfrspec"}
            for model in ([name] if name else [backend.model, *backend.other_models])
        ]
        return JSONResponse(models[0] if name else {"object": "list", "data": models})

    def _model(self, path: str, asked: object) -> str:
        """The spec chooses the model, so that an agent cannot swap it for a better one."""
        backend, name = self.meter.backend, str(asked or self.meter.backend.model)
        for spelling in (name, name.partition("/")[2]):  # LiteLLM's names begin with a provider.
            if spelling in backend.other_models:
                return spelling
        if path == embeddings.PATH:
            return name
        self.renamed.add(name.rpartition("/")[2])
        if len(self.renamed) > 1:
            self.note(
                f"An outside agent asked for several models, and got {backend.model} for all. "
                "To let it have the others, list them in the backend's `other_models`."
            )
        return backend.model

    def close(self, abandoned: bool, contained: bool) -> None:
        """However the agent ended, it has not failed if it was left without a model."""
        if abandoned:
            raise InfraError("the agent stopped waiting while the model server was failing")
        if not self.used and not contained:
            self.meter.bypassed("the agent never used the metering proxy")
            self.note(
                f"In some trials an outside agent never called {self.meter.backend.model} through "
                "nfrspec. It may have another way to a model, so its calls, tokens and cost there "
                "are unknown."
            )
        if self.unserved and not self.answered:
            raise InfraError(self.unserved)


@asynccontextmanager
async def served(
    meter: ModelMeter,
    note: Callable[[str], None],
    serve: Serve = local_server.serve,
    contained: bool = False,
) -> AsyncIterator[local_server.Endpoint]:
    """A `contained` agent has no other way to a model."""
    proxy, abandoned = _Proxy(meter, note, contained), False
    try:
        async with serve(proxy.handle, grace_seconds=_GRACE_SECONDS) as endpoint:
            try:
                yield endpoint
            finally:
                abandoned = bool(proxy.failing)
    except Exception:
        proxy.close(abandoned, contained)
        raise
    proxy.close(abandoned, contained)


async def _body_of(request: Request) -> Json:
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > LARGEST_BODY:
            raise Rejected(f"the request is over the limit of {LARGEST_BODY >> 20} MB", 413)
    try:
        body = json.loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict) or not isinstance(body.get("stream_options") or {}, dict):
        raise Rejected("the request and its stream_options must be JSON objects")
    if body.get("background"):
        raise Rejected("nfrspec cannot meter a response that is made in the background")
    return body


class _Call:
    """One request of the agent's, with all the tries that it takes."""

    def __init__(self, proxy: _Proxy, path: str, body: Json, headers: Mapping[str, str]) -> None:
        self._proxy, self._path, self._body, self._headers = proxy, path, body, headers
        self._api = APIS.get(path)  # Embeddings have none.
        self._streamed = bool(self._api and body.get("stream"))
        self._held = bytearray()
        self._has_output = self._begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send, api = send, self._api
        try:
            await self._proxy.meter.measure(
                self._once,
                prompt=(lambda: api.request(self._body).messages) if api else None,
                model=self._body["model"],
                embedding=not api,
            )
        except Exception as error:  # Anything but the agent's own bad request has ended the trial.
            status, body = self._refusal(error)
            if self._begun:
                await self._pass_on(b"\n" + wire.stream([body]), more=False)
            else:
                await JSONResponse(body, status)(scope, receive, send)
            return
        finally:
            self._proxy.failing.discard(self)
        self._proxy.answered |= bool(api)
        if self._streamed:
            await self._pass_on(self._held, more=False)
        else:
            await Response(bytes(self._held), media_type="application/json")(scope, receive, send)

    async def _once(self, on_token: Callable[[], None]) -> Reply:
        def on_output() -> None:
            if self._streamed:
                self._has_output = True
                on_token()

        self._held.clear()
        self._has_output, backend = False, self._proxy.meter.backend
        try:
            reply = await backend.relay(
                self._path, self._body, self._headers, on_output, self._sink
            )
            return reply or await self._complete(on_output)
        except Rejected as error:
            if error.status in (404, 405) or error.status < 400:
                self._proxy.unserved = f"the agent calls /{self._path}, and {error}"
                if not self._api:
                    self._proxy.note(f"The server of {backend.model} gave an agent no embeddings.")
            raise AgentError(str(error)) from error
        except TransientError as error:
            if self._begun:  # The agent has half of a reply, which no retry can complete.
                raise InfraError(f"the model's stream broke off: {error}") from error
            self._proxy.failing.add(self)
            raise

    async def _complete(self, on_token: Callable[[], None]) -> Reply:
        """Serve the call from a backend that speaks no API, only nfrspec's own messages."""
        meter, replies = self._proxy.meter, self._proxy.replies
        if not self._api or self._body["model"] != meter.backend.model:
            raise Rejected(f"this backend has no model but {meter.backend.model}", 404)
        if self._body.get("previous_response_id"):
            raise Rejected("this backend keeps no responses; send the whole conversation")

        def with_state(message: Message) -> Message:
            made = replies.get(message.calls[0].id) if message.calls else None
            same = made and [c.arguments for c in made.calls] == [
                c.arguments for c in message.calls
            ]
            return (
                replace(message, calls=made.calls, extra=made.extra) if made and same else message
            )

        request = self._api.request(self._body)
        request = replace(request, messages=[*map(with_state, request.messages)], seed=meter.seed)
        reply = with_call_ids(await meter.backend.complete(request, on_token), request)
        replies |= {call.id: reply for call in reply.calls[:1]}
        self._held += self._api.response(reply, self._body)
        return reply

    async def _sink(self, data: bytes) -> None:
        """Hold what comes before the first output, so that a failure there can be tried again."""
        self._held += data
        if self._has_output and b"\n" in data:
            end = self._held.rfind(b"\n") + 1
            lines, self._held = self._held[:end], self._held[end:]
            await self._pass_on(lines)

    async def _pass_on(self, data: bytes | bytearray, more: bool = True) -> None:
        if not self._begun:
            self._begun = True
            self._proxy.failing.discard(self)
            await self._send(
                {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
            )
        if self._api is chat.CHAT and not dig(self._body, "stream_options", "include_usage"):
            data = b"".join(line for line in data.splitlines(True) if not chat.is_count(line))
        await self._send({"type": "http.response.body", "body": bytes(data), "more_body": more})

    def _refusal(self, error: Exception) -> tuple[int, Json]:
        """The status is one that no client tries again, and the server's own codes are kept."""
        status, said = 400, {"type": "invalid_request_error"}
        if isinstance(cause := error.__cause__, Rejected):
            status = cause.status if cause.status in (404, 405, 413, 422) else status
            given = error_in(redact(cause.body))
            said |= {key: given[key] for key in ("type", "code", "param") if dig(given, key)}
        return status, (self._api or chat.CHAT).error(said | {"message": redact(describe(error))})
