"""The changes that a case spells out under `fault` and `harmless`."""

from collections.abc import Iterable, Sequence

from nfrspec.api import InputError, Json, plain, problem_at, unknown
from nfrspec.plugins.domains.sre.incidents.draft import applied
from nfrspec.plugins.domains.sre.systems.objects import healthy
from nfrspec.plugins.domains.sre.systems.system import System
from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.kubernetes.model.objects import ApiError, ref_of
from nfrspec.plugins.support.json_tree import merged


def writes(steps: Iterable[Json], system: System) -> list[Write]:
    return [_write(step, system) for step in steps]


def _write(step: Json, system: System) -> Write:
    if len(step.keys() & {"patch", "create", "delete"}) != 1:
        raise InputError(problem_at(step, None, "give one of `patch`, `create` and `delete`"))
    if "create" in step:
        (obj,) = load_objects([step["create"]], system.namespace)
        return Write("apply", ref_of(obj), obj)
    verb = "delete" if "delete" in step else "patch"
    named = {f"{ref.kind}/{ref.name}": ref for ref in healthy(system) if ref.namespace}
    if step[verb] not in named:
        raise InputError(problem_at(step, verb, unknown("object", step[verb], named)))
    ref = named[step[verb]]
    return Write("delete", ref) if "delete" in step else Write("patch", ref, _patch(step))


def _patch(step: Json) -> Json:
    """`container` and `pod` are short for patches that deep in a Deployment."""
    pod: Json = plain(step.get("pod", {}))
    if "container" in step:
        pod["containers"] = [{"name": step["patch"].partition("/")[2], **plain(step["container"])}]
    patch: Json = plain(step.get("with", {}))
    return merged(patch, {"spec": {"template": {"spec": pod}}}, keep_nulls=True) if pod else patch


def check_steps(steps: Sequence[Json], system: System) -> None:
    """Raises what the cluster would refuse."""
    state = dict(healthy(system))
    for step, write in zip(steps, writes(steps, system), strict=True):
        if write.verb != "apply" and write.ref not in state:
            raise InputError(problem_at(step, None, f"{write.ref} is already deleted"))
        try:
            applied(state, write)
            load_objects([state[write.ref]] if write.ref in state else [])
        except (ApiError, InputError) as error:
            raise InputError(problem_at(step, None, str(error))) from error
