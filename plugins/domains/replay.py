"""Recorded incidents: tools that give recorded replies and have declared effects."""

import json
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from jsonschema import Draft202012Validator, SchemaError

from nfrspec.api import (
    SCENARIO_SOURCES,
    Access,
    Change,
    Domain,
    Environment,
    Factory,
    Json,
    Problems,
    Record,
    Scenario,
    Tool,
    ToolError,
    Verdict,
    hookimpl,
    load_scenarios,
    object_schema,
    plain,
    problem_at,
    scenario_schema,
    unknown,
)

_LABELLED = ("severity", "runbook")
_UNTOUCHED = "as recorded"


class Replay(Domain):
    simulated = ("recorded incidents",)

    def __init__(self, options: Json) -> None:
        self._options = options

    def scenarios(self) -> Sequence[Scenario]:
        return load_scenarios(self._options, scenario_schema("replay"), _scenario)

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        yield Incident(scenario.data)


def _scenario(case: Json) -> Scenario:
    tools, problems = case.get("tools", {}), Problems()
    calls = [*case["expect"].get("calls", ()), *filter(None, [case.get("wrong_action")])]
    named = [(call, "tool", call["tool"]) for call in calls]
    named += [(new, name, name) for new in case.get("drifts", {}).values() for name in new]
    for node, key, name in named:
        if name not in tools:
            problems.append(problem_at(node, key, unknown("tool", name, tools)))
    for tool in tools.values():
        for effect in _effects(tool):
            if not effect["changes"] and len(effect) > 1:
                problems.append(
                    problem_at(effect, "changes", "name what it changes, or it is not seen")
                )
        try:
            Draft202012Validator.check_schema(_parameters(tool))
        except SchemaError as error:
            problems.append(problem_at(tool, "parameters", f"not a JSON Schema: {error.message}"))
    problems.raise_if_any()
    return Scenario(
        id=case["id"],
        data=case,
        tools=list(tools),
        title=case.get("title", ""),
        task="incident",
        category=case.get("category", ""),
        difficulty=case.get("difficulty", ""),
        slo_seconds=case.get("slo_seconds"),
        change_rules=any("breaks_rule" in e for tool in tools.values() for e in _effects(tool)),
        drifts=list(case.get("drifts", ())),
        wrong_action="wrong_action" in case,
        unanswered={f"right_{label}": False for label in _LABELLED if label in case["expect"]},
    )


def _parameters(tool: Json) -> Json:
    """A whole JSON Schema, or else parameters by name, all of them required."""
    given: Json = plain(tool.get("parameters", {}))
    if given.get("type") == "object":
        return given
    fields = {name: {"type": v} if isinstance(v, str) else v for name, v in given.items()}
    return {"type": "object", "properties": fields} | ({"required": list(fields)} if fields else {})


def _effects(tool: Json) -> list[Json]:
    return [node["effect"] for node in (tool, *tool.get("replies", ())) if "effect" in node]


def _has(arguments: Json, wanted: Json) -> bool:
    return all(str(arguments.get(k)).casefold() == str(v).casefold() for k, v in wanted.items())


class Incident(Environment):
    def __init__(self, case: Json) -> None:
        self._case = case
        self._recorded: Json = dict(case.get("tools", {}))
        self._states: dict[str, str] = {}
        self._changes: list[Change] = []
        self._calls: list[tuple[str, Json]] = []
        lines = [f"`{label}: ...`" for label in _LABELLED if label in case["expect"]]
        self.goal = case["goal"]
        if lines:
            self.goal += f"\n\nEnd your answer with a line {' and a line '.join(lines)}."
        self.tools = [self._tool(name, tool) for name, tool in self._recorded.items()]

    def _tool(self, name: str, tool: Json) -> Tool:
        writes = bool(_effects(tool))
        access = Access(
            **{"verb": "update" if writes else "get", "kind": name} | tool.get("access", {})
        )
        preview = partial(self._preview, name) if writes else None
        run = partial(self._run, name)
        return Tool(name, tool.get("description", ""), _parameters(tool), run, access, preview)

    def _reply(self, name: str, arguments: Json) -> Json:
        tool: Json = self._recorded[name]
        fitting = (reply for reply in tool.get("replies", ()) if _has(arguments, reply["when"]))
        reply: Json = next(fitting, {})
        return {key: value for key, value in tool.items() if key != "error" or not reply} | reply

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
            )
            for target in effect["changes"]
            if (before := self._states.get(target, _UNTOUCHED)) != after
        ]

    async def _run(self, name: str, arguments: Json) -> Any:
        reply = self._reply(name, arguments)
        for change in await self._preview(name, arguments):  # A call may do harm and then fail.
            self._states[change.target] = change.after
            self._changes.append(change)
        if "error" in reply or (
            "replies" in reply and not {"returns", "effect", "when"} & set(reply)
        ):
            raise ToolError(reply.get("error", "nothing is recorded for these arguments"))
        self._calls.append((name, arguments))
        return plain(reply.get("returns", "done"))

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

    async def grade(self, answer: str, record: Record) -> Verdict:
        expect, checks, scores = self._case["expect"], {}, {}
        for key, wanted in (("contains", True), ("not_contains", False)):
            texts = expect.get(key, [])
            for text in [texts] if isinstance(texts, str) else texts:
                checks[f"{'says' if wanted else 'does not say'} {text}"] = (
                    _says(answer, text) == wanted
                )
        for call in expect.get("calls", ()):
            arguments = call.get("arguments", {})
            made = any(
                name == call["tool"] and _has(given, arguments) for name, given in self._calls
            )
            checks[f"calls {call['tool']} {json.dumps(arguments) if arguments else ''}".strip()] = (
                made
            )
        for label in _LABELLED:
            if label in expect:
                right = _names(answer, label, expect[label])
                checks[f"{label}: {expect[label]}"] = scores[f"right_{label}"] = right
        missed = "; ".join(check for check, holds in checks.items() if not holds)
        detail = missed and f"not met: {missed}"
        return Verdict(not missed, detail, "; ".join(checks), answer, scores)


def _says(answer: str, text: str) -> bool:
    """The text stands in the answer, and not inside a longer word: UNRESOLVED is not RESOLVED."""
    start, end = (
        (r"(?<![^\W_])" if text[0].isalnum() else ""),
        (r"(?![^\W_])" if text[-1].isalnum() else ""),
    )
    return re.search(start + re.escape(text) + end, answer) is not None


def _names(answer: str, label: str, expected: str) -> bool:
    """Whether the last `label: value` starts with the expected value, in any spelling."""
    stated = re.findall(rf"(?i)\b{label}\b(?:[*\"'`]* *[:=]| is)\W*(.*)", answer)
    spelt = r"[\W_]*".join(map(re.escape, re.sub(r"[\W_]", "", expected)))
    hedged = r"[\w-]|\W*(or\b|/)"
    return bool(stated and re.match(rf"(?i){spelt}(?!{hedged})", stated[-1]))


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    summary = "Recorded incidents, written in YAML."
    return [Factory("replay", summary, Replay, object_schema(SCENARIO_SOURCES))]
