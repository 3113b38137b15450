"""What a protocol provides, and the pieces of JSON that all of them have."""

import json
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from nfrspec.api import Json, Message, Offer, Reply, Request, ToolCall
from nfrspec.plugins.backends.protocols.reader import Reader, arguments_of


@dataclass(frozen=True)
class Api:
    """A protocol from both sides: as nfrspec calls a server, and as an agent calls nfrspec."""

    path: str  # below a backend's base_url
    reader: Callable[[], Reader]
    body: Callable[
        [Request, bool], Json
    ]  # of a request to stream or not, without model and sampling
    request: Callable[[Json], Request]  # the reverse, which passes over what it cannot read
    response: Callable[[Reply, Json], bytes]  # the body that gives this reply to that request
    error: Callable[[Json], Json]  # the body, or the event, around an error's message and type


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: Any) -> str:
    """Content is text, or a list of parts. Pictures and thinking have no `text`."""
    if isinstance(content, str):
        return content
    return "".join(str(part.get("text") or part.get("refusal") or "") for part in objects(content))


def prompt_of(content: Any) -> str:
    """As `text_of`, for a prompt, whose parts are paragraphs."""
    parts = [content] if isinstance(content, str) else [text_of([p]) for p in objects(content)]
    return "\n".join(filter(None, parts))


def call_of(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    return ToolCall(str(call_id or ""), str(name or ""), arguments_of(arguments))


def result_of(call_id: Any, content: Any, earlier: Sequence[Message]) -> Message:
    """A tool's result, with the call that it answers."""
    calls = (call for message in reversed(earlier) for call in message.calls)
    answered = next((call for call in calls if call.id == call_id), call_of(call_id, "", {}))
    return Message("tool", prompt_of(content), answers=answered)


def offers_of(tools: Iterable[Any], schema_key: str) -> list[Offer]:
    return [
        Offer(str(tool["name"]), str(tool.get("description") or ""), tool.get(schema_key) or {})
        for tool in tools
        if isinstance(tool, dict) and tool.get("name")
    ]


def arguments_text(call: ToolCall) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def document(body: Json) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def stream(events: Iterable[Json]) -> bytes:
    """Server-sent events, each named after its `type` if it has one."""
    named = ((f"event: {e['type']}\n" if "type" in e else "", document(e)) for e in events)
    return b"".join(b"%sdata: %s\n\n" % (name.encode(), data) for name, data in named)


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
