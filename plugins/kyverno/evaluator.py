"""The built-in evaluator: applies the validate rules of checked policies to requests."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from nfrspec.api import Json, Ungraded
from nfrspec.plugins.kyverno.autogen import rules_of
from nfrspec.plugins.kyverno.budget import refill, spend
from nfrspec.plugins.kyverno.conditions import holds
from nfrspec.plugins.kyverno.matching import Request, applies, blocks
from nfrspec.plugins.kyverno.patterns import PASS, match, match_any
from nfrspec.plugins.kyverno.pod_security import CONTAINER_LISTS, check_pod_security, pod_of
from nfrspec.plugins.kyverno.results import InvalidPolicy, Outcome, Result, RuleError
from nfrspec.plugins.kyverno.values import text
from nfrspec.plugins.kyverno.variables import search, substitute, with_context

_UNSUPPORTED = {"mutate", "generate", "verifyImages", "imageExtractors", "manifests", "assert"}


def apply(policies: list[Json], requests: list[Request]) -> list[Result]:
    try:
        return [result for policy in policies for result in _apply_policy(policy, requests)]
    except RecursionError:
        raise InvalidPolicy("the policy nests its expressions too deep") from None


def _apply_policy(policy: Json, requests: list[Request]) -> Iterator[Result]:
    rules, name = rules_of(policy), policy["metadata"]["name"]
    for index, request in enumerate(requests):
        refill()
        for rule in rules:
            if applies(policy, rule, request) and (outcome := _apply_rule(policy, rule, request)):
                status, message = outcome
                refused = blocks(policy, rule, request, status)
                yield Result(name, rule["name"], index, status, refused, message[:500])
                if policy["spec"].get("applyRules") == "One" and status in ("pass", "fail"):
                    break


def require_support(policy: Json, rule: Json) -> None:
    """Raise `Ungraded` if a rule does more than validate the resource in front of it."""
    validate = rule.get("validate", {})
    found = _UNSUPPORTED & {*rule, *validate}
    found |= {"paramKind", "paramRef"} & set(validate.get("cel", ()))
    found |= {"matchConditions"} & set(policy["spec"].get("webhookConfiguration", ()))
    if found:
        raise Ungraded(f"rule '{rule['name']}': {min(found)} is not supported")


def _apply_rule(policy: Json, rule: Json, request: Request) -> Outcome | None:
    require_support(policy, rule)
    validate = rule["validate"]
    scope = {"request": request.review, "images": cache(partial(_images, request.resource))}
    try:
        scope = with_context(scope, rule.get("context", []))
        if not holds(rule.get("preconditions"), scope):
            return "skip", "the preconditions are not met"
        if "cel" in validate:
            from nfrspec.plugins.kyverno.cel import check_cel

            outcome: Outcome | None = check_cel(rule, request)
        elif "podSecurity" in validate:
            outcome = check_pod_security(validate["podSecurity"], request.resource)
        else:
            outcome = _check(validate, scope, request.resource, depth=0)
    except RuleError as error:
        return "error", str(error)
    if outcome and outcome[0] == "fail":
        return "fail", f"{_message(validate, scope)} ({outcome[1]})".strip()
    return outcome


def _message(validate: Json, scope: Json) -> str:
    message: str = validate.get("message", "")
    try:
        return text(substitute(message, scope))
    except (RuleError, Ungraded):  # the wording has no part in the verdict
        return message


def _check(body: Json, scope: Json, target: Any, depth: int) -> Outcome | None:
    if "deny" in body:
        return ("fail", "denied") if holds(body["deny"].get("conditions"), scope) else PASS
    if "pattern" in body:
        return match(target, substitute(body["pattern"], scope))
    if "anyPattern" in body:
        return match_any(target, substitute(body["anyPattern"], scope))
    passed = None  # a loop that judges no element gives no result at all
    for loop in body["foreach"]:
        for outcome in _iterate(loop, scope, target, depth):
            if outcome[0] in ("fail", "error"):
                return outcome
            passed = PASS if outcome == PASS else passed
    return passed


def _iterate(loop: Json, scope: Json, target: Any, depth: int) -> Iterator[Outcome]:
    try:
        found = search(loop["list"], scope)
    except RuleError:
        return
    elements = found if isinstance(found, list) else [found]
    for index, element in enumerate(elements):
        spend(1 + len(scope) // 16)
        if element is None:
            continue
        scoped = loop.get("elementScope", isinstance(element, dict))
        if scoped and not isinstance(element, dict):
            raise RuleError("elementScope needs a list of mappings")
        names = {"element": element, "elementIndex": index}
        inner = scope | names | {f"{name}{depth}": value for name, value in names.items()}
        try:
            inner = with_context(inner, loop.get("context", []))
            if holds(loop.get("preconditions"), inner) and (
                outcome := _check(loop, inner, element if scoped else target, depth + 1)
            ):
                yield outcome
        except RuleError:
            if index == len(elements) - 1:  # Kyverno passes over errors in the other elements
                raise


def _images(resource: Json) -> Json:
    """The variable `images`: the parts of each container's image, by list and container name."""
    spec = pod_of(resource).get("spec", {})
    return {
        name: {
            container.get("name"): _image(container.get("image", "")) for container in spec[name]
        }
        for name in CONTAINER_LISTS
        if spec.get(name)
    }


def _image(reference: str) -> Json:
    rest, _, digest = reference.partition("@")
    registry, slash, path = rest.partition("/")
    if not slash or not ("." in registry or ":" in registry or registry == "localhost"):
        registry, path = "docker.io", rest
    path, _, tag = path.partition(":")
    tag = tag or ("" if digest else "latest")
    parts = {
        "registry": registry,
        "path": path,
        "name": path.rpartition("/")[2],
        "tag": tag,
        "digest": digest,
        "reference": f"{registry}/{path}" + (f"@{digest}" if digest else f":{tag}"),
        "referenceWithTag": f"{registry}/{path}:{tag}",
    }
    return {key: value for key, value in parts.items() if value}
