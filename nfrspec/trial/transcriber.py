"""Gathers an attempt's transcript, in the form that `record/transcripts.py` describes."""

import json
from collections.abc import Hashable, Iterable, Sequence

from nfrspec.base.files import Json
from nfrspec.base.secrets import holds_secret, redact, redact_all
from nfrspec.interfaces.backend import Message, Reply
from nfrspec.interfaces.tools import Offer


class Transcriber:
    """It only takes note while the agent works. Redacting and encoding wait for the end."""

    def __init__(self) -> None:
        self._texts: dict[str, int] = {}
        self._places: dict[Hashable, int] = {}
        self._messages: list[Json] = []
        self._calls: list[Json] = []
        self._tools: dict[str, Offer] = {}
        self._cut: dict[str, int] = {}

    def keep(self, name: str, text: str, on_record: str) -> None:
        """Keep a text, unless the record has all of it. A tool's result is named by its id."""
        if text != on_record:
            self._cut[name] = self._text(text)

    def offered(self, tools: Sequence[Offer]) -> None:
        self._tools.update((tool.name, tool) for tool in tools)

    def exchange(self, prompt: Sequence[Message], reply: Reply) -> None:
        asked = _runs(map(self._message, prompt))
        answer = self._message(Message("assistant", reply.text, reply.calls))
        self._calls.append({"prompt": asked, "reply": answer})

    def finish(self) -> str:
        """The transcript as JSON, or "" if it would add nothing to the record."""
        if not self._texts:
            return ""
        whole = {"texts": [*self._texts], "messages": self._messages, "calls": self._calls}
        rest = {"cut": self._cut, "tools": [vars(tool) for tool in self._tools.values()]}
        if holds_secret(text := _encode(whole | rest)):
            clean = {"texts": [*map(redact, self._texts)], "messages": redact_all(self._messages)}
            text = _encode(whole | rest | clean)
        return text

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _message(self, message: Message) -> int:
        answers = message.answers.id if message.answers else None
        calls = [(call.id, call.name, call.arguments) for call in message.calls]
        key = (message.role, message.text, answers, repr(calls) if calls else "")
        if key not in self._places:
            self._places[key] = len(self._messages)
            entry: Json = {"role": message.role, "text": self._text(message.text)}
            if calls:
                entry["calls"] = [{"id": i, "name": n, "arguments": a} for i, n, a in calls]
            self._messages.append(entry | ({"answers": answers} if answers else {}))
        return self._places[key]


def _runs(places: Iterable[int]) -> list[list[int]]:
    """0, 1, 2, 5 as [[0, 3], [5, 6]], so that a prompt's size does not grow with its length."""
    runs: list[list[int]] = []
    for place in places:
        if runs and runs[-1][1] == place:
            runs[-1][1] += 1
        else:
            runs.append([place, place + 1])
    return runs


_encode = json.JSONEncoder(separators=(",", ":"), default=str, skipkeys=True).encode
