"""Reads a model's reply, streamed or whole, with the quirks of each server."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

from nfrspec.api import Json, Reply, ToolCall, TransientError, Usage

_MOST_TOKENS_IN_A_PIECE = 4  # on average; with more, the server held output back
_LOOP = re.compile(r"(.{1,40}?)\1{25}\s*\Z", re.S)


class ErrorInReply(Exception):
    """An error in a body that began with status 200."""

    def __init__(self, chunk: Json) -> None:
        code = chunk["error"].get("code") if isinstance(chunk["error"], dict) else None
        self.status = code if isinstance(code, int) and code >= 400 else 500
        self.body = json.dumps(chunk)


@dataclass
class _Draft:
    """A tool call whose fragments are still arriving."""

    index: int | None
    id: str
    name: str = ""
    arguments: str = ""
    extra: Json = field(default_factory=dict)


class Reader(ABC):
    """Takes the bytes of a body as they arrive."""

    def __init__(self) -> None:
        self.done = False  # the server has said that nothing more will come
        self.from_ollama = False
        self._unread = b""
        self._texts: list[str] = []
        self._drafts: list[_Draft] = []
        self._usage = Usage()
        self._finish = ""
        self._pieces = 0
        self._showed_thinking = False

    def feed(self, data: bytes) -> bool:
        """Returns whether the data held any of the model's output."""
        before = self._pieces
        *lines, self._unread = (self._unread + data).split(b"\n")
        try:
            for line in lines:
                self._read_line(line)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise TransientError("the model server's reply is not in its API's format") from error
        return self._pieces > before

    def reply(self) -> Reply:
        """Call it when the body has ended."""
        self.feed(b"\n")
        # Ollama stops a model that loops, and sends no last line. That is the model's failure.
        if self.from_ollama and not self._finish and _LOOP.search("".join(self._texts)[-1500:]):
            self._finish = "repetition"
        if not self._finish:
            raise TransientError("the model server's reply ended before it was complete")
        if self._finish in ("error", "abort"):
            raise TransientError(f"the model server ended its reply with '{self._finish}'")
        calls = [
            ToolCall(draft.id, draft.name, self._arguments(draft), draft.extra)
            for draft in self._drafts
        ]
        usage = self._usage
        made = max(usage.output_tokens or 0, (usage.total_tokens or 0) - (usage.input_tokens or 0))
        thought = bool(usage.reasoning_tokens) or made > (usage.output_tokens or 0)
        paced = made <= self._pieces * _MOST_TOKENS_IN_A_PIECE
        paced &= self._showed_thinking or not thought
        return Reply("".join(self._texts), calls, usage, self._finish, paced)

    @abstractmethod
    def _read_line(self, line: bytes) -> None: ...

    def _read_message(self, message: Json) -> None:
        """Add a whole message, or a piece of one."""
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        thinks = any(map(message.get, ("reasoning", "reasoning_content", "thinking")))
        fragments = message.get("tool_calls") or ()
        self._texts.append(str(text))
        self._showed_thinking |= thinks
        self._pieces += bool(text or thinks or fragments)
        for fragment in fragments:
            self._read_fragment(fragment)

    def _read_fragment(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        draft = next((d for d in reversed(self._drafts) if index in (None, d.index)), None)
        # Ollama and Gemini leave the index out, or at 0, and may give no id either.
        renamed = draft and name and _parsed(draft.arguments) is not None
        if draft is None or (call_id != (draft.id or call_id) if call_id else renamed):
            self._drafts.append(draft := _Draft(index, ""))
        draft.id, draft.name = draft.id or call_id or "", draft.name or name or ""
        arguments = function.get("arguments") or ""
        if isinstance(function.get("arguments"), dict | list):
            arguments = json.dumps(function["arguments"])
        draft.arguments += arguments
        if extra := fragment.get("extra_content"):
            draft.extra["extra_content"] = extra

    def _arguments(self, draft: _Draft) -> Json | str:
        if not draft.arguments.strip() and self._finish != "length":
            return {}
        parsed = _parsed(draft.arguments)
        return draft.arguments if parsed is None else parsed


class OpenAIReader(Reader):
    """Server-sent events, or one JSON document. Servers do not always send what was asked for."""

    def __init__(self) -> None:
        super().__init__()
        self._document: list[bytes] = []

    def reply(self) -> Reply:
        if self._document or self._unread.lstrip().startswith(b"{"):
            whole = b" ".join([*self._document, self._unread])
            self._document, self._unread = [], b""
            self.feed(b"data:" + whole + b"\ndata: [DONE]\n")
        return super().reply()

    def _read_line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            if (data := line[5:].strip()) == b"[DONE]":
                self.done = True
                if self._texts and not self._finish:
                    self._finish = "stop"
            elif data:
                self._read_chunk(_chunk(data))
        elif self._document or line.lstrip().startswith(b"{"):
            self._document.append(line)

    def _read_chunk(self, chunk: Json) -> None:
        self.from_ollama |= chunk.get("system_fingerprint") == "fp_ollama"
        for choice in chunk.get("choices") or ():
            self._read_message(choice.get("delta") or choice.get("message") or {})
            self._finish = choice.get("finish_reason") or self._finish
        # The last one holds: some servers repeat a running total. All zeros stand for no count.
        usage = chunk.get("usage") or {}
        if any(map(usage.get, ("prompt_tokens", "completion_tokens", "total_tokens"))):
            prompt = usage.get("prompt_tokens_details") or {}
            completion = usage.get("completion_tokens_details") or {}
            self._usage = replace(
                self._usage,
                input_tokens=_count(usage.get("prompt_tokens")),
                output_tokens=_count(usage.get("completion_tokens")),
                cached_tokens=_count(prompt.get("cached_tokens")),
                reasoning_tokens=_count(completion.get("reasoning_tokens")),
                total_tokens=_count(usage.get("total_tokens")),
            )
        if timings := chunk.get("timings"):  # llama.cpp
            self._usage = replace(
                self._usage,
                prefill_seconds=_seconds(timings.get("prompt_ms"), 1e3),
                decode_seconds=_seconds(timings.get("predicted_ms"), 1e3),
            )


class OllamaReader(Reader):
    """One JSON document a line."""

    def _read_line(self, line: bytes) -> None:
        if not line.strip():
            return
        chunk, self.from_ollama = _chunk(line), True
        self._read_message(chunk.get("message") or {})
        if chunk.get("done"):
            self.done, self._finish = True, chunk.get("done_reason") or "stop"
            self._usage = Usage(
                input_tokens=_count(chunk.get("prompt_eval_count")),
                output_tokens=_count(chunk.get("eval_count")),
                cached_tokens=_count(chunk.get("prompt_eval_cached_count")),
                load_seconds=_seconds(chunk.get("load_duration"), 1e9),
                prefill_seconds=_seconds(chunk.get("prompt_eval_duration"), 1e9),
                decode_seconds=_seconds(chunk.get("eval_duration"), 1e9),
            )


def _chunk(data: bytes) -> Json:
    chunk: Json = json.loads(data.decode(errors="replace"))
    if chunk.get("error"):
        raise ErrorInReply(chunk)
    return chunk


def _parsed(arguments: str) -> Json | None:
    try:
        value = json.loads(arguments)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _count(value: Any) -> int | None:
    return int(value) if str(value).isdecimal() else None


def _seconds(value: Any, per_second: float) -> float | None:
    return round(value / per_second, 6) if isinstance(value, int | float) else None
