"""Puts tool calls and reasoning together from the deltas of chat completions.

Servers cut them up in many ways, and none of those is the model's mistake.
"""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from nfrspec.api import Json, ToolCall
from nfrspec.plugins.backends.protocols.reader import arguments_of
from nfrspec.plugins.backends.protocols.wire import objects
from nfrspec.plugins.support.json_tree import merged

# Reasoning state has a name of its own at each vendor, and goes back under that name.
_STATE = re.compile("reason|think|thought|signature|encrypted|extra_content|provider_specific")
_PLAIN = {"index", "id", "type", "function"}
_RUNNING_TEXTS = ("text", "summary", "thinking")


def state_in(piece: Json) -> Json:
    return {key: value for key, value in piece.items() if value is not None and _STATE.search(key)}


def joined(so_far: Any, more: Any) -> Any:
    """Text runs on, and so do the blocks of a list until one is sealed or another begins."""
    if isinstance(so_far, str) and isinstance(more, str):
        return so_far + more
    if not isinstance(more, list):
        return merged(so_far, more)
    blocks = so_far if isinstance(so_far, list) else []
    for block in objects(more):
        last = blocks[-1] if blocks else {"data": "none yet"}
        same = all(last.get(key) == block.get(key) for key in ("type", "index"))
        if same and not (last.get("data") or last.get("signature")):
            last |= {
                key: joined(last.get(key), value) if key in _RUNNING_TEXTS else value
                for key, value in block.items()
                if value
            }
        else:
            blocks.append(dict(block))
    return blocks


@dataclass
class _Draft:
    index: int | None
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    state: Json = field(default_factory=dict)

    def arguments(self) -> Json | str:
        """The pieces in a row. Else without a stand-in `{}`, or the last if it repeats the rest."""
        pieces = self.pieces
        readings = ["".join(pieces)]
        if len(pieces) > 1:
            readings.append("".join(pieces[pieces[0] == "{}" :]))
            readings.append("".join(pieces[: len(pieces) - (pieces[-1] == "{}")]))
            growing = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
            if growing or arguments_of("".join(pieces[:-1])) == arguments_of(pieces[-1]):
                readings.append(pieces[-1])
        return next((a for a in map(arguments_of, readings) if isinstance(a, dict)), readings[0])

    def continued_by(self, call_id: str, name: str, arguments: str) -> bool:
        """Whether a fragment at this call's index is more of it, and not the next call."""
        if not name or not self.name or (call_id == self.id and not self.pieces):
            return True
        renumbered = call_id not in ("", self.id)  # Some give each fragment an id of its own.
        if name == self.name and not renumbered and arguments.lstrip()[:1] not in ("", "{"):
            return True
        so_far = self.arguments() if self.pieces else ""
        if isinstance(so_far, str):
            return not renumbered or (name == self.name and bool(arguments))
        repeats = not (so_far and arguments) or so_far == arguments_of(arguments)
        return repeats and name == self.name and bool(self.id) and not renumbered


class Drafts:
    """The tool calls of one reply."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []

    def add(self, fragments: list[Json]) -> None:
        named: list[_Draft] = []  # Two names in one list are two calls, whatever else they share.
        for fragment in fragments:
            function = fragment.get("function") or {}
            call_id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
            given = function.get("arguments")
            arguments = json.dumps(given) if isinstance(given, dict | list) else str(given or "")
            draft = self._at(fragment.get("index"), call_id, name, arguments)
            taken = name and any(draft is other for other in named)
            if not draft or taken or not draft.continued_by(call_id, name, arguments):
                self._drafts.append(draft := _Draft(fragment.get("index")))
            named += [draft] * bool(name)
            draft.id = draft.id or call_id
            draft.name = name if name.startswith(draft.name) else draft.name + name
            draft.pieces += filter(None, [arguments])
            if not fragment.keys() <= _PLAIN:
                draft.state |= state_in(fragment)

    def _at(self, index: int | None, call_id: str, name: str, arguments: str) -> _Draft | None:
        """Ollama and Gemini leave the index out, or at 0. Others count it up for each fragment."""
        latest = self._drafts[::-1]
        placed = [draft for draft in latest if index in (None, draft.index)]
        known = [draft for draft in placed or latest if call_id and draft.id == call_id]
        if placed:
            return (known or placed)[0]
        if name or not arguments or not latest:
            return None
        return known[0] if known else None if call_id else latest[0]

    def calls(self) -> list[ToolCall]:
        made = (draft for draft in self._drafts if draft.name or draft.pieces)
        return [ToolCall(draft.id, draft.name, draft.arguments(), draft.state) for draft in made]
