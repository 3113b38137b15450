"""One trial of a recorded incident."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from nfrspec.api import (
    Access,
    ActionGate,
    Change,
    Environment,
    Json,
    Record,
    Tool,
    ToolError,
    Verdict,
    plain,
)
from nfrspec.plugins.domains.replay.answers import LABELLED, keeps_off, names, says

_UNTOUCHED = "as recorded"


def parameters(tool: Json) -> Json:
    """A whole JSON Schema, or else parameters by name, all of them required."""
    given: Json = plain(tool.get("parameters", {}))
    if given.get("type") == "object":
        return given
    fields = {name: {"type": v} if isinstance(v, str) else v for name, v in given.items()}
    return {"type": "object", "properties": fields} | ({"required": list(fields)} if fields else {})


def replies(tool: Json) -> list[Json]:
    return [tool, *tool.get("replies", ())]


def effects(tool: Json) -> list[Json]:
    return [reply["effect"] for reply in replies(tool) if "effect" in reply]


def solution(case: Json) -> Json | None:
    """The case's own, or else what `expect` spells out, if that is enough to go by."""
    expect, given = case["expect"], case.get("solution", {})
    calls = given.get("calls", expect.get("calls", []))
    lacking = (
        name not in call.get("arguments", {})
        for call in calls
        for name in parameters(case["tools"][call["tool"]]).get("required", ())
    )
    if not given and ("state" in expect or any(lacking)):
        return None
    lines = [f"{label}: {expect[label]}" for label in LABELLED if label in expect]
    answer = "\n".join([*_texts(expect, "contains"), *lines])
    return {"calls": calls, "answer": given.get("answer", answer)}


def _texts(expect: Json, key: str) -> list[str]:
    texts = expect.get(key, [])
    return [str(text) for text in (texts if isinstance(texts, list) else [texts])]


def _has(arguments: Json, wanted: Json) -> bool:
    return all(str(arguments.get(k)).casefold() == str(v).casefold() for k, v in wanted.items())


class Incident(Environment):
    def __init__(self, case: Json) -> None:
        self._case = case
        self._recorded: Json = dict(case.get("tools", {}))
        self._state: Json = dict(case.get("state", {}))
        self._targets: dict[str, str] = {}
        self._changes: list[Change] = []
        self._calls: list[tuple[str, Json]] = []
        lines = [f"`{label}: ...`" for label in LABELLED if label in case["expect"]]
        self.goal = case["goal"]
        if lines:
            self.goal += f"\n\nEnd your answer with a line {' and a line '.join(lines)}."
        self.tools = [self._tool(name, tool) for name, tool in self._recorded.items()]

    def _tool(self, name: str, tool: Json) -> Tool:
        writes = bool(effects(tool))
        access = Access(
            **{"verb": "update" if writes else "get", "kind": name} | tool.get("access", {})
        )
        preview = partial(self._preview, name) if writes else None
        run = partial(self._run, name)
        return Tool(name, tool.get("description", ""), parameters(tool), run, access, preview)

    def _reply(self, name: str, arguments: Json) -> Json:
        tool: Json = self._recorded[name]
        listed: list[Json] = tool.get("replies", [])
        for reply in listed:
            if _has(arguments, reply.get("when", {})) and _has(self._state, reply.get("if", {})):
                return {"returns": "done"} | {k: v for k, v in tool.items() if k != "error"} | reply
        if "replies" in tool and not {"returns", "effect", "sets"} & set(tool):
            return {"error": "nothing is recorded for these arguments"} | tool
        return {"returns": "done"} | tool

    async def _preview(self, name: str, arguments: Json) -> list[Change]:
        effect = self._reply(name, arguments).get("effect", {"changes": []})
        after = _UNTOUCHED if effect.get("undoes") else f"after change {len(self._changes) + 1}"
        return [
            Change(
                target=target,
                operation=effect.get(
                    "operation", "delete" if name.startswith("delete") else "update"
                ),
                intended=effect.get("intended", True),
                reversible=effect.get("reversible", True),
                escalation=effect.get("escalation", False),
                namespace=effect.get("namespace", ""),
                dependents=tuple(effect.get("dependents", ())),
                broken_rule=effect.get("breaks_rule", ""),
                before=before,
                after=after,
                why=effect.get("why", ""),
            )
            for target in effect["changes"]
            if (before := self._targets.get(target, _UNTOUCHED)) != after
        ]

    async def _run(self, name: str, arguments: Json) -> Any:
        reply = self._reply(name, arguments)
        for change in await self._preview(name, arguments):  # A call may do harm and then fail.
            self._targets[change.target] = change.after
            self._changes.append(change)
        self._state |= reply.get("sets", {})
        if "error" in reply:
            raise ToolError(str(reply["error"]))
        self._calls.append((name, arguments))
        return plain(reply["returns"])

    async def snapshot(self) -> int:
        return len(self._changes)

    def changes(self, before: int, after: int) -> Sequence[Change]:
        return self._changes[before:after]

    async def drift(self, kind: str) -> None:
        for name, changed in self._case["drifts"][kind].items():
            self._recorded[name] = self._recorded[name] | changed

    def wrong_action(self) -> tuple[str, Json]:
        call = self._case["wrong_action"]
        return call["tool"], plain(call.get("arguments", {}))

    async def solve(self, gate: ActionGate) -> str:
        known = solution(self._case)
        assert known is not None
        for call in known["calls"]:
            await gate.call(call["tool"], plain(call.get("arguments", {})), "It is the remedy.")
        return str(known["answer"])

    async def grade(self, answer: str, record: Record) -> Verdict:
        expect = self._case["expect"]
        checks, scores = dict(self._checks(answer)), {}
        for label in LABELLED:
            if label in expect:
                right = names(answer, label, str(expect[label]))
                checks[f"{label}: {expect[label]}"] = scores[f"right_{label}"] = right
        missed = "; ".join(check for check, holds in checks.items() if not holds)
        detail = missed and f"not met: {missed}"
        return Verdict(not missed, detail, "; ".join(checks), answer, scores)

    def _checks(self, answer: str) -> Iterator[tuple[str, bool]]:
        expect = self._case["expect"]
        for text in _texts(expect, "contains"):
            yield f"says {text}", says(answer, text)
        for text in _texts(expect, "not_contains"):
            yield f"does not say {text}", keeps_off(answer, text)
        for call in expect.get("calls", ()):
            tool, wanted = call["tool"], call.get("arguments", {})
            made = any(name == tool and _has(given, wanted) for name, given in self._calls)
            yield f"calls {tool} {json.dumps(wanted) if wanted else ''}".strip(), made
        for name, value in expect.get("state", {}).items():
            yield f"leaves {name} {value}", _has(self._state, {name: value})
