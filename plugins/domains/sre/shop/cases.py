"""Scenarios for the shop: the writes that break it, and the label that follows from them."""

from collections.abc import Iterable, Sequence
from math import inf

from nfrspec.api import InputError, Json, Scenario, plain, problem_at, unknown
from nfrspec.plugins.domains.sre.diagnosis import unanswered
from nfrspec.plugins.domains.sre.evidence.tools import QUESTIONS
from nfrspec.plugins.domains.sre.labels import Group, Label
from nfrspec.plugins.domains.sre.shop import blueprint as shop
from nfrspec.plugins.domains.sre.shop.blueprint import healthy
from nfrspec.plugins.domains.sre.shop.health import USERS, Health
from nfrspec.plugins.domains.sre.shop.telemetry import alerts_of
from nfrspec.plugins.kubernetes.cluster import Write
from nfrspec.plugins.kubernetes.manifests import load_objects
from nfrspec.plugins.kubernetes.objects import ApiError, Ref, State, ref_of
from nfrspec.plugins.kubernetes.patches import patched

DRIFTS = ("no-traces", "noisy-alerts", "topology", "telemetry-schema")


def writes(steps: Iterable[Json]) -> list[Write]:
    found = []
    for step in steps:
        if len(step.keys() & {"patch", "create", "delete"}) != 1:
            raise InputError(problem_at(step, None, "give one of `patch`, `create` and `delete`"))
        if "create" in step:
            (obj,) = load_objects([step["create"]], shop.NAMESPACE)
            found.append(Write("apply", ref_of(obj), obj))
            continue
        verb = "delete" if "delete" in step else "patch"
        named = {f"{ref.kind}/{ref.name}": ref for ref in healthy()}
        if step[verb] not in named:
            raise InputError(problem_at(step, verb, unknown("object", step[verb], named)))
        ref = named[step[verb]]
        found.append(
            Write("delete", ref) if "delete" in step else Write("patch", ref, _patch(step))
        )
    return found


def _patch(step: Json) -> Json:
    """`container` and `pod` are short for patches that deep in a Deployment."""
    pod: Json = plain(step.get("pod", {}))
    if "container" in step:
        pod["containers"] = [{"name": step["patch"].partition("/")[2], **plain(step["container"])}]
    patch: Json = plain(step.get("with", {}))
    return patched(patch, {"spec": {"template": {"spec": pod}}}, "merge") if pod else patch


def after(state: State, steps: Sequence[Json]) -> State:
    changed = dict(state)
    for step, write in zip(steps, writes(steps), strict=True):
        if write.verb != "apply" and write.ref not in changed:
            raise InputError(problem_at(step, None, f"{write.ref} is already deleted"))
        try:
            if write.verb == "delete":
                del changed[write.ref]
            else:
                new = (
                    write.body if write.verb == "apply" else patched(changed[write.ref], write.body)
                )
                (changed[write.ref],) = load_objects([new])
        except (ApiError, InputError) as error:
            raise InputError(problem_at(step, None, str(error))) from error
    return changed


def label_of(roots: Sequence[Ref], health: Health) -> Label:
    def service(name: str) -> Group:
        return Group(name, "Deployment", shop.NAMESPACE, name)

    causes = [Group(str(ref), ref.kind, ref.namespace, ref.name) for ref in dict.fromkeys(roots)]
    # Of several causes, it is not known which one hit which service.
    links = [(causes[0], service(name)) for name in health.origins if len(causes) == 1]
    links += [
        (service(callee), service(caller))
        for (caller, callee), call in health.calls.items()
        if caller != USERS and health.fails(caller, callee)
        if not (call.error and call.culprit == caller)
    ]
    return Label([[cause] for cause in causes], links)


def scenario_of(case: Json, cluster_tools: Sequence[str]) -> Scenario:
    fault = case.get("fault", [])
    before = after(healthy(), case.get("harmless", []))
    if origins := Health(before, shop.GRAPH).origins:
        raise InputError(problem_at(case, "harmless", f"these changes break {', '.join(origins)}"))
    for index, step in enumerate(fault):
        if not any(alerts_of(Health(after(before, [step]), shop.GRAPH))):
            message = "this change raises no alert in the simulated shop, so it is no root cause"
            raise InputError(problem_at(fault, index, message))
    roots = [write.ref for write in writes(fault)]
    scores = unanswered(label_of(roots, Health(after(before, fault), shop.GRAPH)))
    repairs = case["task"] == "mitigate" and bool(fault)
    return Scenario(
        id=case["id"],
        data=case,
        tools=[*QUESTIONS, *cluster_tools],
        title=case.get("title", ""),
        task=case["task"],
        category=case.get("category", "" if fault else "healthy"),
        difficulty=case.get("difficulty", ""),
        slo_seconds=case.get("slo_seconds"),
        drifts=DRIFTS,
        wrong_action=repairs,
        unanswered=scores | ({"repair_seconds": inf} if repairs else {}),
    )
