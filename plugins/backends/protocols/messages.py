"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterator

from nfrspec.api import Json, Message, Reply, Request, ToolCall, Usage
from nfrspec.plugins.backends.protocols import wire
from nfrspec.plugins.backends.protocols.reader import Reader, count
from nfrspec.plugins.backends.protocols.wire import objects
from nfrspec.plugins.support.json_tree import dig

VERSION = {"anthropic-version": "2023-06-01"}
_PROMPT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_DELTAS = {
    "text": "text",
    "thinking": "thinking",
    "signature": "signature",
    "partial_json": "input",
}


class MessagesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._counts: Json = {}

    def _read_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                for key, field in _DELTAS.items():
                    if piece := event["delta"].get(key):
                        self._deltas[event["index"], field].append(piece)
                        self.pieces += key != "signature"
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                self.pieces += any(map(block.get, ("name", "text", "thinking")))
            case "message_start":  # Its count of output is a stand-in.
                self._count((event["message"].get("usage") or {}) | {"output_tokens": None})
            case "message_delta":
                self._finish = str(dig(event, "delta", "stop_reason") or self._finish)
                self._count(event.get("usage") or {})
            case "message_stop":
                self.done, self._finish = True, self._finish or "stop" * bool(self.pieces)

    def _read_document(self, whole: Json) -> None:
        self._blocks = dict(enumerate(objects(whole["content"])))
        self._finish = str(whole.get("stop_reason") or "stop" * bool(self._blocks))
        self._count(whole.get("usage") or {})

    def _count(self, usage: Json) -> None:
        """Counts are running totals. Some servers give zeros for those that they do not repeat."""
        repeats_prompt = any(map(usage.get, _PROMPT))
        counts = self._counts = self._counts | {
            key: value
            for key, value in usage.items()
            if value is not None and (repeats_prompt or key not in _PROMPT)
        }
        fresh, read, written = (count(counts.get(key)) for key in _PROMPT)
        if fresh is not None or counts.get("output_tokens"):
            self._usage = Usage(
                # Here alone, the count of input leaves the cache out.
                input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
                output_tokens=count(counts.get("output_tokens")),
                reasoning_tokens=count(dig(counts, "output_tokens_details", "thinking_tokens")),
                cached_tokens=read,
                cache_write_tokens=written,
                long_cache_write_tokens=count(
                    dig(counts, "cache_creation", "ephemeral_1h_input_tokens")
                ),
            )

    def _said(self) -> tuple[str, list[ToolCall], Json]:
        for (index, field), pieces in self._deltas.items():
            block = self._blocks.setdefault(index, {"type": field})
            begun = block.get(field) if field != "input" else ""
            block[field] = (begun or "") + "".join(pieces)
        blocks = list(self._blocks.values())
        return wire.text_of(blocks), _calls_of(blocks), {"content": blocks}


def _calls_of(blocks: list[Json]) -> list[ToolCall]:
    uses = (block for block in blocks if block.get("type") == "tool_use")
    return [wire.call_of(use.get("id"), use.get("name"), use.get("input")) for use in uses]


def _body(request: Request, streamed: bool) -> Json:
    turns: list[Json] = []
    for message in request.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role != "system" and (blocks := list(_blocks(message))):
            if not turns or turns[-1]["role"] != role:  # The results of one turn are one message.
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    sent: Json = {"messages": turns, "stream": streamed}
    if system := "\n\n".join(m.text for m in request.messages if m.role == "system"):
        sent["system"] = system
    if request.tools:
        sent["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    return sent


def _blocks(message: Message) -> Iterator[Json]:
    """An assistant's blocks go back as they came, unless the agent has reworded the message."""
    if message.answers:
        yield {"type": "tool_result", "tool_use_id": message.answers.id, "content": message.text}
        return
    came, uses = message.extra.get("content", []), [_use(call) for call in message.calls]
    if came and wire.text_of(came).strip() == message.text and len(_calls_of(came)) == len(uses):
        kept = (b for b in came if b.get("type") != "text" or wire.text_of([b]).strip())
        yield from (b | uses.pop(0) if b.get("type") == "tool_use" else b for b in kept)
        return
    yield from (block for block in came if str(block.get("type")).endswith("thinking"))
    if message.text.strip():  # The API refuses an empty block.
        yield {"type": "text", "text": message.text}
    yield from uses


def _use(call: ToolCall) -> Json:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


def _request(sent: Json) -> Request:
    system = wire.prompt_of(sent.get("system"))
    messages = [Message("system", system)] if system else []
    for turn in objects(sent.get("messages")):
        content = turn.get("content")
        if turn.get("role") == "assistant":
            messages.append(
                Message("assistant", wire.text_of(content), _calls_of(objects(content)))
            )
            continue
        for block in objects(content):
            if block.get("type") == "tool_result":
                result = wire.result_of(block.get("tool_use_id"), block.get("content"), messages)
                messages.append(result)
        if text := wire.prompt_of(content):
            messages.append(Message("system" if turn.get("role") == "system" else "user", text))
    return Request(messages, wire.offers_of(objects(sent.get("tools")), "input_schema"))


def _response(reply: Reply, sent: Json) -> bytes:
    blocks = list(_blocks(Message("assistant", reply.text, reply.calls)))
    unusual = {"length": "max_tokens", "content_filter": "refusal"}
    reason = unusual.get(reply.finish, "tool_use" if reply.calls else "end_turn")
    stop = {"stop_reason": reason, "stop_sequence": None}
    read, written = reply.usage.cached_tokens or 0, reply.usage.cache_write_tokens or 0
    fresh = max((reply.usage.input_tokens or 0) - read - written, 0)
    usage = dict(zip(_PROMPT, (fresh, read, written), strict=True))
    usage["output_tokens"] = reply.usage.output_tokens or 0
    head: Json = {"id": wire.new_id("msg"), "type": "message", "role": "assistant", "usage": usage}
    head |= {"model": sent["model"], "content": [], "stop_reason": None}
    if not sent.get("stream"):
        return wire.document(head | stop | {"content": blocks})
    steps = [step | {"index": n} for n, block in enumerate(blocks) for step in _steps(block)]
    end = {"type": "message_delta", "delta": stop, "usage": usage}
    start = {"type": "message_start", "message": head}
    return wire.stream([start, *steps, end, {"type": "message_stop"}])


def _steps(block: Json) -> Iterator[Json]:
    if block["type"] == "text":
        yield {"type": "content_block_start", "content_block": block | {"text": ""}}
        delta = {"type": "text_delta", "text": block["text"]}
    else:
        yield {"type": "content_block_start", "content_block": block | {"input": {}}}
        delta = {"type": "input_json_delta", "partial_json": wire.document(block["input"]).decode()}
    yield {"type": "content_block_delta", "delta": delta}
    yield {"type": "content_block_stop"}


def _error(error: Json) -> Json:
    return {"type": "error", "error": error}


MESSAGES = wire.Api("messages", MessagesReader, _body, _request, _response, _error)
