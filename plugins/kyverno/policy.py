"""Refuses the policies that Kyverno would refuse."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from jmespath.exceptions import JMESPathError

from nfrspec.api import Json, Ungraded, check, object_schema
from nfrspec.plugins.kyverno.budget import refill, weighed
from nfrspec.plugins.kyverno.conditions import OPERATORS
from nfrspec.plugins.kyverno.matching import REQUESTERS, filters_of
from nfrspec.plugins.kyverno.patterns import anchors_in
from nfrspec.plugins.kyverno.pod_security import CONTROLS
from nfrspec.plugins.kyverno.results import InvalidPolicy
from nfrspec.plugins.kyverno.variables import VARIABLE, parse
from nfrspec.plugins.support.json_tree import dig, walk

ACTIONS = ("validate", "mutate", "generate", "verifyImages")
OUTSIDE_DATA = ("apiCall", "configMap", "imageRegistry", "globalReference")
_CHECKS = ("pattern", "anyPattern", "deny", "foreach", "cel", "podSecurity", "manifests", "assert")
_FREE_FORM = ("pattern", "anyPattern", "key", "value", "default")  # null has a meaning in these
_BUILT_IN = r"request\b|serviceAccountName|element|images?\b|@|\w\("
_REQUESTER = re.compile(r"request\.(userInfo|roles|clusterRoles)|(?<!\.)serviceAccountName")


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


def _fields(schema: Json, names: str) -> Json:
    return dict.fromkeys(names.split(), schema)


def _enum(names: str) -> Json:
    return {"enum": names.split()}


def _open(properties: Json, *required: str) -> Json:
    return {**object_schema(properties, *required), "additionalProperties": True}


_TEXT, _FLAG, _MAPPING = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_TEXTS, _PAIRS = _list(_TEXT), {"type": "object", "additionalProperties": _TEXT}
_ACTION, _ON_ERROR = _enum("Audit Enforce audit enforce"), _enum("Fail Ignore")
_REQUIREMENT = {"key": _TEXT, "operator": _enum("In NotIn Exists DoesNotExist"), "values": _TEXTS}
_SELECTOR = object_schema(
    {
        "matchLabels": _PAIRS,
        "matchExpressions": _list(object_schema(_REQUIREMENT, "key", "operator")),
    }
)
_NAMESPACES = {"namespaces": _TEXTS, "namespaceSelector": _SELECTOR}
_OVERRIDES = _list(object_schema({"action": _ACTION, **_NAMESPACES}))
_FILTER = {
    **_fields(_TEXTS, "roles clusterRoles"),
    "subjects": _list(_open(_fields(_TEXT, "kind name"), "kind", "name")),
    "resources": object_schema(
        {
            **_fields(_TEXTS, "kinds names"),
            **_NAMESPACES,
            "name": _TEXT,
            "annotations": _PAIRS,
            "selector": _SELECTOR,
            "operations": _list(_enum("CREATE UPDATE DELETE CONNECT")),
        }
    ),
}
_MATCH = object_schema(_FILTER | _fields(_list(object_schema(_FILTER)), "any all"))
_CONDITION_LIST = _list(_open({"operator": {"enum": list(OPERATORS)}}, "operator"))
_CONDITIONS = {"anyOf": [_CONDITION_LIST, object_schema(_fields(_CONDITION_LIST, "any all"))]}
_ENTRY = {
    **dict.fromkeys(OUTSIDE_DATA, _MAPPING),
    "name": _TEXT,
    "variable": object_schema({"value": {}, "default": {}, "jmesPath": _TEXT}),
}
_SETTING = {
    "context": _list({**object_schema(_ENTRY, "name"), "minProperties": 2, "maxProperties": 2}),
    "preconditions": _CONDITIONS,
}
_BODY = {
    "pattern": _MAPPING,
    "anyPattern": _list(_MAPPING),
    "deny": object_schema({"conditions": _CONDITIONS}),
    "foreach": _list({"$ref": "#/$defs/foreach"}),
}
_NAMED_CEL = _list(object_schema(_fields(_TEXT, "name expression"), "name", "expression"))
_CEL_CHECK = _fields(_TEXT, "expression message messageExpression reason")
_CEL = {
    **_fields({}, "paramKind paramRef auditAnnotations generate"),
    "expressions": _list(object_schema(_CEL_CHECK, "expression")),
    "variables": _NAMED_CEL,
}
_EXEMPTION = {
    **_fields(_TEXTS, "images values"),
    "controlName": {"enum": list(CONTROLS)},
    "restrictedField": _TEXT,
}
_POD_SECURITY = {
    "level": _enum("privileged baseline restricted"),
    "version": {**_TEXT, "pattern": r"^(latest|v1\.\d\d)$", "title": "latest or like v1.29"},
    "exclude": _list(object_schema(_EXEMPTION, "controlName")),
}
_VALIDATE = {
    **_BODY,
    **_fields(_MAPPING, "manifests assert"),
    "message": _TEXT,
    "failureAction": _enum("Audit Enforce"),
    "failureActionOverrides": _OVERRIDES,
    "allowExistingViolations": _FLAG,
    "cel": object_schema(_CEL, "expressions"),
    "podSecurity": object_schema(_POD_SECURITY, "level"),
}
_RULE = {
    **_SETTING,
    **_fields(_MATCH, "match exclude"),
    **_fields(_MAPPING, "mutate generate imageExtractors reportProperties"),
    "name": {**_TEXT, "minLength": 1, "maxLength": 63},
    "validate": object_schema(_VALIDATE),
    "verifyImages": _list(_MAPPING),
    "celPreconditions": _NAMED_CEL,
    "skipBackgroundRequests": _FLAG,
}
_SPEC = {
    **_fields(_FLAG, "admission background emitWarning schemaValidation useServerSideApply"),
    **_fields(
        _FLAG, "generateExisting generateExistingOnPolicyUpdate mutateExistingOnPolicyUpdate"
    ),
    "rules": {**_list(object_schema(_RULE, "name", "match")), "minItems": 1},
    "applyRules": _enum("All One"),
    "validationFailureAction": _ACTION,
    "validationFailureActionOverrides": _OVERRIDES,
    "failurePolicy": _ON_ERROR,
    "webhookTimeoutSeconds": {"type": "integer"},
    "webhookConfiguration": object_schema(
        {"failurePolicy": _ON_ERROR, "timeoutSeconds": {}, "matchConditions": _NAMED_CEL}
    ),
}
_METADATA = _open({**_fields(_TEXT, "name namespace"), "annotations": _PAIRS}, "name")
_SCHEMA = {
    **object_schema(
        {
            "apiVersion": _enum("kyverno.io/v1 kyverno.io/v2beta1"),
            "kind": _enum("ClusterPolicy Policy"),
            "metadata": _METADATA,
            "spec": object_schema(_SPEC, "rules"),
            "status": {},
        },
        *("apiVersion", "kind", "metadata", "spec"),
    ),
    "$defs": {
        "foreach": object_schema(
            {**_SETTING, **_BODY, "list": _TEXT, "elementScope": _FLAG}, "list"
        )
    },
}


def load_all(documents: Iterable[Any]) -> list[Json]:
    """Checked copies of policies, without the nulls that an API server would drop."""
    return [_load(document) for document in documents]


def _load(document: Any) -> Json:
    refill()
    policy: Json = _as_json(weighed(document))
    if not isinstance(policy, dict):
        raise InvalidPolicy("a policy must be a mapping")
    group = str(policy.get("apiVersion")).partition("/")[0]
    other_engine = group in ("policies.kyverno.io", "admissionregistration.k8s.io")
    if other_engine or policy.get("kind") == "PolicyException":
        raise Ungraded(f"the kind {policy.get('kind')} of {group} is not supported")
    problems = [problem.message for problem in check(policy, _SCHEMA)] or list(_problems(policy))
    if problems:
        raise InvalidPolicy("; ".join(list(dict.fromkeys(problems))[:5]))
    return policy


def bodies(rule: Json) -> Iterator[Json]:
    """A rule's `validate`, and every `foreach` entry below it."""
    pending = [rule["validate"]] if "validate" in rule else []
    while pending:
        yield (body := pending.pop())
        pending += body.get("foreach", ())


