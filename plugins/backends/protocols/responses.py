"""OpenAI's Responses API."""

from collections.abc import Iterator
from dataclasses import replace

from nfrspec.api import Json, Message, Reply, Request, ToolCall, Usage
from nfrspec.plugins.backends.protocols import wire
from nfrspec.plugins.backends.protocols.reader import ErrorInReply, Reader, count
from nfrspec.plugins.backends.protocols.wire import objects
from nfrspec.plugins.support.json_tree import dig

_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_CALLS = ("function_call", "custom_tool_call")


class ResponsesReader(Reader):
    """Deltas give the timing. What was said is in the finished items."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._texts: list[str] = []

    def _read_event(self, event: Json) -> None:
        kind = event.get("type") or ""
        if kind.endswith(".delta") and event.get("delta"):
            self.pieces += 1
            self._showed_thinking |= kind == "response.reasoning_text.delta"  # not a summary
            if kind == "response.output_text.delta":
                self._texts.append(event["delta"])
        elif kind == "response.output_item.added":
            self.pieces += dig(event, "item", "type") in _CALLS
        elif kind == "response.output_item.done":
            self._items.append(item := event["item"])
            self.pieces += not self.pieces and item.get("type") in ("message", *_CALLS)
        elif kind in _ENDS:
            self._read_document({"status": kind.partition(".")[2]} | event["response"])

    def _read_document(self, whole: Json) -> None:
        if whole.get("error") or whole.get("status") == "failed":
            raise ErrorInReply(whole.get("error") or "the response failed")
        output = objects(whole.get("output"))
        # Some servers leave the output out of the last event, and some send it only there.
        self._items = output if len(output) >= len(self._items) else self._items
        status = whole.get("status") or ("completed" if "output" in whole else "")
        if status == "incomplete":
            status = dig(whole, "incomplete_details", "reason") or "length"
        self.done, self._finish = True, "" if status in ("queued", "in_progress") else str(status)
        usage = whole.get("usage") or {}
        if any(map(usage.get, ("input_tokens", "output_tokens", "total_tokens"))):
            prompt = usage.get("input_tokens_details")
            self._usage = Usage(
                input_tokens=count(usage.get("input_tokens")),
                output_tokens=count(usage.get("output_tokens")),
                total_tokens=count(usage.get("total_tokens")),
                reasoning_tokens=count(dig(usage, "output_tokens_details", "reasoning_tokens")),
                cached_tokens=count(dig(prompt, "cached_tokens")),
                cache_write_tokens=count(dig(prompt, "cache_write_tokens")),
                long_cache_write_tokens=count(
                    dig(prompt, "cache_write_tokens_details", "ttl_12h_tokens")
                ),
            )

    def _said(self) -> tuple[str, list[ToolCall], Json]:
        calls = [_call_of(item) for item in self._items if item.get("type") in _CALLS]
        if calls and self._finish == "completed":
            self._finish = "tool_calls"
        return _text_of(self._items) or "".join(self._texts), calls, {"output": self._items}


def _text_of(items: list[Json]) -> str:
    """A model's remarks on the way are no part of its answer, if it has one."""
    messages = [item for item in items if item.get("type") == "message"]
    final = [item for item in messages if item.get("phase") == "final_answer"]
    return "\n".join(wire.text_of(item.get("content")) for item in final or messages)


def _call_of(item: Json) -> ToolCall:
    arguments = item.get("arguments", item.get("input"))
    return wire.call_of(item.get("call_id") or item.get("id"), item.get("name"), arguments)


def _body(request: Request, streamed: bool) -> Json:
    items = [item for message in request.messages for item in _items(message)]
    # The server keeps nothing, so reasoning comes sealed and goes back with the next call.
    sent: Json = {"input": items, "stream": streamed, "store": False}
    sent["include"] = ["reasoning.encrypted_content"]
    if request.tools:
        sent["tools"] = [
            {"type": "function", "name": tool.name, "description": tool.description}
            | {"parameters": tool.parameters, "strict": False}  # Strict has no optional keys.
            for tool in request.tools
        ]
    return sent


