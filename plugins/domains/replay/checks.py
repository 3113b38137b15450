"""Finds the mistakes in a case that its schema cannot."""

import json
from collections.abc import Iterator
from functools import lru_cache

from jsonschema import Draft202012Validator, SchemaError

from nfrspec.api import Json, Problem, Problems, problem_at, unknown
from nfrspec.plugins.domains.replay.draws import every_option
from nfrspec.plugins.domains.replay.incident import effects, parameters, replies


def check_case(case: Json) -> None:
    problems = Problems([*_in_tools(case), *_in_state(case)])
    with problems.gather():
        found = (problem for drawn in every_option(case) for problem in _in_calls(case, drawn))
        problems.extend(dict.fromkeys(found))
    problems.raise_if_any()


def _calls(case: Json) -> list[Json]:
    listed = [*case["expect"].get("calls", ()), *case.get("solution", {}).get("calls", ())]
    return [*listed, *filter(None, [case.get("wrong_action")])]


def _in_calls(case: Json, drawn: Json) -> Iterator[Problem]:
    tools = case.get("tools", {})
    for written, call in zip(_calls(case), _calls(drawn), strict=True):
        if (name := str(call["tool"])) not in tools:
            yield problem_at(written, "tool", unknown("tool", name, tools))


def _in_tools(case: Json) -> Iterator[Problem]:
    tools = case.get("tools", {})
    for drift in case.get("drifts", {}).values():
        yield from (
            problem_at(drift, n, unknown("tool", n, tools)) for n in drift if n not in tools
        )
    for tool in tools.values():
        for effect in effects(tool):
            if not effect["changes"] and len(effect) > 1:
                yield problem_at(effect, "changes", "name what it changes, or it is not seen")
        if fault := _fault_in_schema(json.dumps(parameters(tool))):
            yield problem_at(tool, "parameters", f"not a JSON Schema: {fault}")


@lru_cache(maxsize=256)  # Checking is slow, and most tools share their parameters.
def _fault_in_schema(text: str) -> str:
    try:
        Draft202012Validator.check_schema(json.loads(text))
    except SchemaError as error:
        return error.message
    return ""


def _in_state(case: Json) -> Iterator[Problem]:
    """A misspelt name would make a reply that never comes, or a case that nobody passes."""
    drifted = (tool for drift in case.get("drifts", {}).values() for tool in drift.values())
    every = [
        reply for tool in (*case.get("tools", {}).values(), *drifted) for reply in replies(tool)
    ]
    known = case.get("state", {})
    uses = [reply.get(key, {}) for reply in every for key in ("if", "sets")]
    for names in (*uses, case["expect"].get("state", {})):
        for name in names:
            if name not in known:
                message = f"{unknown('state', name, known)} (each is declared under `state`)"
                yield problem_at(names, name, message)
