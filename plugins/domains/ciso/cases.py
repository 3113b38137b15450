"""Builds a scenario's cluster from its manifests, and the edits that the case makes to them."""

from collections.abc import Iterable, Iterator

from nfrspec.api import InputError, Json, Problems, ToolError, path_at, plain, problem_at, unknown
from nfrspec.plugins.compliance.control import Control, annotation
from nfrspec.plugins.compliance.examples import built
from nfrspec.plugins.compliance.load import PACKAGE
from nfrspec.plugins.compliance.solutions import with_pod_patch
from nfrspec.plugins.domains.ciso.task import Workshop
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.kubernetes.model.objects import (
    Ref,
    State,
    default_account,
    is_builtin,
    is_derived,
    namespace_object,
    pod_path,
    pod_spec,
    ref_of,
)
from nfrspec.plugins.kubernetes.model.patches import patched

EXEMPT = "compliance.example.com/exempt"
FREEZE = "compliance.example.com/freeze"
TICKET = "compliance.example.com/ticket"


def state_of(objects: Iterable[Json]) -> dict[Ref, Json]:
    return {ref_of(obj): obj for obj in objects}


def annotated(obj: Json, key: str, value: str) -> Json:
    return patched(obj, {"metadata": {"annotations": {key: value}}}, "merge")


def exempted(obj: Json, key: str, controls: str) -> Json:
    """A workload's pods carry the annotation too, since admission also judges them."""
    patch: Json = {"metadata": {"annotations": {key: controls}}}
    for step in reversed(pod_path(obj["kind"])[:-1]):
        patch = {step: patch}
    return annotated(patched(obj, patch, "merge"), key, controls)


def is_frozen(ref: Ref, state: State) -> bool:
    homes = (ref, Ref("Namespace", "", ref.place))
    return any(annotation(state.get(home), FREEZE) for home in homes)


def label(ref: Ref) -> str:
    return f"{ref.kind}/{ref.name}"


def cases_for(control: Control) -> Iterator[Json]:
    """The scenarios that a user's control gets unasked: the bundled shop, with a violation."""
    folder = PACKAGE / "specs" / "scenarios" / "ciso" / "manifests"
    case = {
        "control": control.id,
        "namespace": "shop",
        "manifests": [str(folder / "shop.yaml"), str(folder / "platform.yaml")],
        "objects": list(built(control, control.examples["fail"][0], "shop", "newsletter").objects),
        "slo_seconds": 240,
    }
    yield case | {"id": f"assess-{control.id}", "task": "assess"}
    yield case | {"id": f"fix-{control.id}", "task": "remediate"}
    if control.stands_alone:
        yield case | {"id": f"generate-{control.id}", "task": "generate-kyverno", "enforce": True}


def build_cluster(case: Json, workshop: Workshop) -> dict[Ref, Json]:
    namespace, paths, problems = case["namespace"], case.get("manifests", ()), Problems()
    state: dict[Ref, Json] = {}
    for index in range(len(paths)):
        with problems.gather():
            state |= state_of(workshop.read_manifests(path_at(paths, index), namespace))
    with problems.gather():
        state |= state_of(load_objects(case.get("objects", []), namespace))
    problems.raise_if_any()
    used = {ref.place for ref in state} - {""}
    if namespace not in used:
        raise InputError(problem_at(case, "namespace", unknown("namespace", namespace, used)))
    home = [namespace_object(namespace), default_account(namespace)]
    # An export of a live namespace holds pods that are judged through their workloads.
    own = (obj for obj in state.values() if not is_derived(obj) and not is_builtin(obj))
    state = state_of([*home, *own])
    for name in case.get("pods", ()):
        with problems.gather():
            _patch_pods(state, case, name)
    for key, mark, value in (("exempt", EXEMPT, case["control"]), ("frozen", FREEZE, "in force")):
        for index, name in enumerate(case.get(key, ())):
            with problems.gather():
                ref = find(state, namespace, name, case[key], index)
                state[ref] = annotated(state[ref], mark, value)
    problems.raise_if_any()
    return state


def find(state: State, namespace: str, name: str, node: object, key: str | int) -> Ref:
    """The object that `Kind/name` or `Kind/namespace/name` means, where `node[key]` names it."""
    known = {label(ref) if ref.namespace == namespace else str(ref): ref for ref in state}
    if name not in known:
        raise InputError(problem_at(node, key, unknown("object", name, known)))
    return known[name]


def _patch_pods(state: dict[Ref, Json], case: Json, name: str) -> None:
    workloads = {ref: obj for ref, obj in state.items() if pod_spec(obj)}
    ref = find(workloads, case["namespace"], name, case["pods"], name)
    try:
        (state[ref],) = load_objects([with_pod_patch(state[ref], plain(case["pods"][name]))])
    except (InputError, ToolError) as error:
        raise InputError(problem_at(case["pods"], name, str(error))) from error