def _items(message: Message) -> Iterator[Json]:
    """An assistant's items go back as they came, unless the agent has reworded the message."""
    if message.answers:
        yield {
            "type": "function_call_output",
            "call_id": message.answers.id,
            "output": message.text,
        }
        return
    came, calls = message.extra.get("output", []), [_call(call) for call in message.calls]
    made = [item for item in came if item.get("type") in _CALLS]
    if came and _text_of(came).strip() == message.text and len(made) == len(calls):
        yield from (item | calls.pop(0) if item.get("type") in _CALLS else item for item in came)
        return
    yield from (item for item in came if item.get("type") == "reasoning")
    if message.text or not calls:
        yield {"role": message.role, "content": message.text}
    yield from calls


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": wire.arguments_text(call)}
    return {"type": "function_call", "call_id": call.id} | function


def _request(sent: Json) -> Request:
    instructions, given = wire.prompt_of(sent.get("instructions")), sent.get("input")
    messages = [Message("system", instructions)] if instructions else []
    for item in objects([{"role": "user", "content": given}] if isinstance(given, str) else given):
        kind, role = str(item.get("type")), item.get("role")
        if kind in _CALLS:  # The items of one turn are one message.
            same_turn = messages and messages[-1].role == "assistant"
            turn = messages.pop() if same_turn else Message("assistant")
            messages.append(replace(turn, calls=[*turn.calls, _call_of(item)]))
        elif kind.endswith("_output"):
            messages.append(wire.result_of(item.get("call_id"), item.get("output"), messages))
        elif role == "assistant":
            messages.append(Message("assistant", wire.text_of(item.get("content"))))
        elif role:
            text = wire.prompt_of(item.get("content"))
            messages.append(Message("user" if role == "user" else "system", text))
    functions = (tool for tool in objects(sent.get("tools")) if tool.get("type") == "function")
    return Request(messages, wire.offers_of(functions, "parameters"))


def _response(reply: Reply, sent: Json) -> bytes:
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    said = [{"type": "message", "role": "assistant", "content": [text]}] * bool(reply.text)
    items = [
        item | {"id": wire.new_id("item"), "status": "completed"}
        for item in (*said, *map(_call, reply.calls))
    ]
    used = reply.usage
    usage = {
        "input_tokens": used.input_tokens or 0,
        "output_tokens": used.output_tokens or 0,
        "total_tokens": used.all_tokens or 0,
        "output_tokens_details": {"reasoning_tokens": used.reasoning_tokens or 0},
        "input_tokens_details": {
            "cached_tokens": used.cached_tokens or 0,
            "cache_write_tokens": used.cache_write_tokens or 0,
        },
    }
    begun = {"id": wire.new_id("resp"), "object": "response", "created_at": 0, "output": []}
    begun |= {"model": sent["model"], "status": "in_progress"}
    begun |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = begun | {"status": "completed", "output": items, "usage": usage}
    if not sent.get("stream"):
        return wire.document(whole)
    steps = [step | {"output_index": n} for n, item in enumerate(items) for step in _steps(item)]
    steps = [
        {"type": "created", "response": begun},
        *steps,
        {"type": "completed", "response": whole},
    ]
    return wire.stream(
        step | {"type": f"response.{step['type']}", "sequence_number": number}
        for number, step in enumerate(steps)
    )


def _steps(item: Json) -> Iterator[Json]:
    at = {"item_id": item["id"], "content_index": 0}
    if item["type"] == "message":
        (part,) = item["content"]
        yield {"type": "output_item.added", "item": item | {"content": []}}
        yield {"type": "content_part.added", "part": part | {"text": ""}} | at
        yield {"type": "output_text.delta", "delta": part["text"], "logprobs": []} | at
    else:
        yield {"type": "output_item.added", "item": item | {"arguments": ""}}
        yield {"type": "function_call_arguments.delta", "delta": item["arguments"]} | at
    yield {"type": "output_item.done", "item": item}


def _error(error: Json) -> Json:
    """The API puts an event's fields at the top, and clients look for `error`."""
    return error | {"type": "error", "error": error}


RESPONSES = wire.Api("responses", ResponsesReader, _body, _request, _response, _error)
