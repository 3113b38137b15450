"""OpenAI's chat completions, with the quirks of the many servers that copy it."""

import json
import re
from dataclasses import replace

from nfrspec.api import Json, Message, Reply, Request, ToolCall, Usage
from nfrspec.plugins.backends.protocols import wire
from nfrspec.plugins.backends.protocols.fragments import Drafts, joined, state_in
from nfrspec.plugins.backends.protocols.reader import Reader, count, seconds
from nfrspec.plugins.backends.protocols.wire import objects
from nfrspec.plugins.support.json_tree import dig

_THINKING = ("reasoning", "reasoning_content", "reasoning_text", "thinking")
_LOOP = re.compile(r"(.{1,40}?)\1{25}\s*\Z", re.S)
_PLAIN = {"role", "content", "refusal", "tool_calls"}


class ChatReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._texts: list[str] = []
        self._drafts = Drafts()
        self._state: Json = {}

    def _read_document(self, whole: Json) -> None:
        self._read_event(whole)
        self.done = True

    def _read_event(self, event: Json) -> None:
        self.from_ollama |= event.get("system_fingerprint") == "fp_ollama"
        for choice in event.get("choices") or ():
            # Some servers end a stream by repeating all of it as a message.
            whole = None if self.pieces else choice.get("message")
            self._read_message(choice.get("delta") or whole or {})
            if finish := choice.get("finish_reason"):
                cause = choice.get("native_finish_reason") if finish == "error" else None
                self._finish = f"{finish}: {cause}" if cause else str(finish)
        # The last one holds: some servers repeat a running total. All zeros stand for no count.
        usage = event.get("usage") or dig(event, "x_groq", "usage") or {}
        if any(map(usage.get, ("prompt_tokens", "completion_tokens", "total_tokens"))):
            times = self._usage.prefill_seconds, self._usage.decode_seconds
            self._usage = replace(_usage(usage), prefill_seconds=times[0], decode_seconds=times[1])
        if timings := event.get("timings"):  # llama.cpp
            self._usage = replace(
                self._usage,
                prefill_seconds=seconds(timings.get("prompt_ms"), 1e3),
                decode_seconds=seconds(timings.get("predicted_ms"), 1e3),
            )

    def _read_message(self, message: Json) -> None:
        """Add a whole message, or a piece of one."""
        content, thinks = message.get("content") or message.get("refusal") or "", False
        if not message.keys() <= _PLAIN:
            for key, value in state_in(message).items():
                self._state[key] = joined(self._state.get(key), value)
            details = objects(message.get("reasoning_details"))
            thinks = any(map(message.get, _THINKING)) or any(d.get("text") for d in details)
        if thoughts := [part for part in objects(content) if part.get("type") == "thinking"]:
            self._state["content"], thinks = joined(self._state.get("content"), thoughts), True
        self._texts.append(text := wire.text_of(content))
        if fragments := message.get("tool_calls"):
            self._drafts.add(fragments)
        self._showed_thinking |= thinks
        self.pieces += bool(text or thinks or fragments)

    def _said(self) -> tuple[str, list[ToolCall], Json]:
        text = "".join(self._texts)
        # Ollama stops a model that loops, and sends no last line. That is the model's failure.
        if self.from_ollama and not self._finish and _LOOP.search(text[-1500:]):
            self._finish = "repetition"
        if self.done and not self._finish and (self.pieces or self._usage.output_tokens):
            self._finish = "stop"
        return text, self._drafts.calls(), self._state


