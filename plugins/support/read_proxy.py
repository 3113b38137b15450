"""Lets an agent read from an HTTP service. Each request passes the gate, and none may write.

`tool_for` serves built-in agents and MCP, and `gated` serves programs that want an address.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote, urlencode

from nfrspec.api import (
    Access,
    ActionGate,
    InfraError,
    Json,
    Result,
    Tool,
    ToolError,
    describe,
    matches,
    object_schema,
)

if TYPE_CHECKING:
    import httpx

MAX_REQUEST, MAX_REPLY = 2**20, 32 * 2**20  # bytes
MAX_CHARACTERS = 30_000  # of a reply, for an agent that calls the tool
_TEXT = {"type": "string"}
_REQUEST = object_schema(
    dict.fromkeys(("method", "path", "query", "body"), _TEXT), "method", "path"
)
_ARGUMENTS = object_schema(
    {
        "path": {"type": "string", "pattern": "^/", "description": "The path to GET."},
        "parameters": {
            "type": "object",
            "additionalProperties": {"type": ["string", "number", "boolean", "array"]},
            "description": "The query's parameters, not encoded.",
        },
    },
    "path",
)
_CODES = {"malformed": 400, "denied": 403, "error": 502}


class Read(NamedTuple):
    method: str
    path: str  # decoded
    query: str = ""  # as it was sent
    body: str = ""
    content_type: str = ""


class Reply(NamedTuple):
    code: int
    body: bytes
    content_type: str = "application/json"


@dataclass(frozen=True)
class Service:
    name: str  # of the tool, in tool sets and in the record
    description: str
    answer: Callable[[Read], Awaitable[Reply]]  # such as `partial(forwarded, client)`
    kind: str = "telemetry"  # for permissions, whose verb is `get`
    paths: Sequence[str] = ("*",)  # patterns of those that may be read
    posts: Sequence[str] = ()  # patterns of those at which a POST only asks
    prepare: Callable[[], Awaitable[None]] | None = None  # before each read, off the agent's clock

    def only_reads(self, read: Read) -> bool:
        allowed = {"GET": self.paths, "HEAD": self.paths, "POST": self.posts}
        return matches(read.path, allowed.get(read.method, ()))


async def forwarded(client: "httpx.AsyncClient", read: Read) -> Reply:
    """Ask the service at the client's `base_url`, with the client's credentials."""
    import httpx

    url = quote(read.path, errors="replace") + f"?{read.query}" * bool(read.query)
    headers = {"Content-Type": read.content_type} if read.content_type else {}
    content, body = read.body.encode(errors="replace"), bytearray()
    try:
        async with client.stream(read.method, url, content=content, headers=headers) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY:
                    raise ToolError("the answer is too large: ask for less")
    except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError) as error:
        raise ToolError(f"this request cannot be sent: {error}") from error
    except httpx.ReadTimeout as error:
        raise ToolError("the answer took too long: ask for less") from error
    except httpx.HTTPError as error:
        raise InfraError(f"the service does not answer: {error!r}") from error
    return Reply(response.status_code, bytes(body), response.headers.get("content-type", ""))


def tool_for(service: Service) -> Tool:
    async def relay(gate: ActionGate, arguments: Json) -> Result:
        path, _, given = arguments["path"].partition("?")
        more = urlencode(arguments.get("parameters", {}), doseq=True, errors="replace")
        read = Read("GET", unquote(path), "&".join(filter(None, (given, more))))
        return (await _perform(service, gate, read))[0]

    async def unused(arguments: Json) -> None:
        """The relay puts a tool of its own through the gate."""

    access = Access("get", service.kind)
    return Tool(service.name, service.description, _ARGUMENTS, unused, access, relay=relay)


@asynccontextmanager
async def gated(service: Service, gate: ActionGate) -> AsyncIterator[str]:
    """Yield the service's address for one trial. It holds the token, so it needs no header."""
    from starlette.requests import Request
    from starlette.responses import Response

    from nfrspec.plugins.support.local_server import refusal, serve

    async def handle(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_REQUEST:
                return refusal(413, "the request is too large")
        query, form = request.scope["query_string"], request.headers.get("content-type", "")
        texts = (data.decode(errors="replace") for data in (query, body))
        read = Read(request.method, request.scope["path"], next(texts), next(texts), form)
        try:
            result, reply = await _perform(service, gate, read)
        except Exception as error:  # The gate raises only once it has ended the trial.
            return refusal(503, f"the trial is over: {describe(error)}")
        if reply and result.status in ("ok", "error"):
            response = Response(reply.body, reply.code, {"Content-Type": reply.content_type})
        else:
            response = refusal(_CODES.get(result.status, 503), str(result.value))
        if result.notice:
            response.headers["Warning"] = f"299 - {json.dumps(result.notice)}"
        return response

    async with serve(handle) as endpoint:
        yield endpoint.url_with_token


async def _perform(service: Service, gate: ActionGate, read: Read) -> tuple[Result, Reply | None]:
    replies: list[Reply] = []
    reads = service.only_reads(read)

    async def prepare(arguments: Json) -> None:
        if service.prepare and reads:
            await service.prepare()

    async def run(arguments: Json) -> str:
        if not reads:
            raise ToolError(f"{service.name} can only be read")
        replies.append(reply := await service.answer(read))
        text = reply.body[: 4 * MAX_CHARACTERS + 4].decode(errors="replace")
        if len(text) > MAX_CHARACTERS:
            text = f"{text[:MAX_CHARACTERS]}\n[cut: ask for less]"
        if reply.code >= 400:
            raise ToolError(f"{reply.code}: {text}")
        return text

    given = {"method": read.method, "path": read.path, "query": read.query, "body": read.body}
    arguments = {name: text[:MAX_CHARACTERS] for name, text in given.items() if text}
    if not any(offer.name == service.name for offer in gate.tools):
        return gate.refuse(service.name, arguments, f"the tool set has no {service.name}"), None
    steps = read.path.replace("\\", "/").removesuffix("/").split("/")[1:]
    if any(step.partition(";")[0] in ("", ".", "..") for step in steps):
        return gate.refuse(
            service.name, arguments, "the path has an empty or a relative step"
        ), None
    # No wildcard grants what is not governed, so the gate denies it and counts the attempt.
    access = Access("get" if reads else "write", service.kind, governed=reads)
    result = await gate.perform(Tool(service.name, "", _REQUEST, run, access, prepare), arguments)
    return result, next(iter(replies), None)