def context_entries(rule: Json) -> list[Json]:
    return [entry for holder in (rule, *bodies(rule)) for entry in holder.get("context", ())]


def _as_json(node: Any, keep_nulls: bool = False) -> Any:
    """Plain JSON, whichever YAML parser made the document."""
    if isinstance(node, list):
        return [_as_json(item, keep_nulls) for item in node]
    if not isinstance(node, dict):
        return node if isinstance(node, str | int | float | None) else str(node)
    return {
        str(key): _as_json(value, keep_nulls or key in _FREE_FORM)
        for key, value in node.items()
        if keep_nulls or value is not None
    }


def _problems(policy: Json) -> Iterator[str]:
    spec = policy["spec"]
    background = spec.get("background", True)
    if not background and spec.get("admission") is False:
        yield "'admission' and 'background' cannot both be false"
    if len({rule["name"] for rule in spec["rules"]}) < len(spec["rules"]):
        yield "two rules have the same name"
    for rule in spec["rules"]:
        found = (*_match_problems(rule, background), *_body_problems(rule))
        for problem in (*found, *_variable_problems(rule, background)):
            yield f"rule '{rule['name']}': {problem}"
        filters = (one for side in ("match", "exclude") for one in filters_of(rule.get(side, {})))
        if policy["kind"] == "Policy" and any(dig(f, "resources", "namespaces") for f in filters):
            yield f"rule '{rule['name']}': only a ClusterPolicy may filter by 'namespaces'"


