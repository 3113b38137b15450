"""An operator that follows rules written in the spec."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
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
from nfrspec.plugins.kubernetes.model.kinds import STANDARD
from nfrspec.plugins.support.json_tree import merged

_VERBS = ("get", "list", "create", "update", "patch", "delete")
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
        whens = [rule.get("when", {}) for rule in self._rules]
        self.named_tools = [when.get("tools", []) for when in whens]
        fields = ("verb", "kind", "namespace")
        self.named_values = [(f, when.get(f"{f}s", [])) for when in whens for f in fields]
        self.notes = [slip for when in whens for slip in _slips(when)]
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
                arguments = merged(action.arguments, plain(rule["set"]), keep_nulls=True)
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


def _slips(when: Json) -> Iterator[str]:
    """Near misses only, since a domain may have verbs and kinds of its own."""
    kinds = {kind.name for kind in STANDARD}
    for key, known in (("verbs", _VERBS), ("kinds", kinds)):
        for index, word in enumerate(when.get(key, ())):
            if not any(matches(name, word) for name in known):
                short = STANDARD.get(word) if key == "kinds" else None
                near = get_close_matches(word.lower(), [name.lower() for name in known], 1, 0.8)
                meant = short.name if short else next((n for n in known if [n.lower()] == near), "")
                if meant:
                    message = (
                        f"this rule may never fit the {key[:-1]} '{word}'; did you mean '{meant}'?"
                    )
                    yield f"warning: {problem_at(when[key], index, message)}"


@hookimpl
def nfrspec_operators() -> Iterable[Factory[Operator]]:
    return [Factory("scripted", "Approves, modifies or rejects by rules.", Scripted, _SCHEMA)]
