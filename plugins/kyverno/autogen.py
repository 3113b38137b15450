"""Derives rules for pod controllers from the rules for pods."""

import json
import re
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.kyverno.matching import filters_of, parse_kind

_ANNOTATION = "pod-policies.kyverno.io/autogen-controllers"
_CONTROLLERS = "DaemonSet,Deployment,Job,StatefulSet,ReplicaSet,ReplicationController,CronJob"


def template_path(kind: str) -> list[str]:
    """Where a kind keeps its pod."""
    paths = {"Pod": [], "CronJob": ["spec", "jobTemplate", "spec", "template"]}
    return paths.get(kind, ["spec", "template"])


def rules_of(policy: Json) -> list[Json]:
    """A policy's own rules, then the generated ones."""
    rules: list[Json] = policy["spec"]["rules"]
    asked = policy["metadata"].get("annotations", {}).get(_ANNOTATION) or "all"
    if asked == "none" or any(map(_prevents_generation, rules)):
        return rules
    kinds = (_CONTROLLERS if asked == "all" else asked).split(",")
    groups = {
        "autogen": [kind for kind in kinds if kind != "CronJob"],
        "autogen-cronjob": [kind for kind in kinds if kind == "CronJob"],
    }
    return rules + [
        _for_controllers(rule, prefix, group)
        for rule in rules
        if _is_for_pods(rule)
        for prefix, group in groups.items()
        if group
    ]


def _descriptions(rule: Json, *sides: str) -> list[Json]:
    return [one.get("resources", {}) for side in sides for one in filters_of(rule.get(side))]


def _names_pods(description: Json) -> bool:
    return any(parse_kind(kind)[2:] == ("Pod", "") for kind in description.get("kinds", ()))


def _prevents_generation(rule: Json) -> bool:
    """One such rule turns generation off for its whole policy."""
    return "generate" in rule or any(
        wanted.keys() & {"name", "names", "selector", "annotations"}
        or (_names_pods(wanted) and len(wanted["kinds"]) > 1)
        for wanted in _descriptions(rule, "match", "exclude")
    )


def _is_for_pods(rule: Json) -> bool:
    excluded = [wanted for wanted in _descriptions(rule, "exclude") if wanted.get("kinds")]
    matched = any(map(_names_pods, _descriptions(rule, "match")))
    return matched and (not excluded or any(map(_names_pods, excluded)))


def _for_controllers(rule: Json, prefix: str, kinds: list[str]) -> Json:
    path = template_path(kinds[0])
    # Kyverno rewrites the rule's text, so `request."object"` keeps meaning the controller.
    root = "" if "cel" in rule.get("validate", {}) else r"request\."
    reference = rf"({root}(?:object|oldObject))\.(spec|metadata)"
    new: Json = json.loads(re.sub(reference, rf"\1.{'.'.join(path)}.\2", json.dumps(rule)))
    new["name"] = f"{prefix}-{rule['name']}"[:63]
    for wanted in filter(_names_pods, _descriptions(new, "match", "exclude")):
        wanted["kinds"] = kinds

    def nested(pattern: Any) -> Any:
        for key in reversed(path):
            pattern = {key: pattern}
        return pattern

    validate = new.get("validate", {})
    if "pattern" in validate:
        validate["pattern"] = nested(validate["pattern"])
    if "anyPattern" in validate:
        validate["anyPattern"] = [nested(pattern) for pattern in validate["anyPattern"]]
    return new
