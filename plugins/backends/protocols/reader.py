"""Reads a model's reply as its bytes arrive, whether it is streamed or whole."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nfrspec.api import Json, Reply, ToolCall, TransientError, Usage

_MOST_TOKENS_IN_A_PIECE = 4  # on average; with more, the server held output back
_LARGEST_COUNT = 10**12
# Why a reply ended, in the words of many servers. The first that fits holds.
_ENDINGS = {
    "malformed": re.compile("malformed|unexpected_tool", re.I),
    "content_filter": re.compile(
        "filter|safety|recitation|prohibited|blocklist|spii|sensitive|guardrail|refusal", re.I
    ),
    "context_window": re.compile("context|model_length", re.I),
    "length": re.compile("length|max_(output_)?tokens", re.I),
    "broken": re.compile(
        "error|abort|cancel|insufficient|overload|unavailable|interrupt|timeout", re.I
    ),
    "tool_calls": re.compile("tool_(calls|use)|function_call", re.I),
    "stop": re.compile("stop|end_turn|completed", re.I),
}
_STATUSES = {"rate_limit": 429, "authentication": 401, "invalid_": 400, "_policy": 400}


class ErrorInReply(Exception):
    """An error in a body that began with status 200."""

    def __init__(self, error: Any) -> None:
        code, kind = (error.get("code"), error.get("type")) if isinstance(error, dict) else (0, "")
        named = (status for word, status in _STATUSES.items() if word in f"{code} {kind}")
        self.status = code if isinstance(code, int) and 400 <= code < 600 else next(named, 500)
        self.body = json.dumps({"error": error})


class Reader(ABC):
    """Takes server-sent events or one JSON document: servers do not always send what was asked."""

    def __init__(self) -> None:
        self.done = False  # the server has said that nothing more will come
        self.pieces = 0  # of the model's output
        self.from_ollama = False
        self._unread = bytearray()
        self._document = bytearray()
        self._usage = Usage()
        self._finish = ""  # in the server's words
        self._showed_thinking = False

    def feed(self, data: bytes) -> bool:
        """Returns whether the data held any of the model's output."""
        before = self.pieces
        self._unread += data
        if b"\n" in data:
            *lines, self._unread = self._unread.split(b"\n")
            with _in_format():
                for line in filter(None, lines):
                    self._read_line(line)
        return self.pieces > before

    def reply(self) -> Reply:
        """Call it when the body has ended."""
        self.feed(b"\n")
        with _in_format():
            if self._document:
                self._read_document(decoded(self._document))
            text, calls, state = self._said()
        finish = next((k for k, words in _ENDINGS.items() if words.search(self._finish)), None)
        if not self._finish:
            raise TransientError("the model server's reply ended before it was complete")
        if finish == "broken":
            raise TransientError(f"the model server ended its reply with '{self._finish}'")
        if finish == "malformed":
            calls, finish = [ToolCall("", "", self._finish)], "tool_calls"
        if finish == "length":  # Arguments that never came are not the same as none.
            calls[-1:] = [_cut_short(call) for call in calls[-1:]]
        return Reply(text, calls, self._usage, finish or self._finish, self._paced(), state)

    def _paced(self) -> bool:
        usage = self._usage
        made = usage.generated_tokens or 0
        thought = bool(usage.reasoning_tokens) or made > (usage.output_tokens or 0)
        hidden = thought and not self._showed_thinking
        return made <= self.pieces * _MOST_TOKENS_IN_A_PIECE and not hidden

    def _read_line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            if (data := line[5:].strip()) == b"[DONE]":
                self.done = True
            elif data:
                self._read_event(decoded(data))
        elif self._document or line.lstrip().startswith(b"{"):
            self._document += line

    @abstractmethod
    def _read_event(self, event: Json) -> None: ...

    @abstractmethod
    def _read_document(self, whole: Json) -> None: ...

    @abstractmethod
    def _said(self) -> tuple[str, list[ToolCall], Json]:
        """The text, the calls, and the state that must go back to the server with them."""


@contextmanager
def _in_format() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise TransientError("the model server's reply is not in its API's format") from error


def _cut_short(call: ToolCall) -> ToolCall:
    return call if call.arguments else ToolCall(call.id, call.name, "", call.extra)


def decoded(data: bytearray) -> Json:
    event: Json = json.loads(data.decode(errors="replace"))
    if event.get("error") or event.get("type") == "error" or event.get("object") == "error":
        raise ErrorInReply(event.get("error") or event)
    return event


def arguments_of(given: Any) -> Json | str:
    """A call's arguments, or their text if they are not a JSON object."""
    text = given if isinstance(given, str) else json.dumps(given)
    if text.strip() in ("", "null"):
        return {}
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, dict) else text


def count(*spellings: Any) -> int | None:
    """The first value that can be a number of tokens."""
    for value in spellings:
        number = int(value) if isinstance(value, str) and value.isdecimal() else value
        if type(number) in (int, float) and 0 <= number < _LARGEST_COUNT and number % 1 == 0:
            return int(number)
    return None


def seconds(value: Any, per_second: float) -> float | None:
    plausible = isinstance(value, int | float) and 0 <= value < 1e9 * per_second
    return round(value / per_second, 6) if plausible else None