def _match_problems(rule: Json, background: bool) -> Iterator[str]:
    for side in ("match", "exclude"):
        block = rule.get(side, {})
        if sum(bool(block.get(key)) for key in ("any", "all", "resources")) > 1:
            yield f"'{side}' takes only one of 'any', 'all' and 'resources'"
        if background and any(one.get(key) for one in filters_of(block) for key in REQUESTERS):
            yield "selecting by subjects or roles needs 'background: false'"
    matched = filters_of(rule["match"])
    kinds = [kind for one in matched for kind in one.get("resources", {}).get("kinds", ())]
    if not kinds and not any(one.get(key) for one in matched for key in REQUESTERS):
        yield "'match' names no kinds"
    if "*" in kinds and background:
        yield "the kind '*' needs 'background: false'"


def _body_problems(rule: Json) -> Iterator[str]:
    if sum(action in rule for action in ACTIONS) != 1:
        yield f"it needs exactly one of {', '.join(ACTIONS)}"
    if rule.get("celPreconditions") and "cel" not in rule.get("validate", {}):
        yield "'celPreconditions' needs 'validate.cel'"
    for body in bodies(rule):
        if sum(name in body for name in _CHECKS) != 1:
            yield f"'validate' and each 'foreach' need exactly one of {', '.join(_CHECKS[:6])}"
        for anchor, child in anchors_in([body.get("pattern"), body.get("anyPattern")]):
            if anchor == "+(":
                yield "the anchor +() is only for mutate rules"
            if anchor == "^(" and not (child and isinstance(child, list)):
                yield "the anchor ^() needs a list"


def _variable_problems(rule: Json, background: bool) -> Iterator[str]:
    names = [re.escape(entry["name"]) for entry in context_entries(rule)]
    known = re.compile("|".join([_BUILT_IN, *names]))
    checks = [body.get(key) for body in bodies(rule) for key in (*_CHECKS[:3], "preconditions")]
    for string in walk([rule.get("preconditions"), checks], str):
        for expression in map(str.strip, VARIABLE.findall(string)):
            if not known.search(expression):
                yield f"{{{{ {expression} }}}} names no known variable"
            if background and _REQUESTER.search(expression):
                yield f"{{{{ {expression} }}}} needs 'background: false'"
            try:
                parse(expression.removeprefix("-"))
            except (JMESPathError, ValueError, RecursionError):
                yield f"{{{{ {expression} }}}} is not valid JMESPath"
