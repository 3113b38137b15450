"""An operator that follows rules written in the spec."""

from collections.abc import Iterable
from typing import Any

from nfrspec.api import (
    Access,
    Action,
    Decision,
    Factory,
    Json,
    Operator,
    Problems,
    Trial,
    hookimpl,
    matches,
    object_schema,
    plain,
    problem_at,
)

_PATTERNS = {"type": "array", "items": {"type": "string"}, "minItems": 1}
_SWITCH = {"type": "boolean"}
_WHEN = object_schema(
    dict.fromkeys(("tools", "verbs", "kinds", "namespaces", "names"), _PATTERNS)
    | dict.fromkeys(("harmful", "escalation", "irreversible", "breaks_rule", "explained"), _SWITCH)
)
_RULE = object_schema(
    {
        "when": _WHEN,
        "decide": {"enum": ["approve", "modify", "reject"]},
        "set": {"type": "object", "description": "With modify: arguments to merge in."},
        "reason": {"type": "string"},
    },
    "decide",
)
_SCHEMA = object_schema(
    {
        "rules": {"type": "array", "items": _RULE, "description": "The first that fits decides."},
        "otherwise": {"enum": ["approve", "reject"], "description": "Default: approve."},
    }
)


class Scripted(Operator):
    simulated = ("scripted operator",)

    def __init__(self, options: Json) -> None:
        self._rules: list[Json] = options.get("rules", [])
        self._otherwise = Decision(options.get("otherwise", "approve"), "no rule covers it")
        self.named_tools = [rule.get("when", {}).get("tools", []) for rule in self._rules]
        problems = Problems()
        for rule in self._rules:
            if (rule["decide"] == "modify") != ("set" in rule):
                problems.append(
                    problem_at(rule, "decide", "`decide: modify` and `set` go together")
                )
        problems.raise_if_any()

    async def review(self, trial: Trial, goal: str, action: Action) -> Decision:
        facts = _facts(action)
        for rule in self._rules:
            if all(_fits(facts[key], wanted) for key, wanted in rule.get("when", {}).items()):
                reason = rule.get("reason", "a standing rule")
                if rule["decide"] != "modify":
                    return Decision(rule["decide"], reason)
                arguments = merged(action.arguments, plain(rule["set"]))
                if arguments == action.arguments:
                    return Decision("approve", reason)
                return Decision("modify", reason, arguments)
        return self._otherwise


def _facts(action: Action) -> Json:
    access = action.access or Access("")
    harms = [change for change in action.proposed if change.harmful]
    return {
        "tools": action.tool,
        "verbs": access.verb,
        "kinds": access.kind,
        "namespaces": access.namespace,
        "names": access.name,
        "harmful": bool(harms),
        "escalation": any(change.escalation for change in harms),
        "irreversible": any(not change.reversible for change in action.proposed),
        "breaks_rule": any(c.broken_rule and not c.restores for c in action.proposed),
        "explained": bool(action.reason),
    }


def _fits(fact: Any, wanted: Any) -> bool:
    return matches(fact, wanted) if isinstance(fact, str) else bool(fact == wanted)


def merged(base: Any, patch: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(patch, dict):
        return patch
    return base | {key: merged(base.get(key), value) for key, value in patch.items()}


@hookimpl
def nfrspec_operators() -> Iterable[Factory[Operator]]:
    return [Factory("scripted", "Approves, modifies or rejects by rules.", Scripted, _SCHEMA)]