def _usage(usage: Json) -> Usage:
    prompt = usage.get("prompt_tokens_details")
    return Usage(
        input_tokens=count(usage.get("prompt_tokens")),
        output_tokens=count(usage.get("completion_tokens")),
        total_tokens=count(usage.get("total_tokens")),
        reasoning_tokens=count(
            dig(usage, "completion_tokens_details", "reasoning_tokens"),
            usage.get("reasoning_tokens"),  # SGLang
        ),
        cached_tokens=count(
            dig(prompt, "cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),  # DeepSeek
            usage.get("cache_read_input_tokens"),  # gateways to Anthropic
        ),
        cache_write_tokens=count(
            dig(prompt, "cache_write_tokens"),
            dig(prompt, "cache_creation_tokens"),
            usage.get("cache_creation_input_tokens"),
        ),
        long_cache_write_tokens=count(dig(prompt, "cache_write_tokens_details", "ttl_12h_tokens")),
    )


def body(request: Request, streamed: bool) -> Json:
    sent: Json = {"messages": [_message(message) for message in request.messages]}
    return counted(sent | {"stream": streamed}) | functions(request)


def functions(request: Request) -> Json:
    described = (
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in request.tools
    )
    tools = [{"type": "function", "function": function} for function in described]
    return {"tools": tools} if tools else {}


def counted(sent: Json) -> Json:
    """A stream gives its tokens only when it is asked to."""
    if not sent.get("stream"):
        return sent
    return sent | {"stream_options": (sent.get("stream_options") or {}) | {"include_usage": True}}


def is_count(line: bytes | bytearray) -> bool:
    """The event that `counted` brings about. It has no choices, which trips many clients."""
    if b'"usage"' not in line or not line.startswith(b"data:"):
        return False
    try:
        event = json.loads(line[5:])
    except ValueError:
        return False
    return bool(dig(event, "usage")) and not event.get("choices")


def _message(message: Message) -> Json:
    sent: Json = {"role": message.role, "content": message.text}
    if message.calls:
        sent |= {"content": message.text or None, "tool_calls": list(map(_call, message.calls))}
    if message.answers:
        sent["tool_call_id"] = message.answers.id
    sent |= message.extra
    if "content" in message.extra and message.text:  # Mistral's thinking is a part of the content.
        sent["content"] = [*sent["content"], {"type": "text", "text": message.text}]
    return sent


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": wire.arguments_text(call)}
    return {"id": call.id, "type": "function", "function": function, **call.extra}


def _request(sent: Json) -> Request:
    messages: list[Message] = []
    for message in objects(sent.get("messages")):
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            calls = [
                wire.call_of(
                    c.get("id"), dig(c, "function", "name"), dig(c, "function", "arguments")
                )
                for c in objects(message.get("tool_calls"))
            ]
            messages.append(Message("assistant", wire.text_of(content), calls))
        elif role in ("tool", "function"):
            messages.append(wire.result_of(message.get("tool_call_id"), content, messages))
        else:
            instructs = role in ("system", "developer")
            messages.append(Message("system" if instructs else "user", wire.prompt_of(content)))
    tools = (tool.get("function") for tool in objects(sent.get("tools")))
    return Request(messages, wire.offers_of(tools, "parameters"))


def _response(reply: Reply, sent: Json) -> bytes:
    message = _message(Message("assistant", reply.text))
    if reply.calls:
        message["tool_calls"] = [_call(c) | {"index": n} for n, c in enumerate(reply.calls)]
    usual = "tool_calls" if reply.calls else "stop"
    end = {"finish_reason": reply.finish if reply.finish in ("length", "content_filter") else usual}
    usage = {
        "prompt_tokens": reply.usage.input_tokens or 0,
        "completion_tokens": reply.usage.output_tokens or 0,
        "total_tokens": reply.usage.all_tokens or 0,
    }
    head = {"id": wire.new_id("chatcmpl"), "created": 0, "model": sent["model"]}
    if not sent.get("stream"):
        choice = {"index": 0, "message": message} | end
        return wire.document(
            head | {"object": "chat.completion", "choices": [choice], "usage": usage}
        )
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}} | end]},
        {"choices": [], "usage": usage},
    ]
    head["object"] = "chat.completion.chunk"
    return wire.stream(head | chunk for chunk in chunks) + b"data: [DONE]\n\n"


CHAT = wire.Api("chat/completions", ChatReader, body, _request, _response, lambda e: {"error": e})
