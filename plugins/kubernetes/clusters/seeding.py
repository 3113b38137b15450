"""Puts a scenario's objects into a real cluster, and takes them out of a user's cluster again."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import groupby

from nfrspec.api import InfraError, Json, Resources
from nfrspec.plugins.kubernetes.clusters.embedded import with_namespaces
from nfrspec.plugins.kubernetes.clusters.history import is_history
from nfrspec.plugins.kubernetes.clusters.remote import Remote, attempts
from nfrspec.plugins.kubernetes.model.kinds import STANDARD, declared_kind, definition_of
from nfrspec.plugins.kubernetes.model.objects import (
    SYSTEM_NAMESPACES,
    ApiError,
    Ref,
    State,
    default_account,
    essence,
    namespace_object,
    ref_of,
)
from nfrspec.plugins.kubernetes.model.validation import addressed

# The embedded cluster has these kinds, so a real one needs them too.
DEFINITIONS = [definition_of(kind) for kind in STANDARD if kind.custom]
_STAGES = {
    **dict.fromkeys(("Namespace", "CustomResourceDefinition", "PriorityClass", "Node"), 0),
    "Pod": 2,  # needs its service account
    **{kind.name: 3 for kind in STANDARD if kind.group.startswith("admission")},
}


async def seed(cluster: Remote, objects: Iterable[Json], existing: State) -> None:
    """Create the objects. Guards come last, since a scenario may start in breach of them."""
    given = {ref_of(obj): obj for obj in objects}
    state = {
        r: o for r, o in with_namespaces(given.values()).items() if r in given or r not in existing
    }
    new = [ref for ref in state if ref.kind == "Namespace" and ref not in existing]
    first = {ref: namespace_object(ref.name) for ref in new}
    accounts = {ref_of(obj): obj for obj in (default_account(ref.name) for ref in new)}
    steps = [(_STAGES.get(ref.kind, 1), obj) for ref, obj in (accounts | state | first).items()]
    steps += [(3, state[ref]) for ref in new if state[ref] != first[ref]]
    steps.sort(key=lambda step: step[0])
    for _, stage in groupby(steps, key=lambda step: step[0]):
        made = await asyncio.gather(*(_put(cluster, o) for _, o in stage), return_exceptions=True)
        for outcome in made:
            if isinstance(outcome, BaseException):
                raise InfraError(f"cannot set the scenario up: {outcome}") from outcome
            if outcome["kind"] == "CustomResourceDefinition":
                await _served(cluster, outcome)


async def _put(cluster: Remote, obj: Json) -> Json:
    """Most are new, so it does not look first, as `apply` does."""
    obj = addressed(obj, cluster.kinds)
    try:
        return await cluster.create(ref_of(obj), obj, {"fieldValidation": "Strict"})
    except ApiError as error:
        if error.code != 409:
            raise
        return await cluster.apply(obj)


async def _served(cluster: Remote, definition: Json) -> None:
    kind = declared_kind(definition)
    async for _ in attempts(f"the cluster to serve {kind.name}"):
        await cluster.discover()
        if cluster.kinds.get(f"{kind.plural}.{kind.group}"):
            return


def furniture(existing: Iterable[Ref], objects: Iterable[Json]) -> set[Ref]:
    """What a cluster had before the scenario came, less what an embedded one would show."""
    system = (Ref("Namespace", "", name) for name in SYSTEM_NAMESPACES)
    return {*existing} - {*system, *map(ref_of, objects)}


@asynccontextmanager
async def borrowed(
    cluster: Remote, objects: list[Json], resources: Resources
) -> AsyncIterator[None]:
    """Add objects to a user's cluster, overwriting nothing; then delete all that was created.

    It has nodes of its own, and makes its own history.
    """
    objects = [obj for obj in objects if obj["kind"] != "Node" and not is_history(obj)]
    existing = await cluster.stored()
    system = {Ref("Namespace", "", name) for name in SYSTEM_NAMESPACES}
    if taken := sorted((with_namespaces(objects).keys() - system) & existing.keys()):
        raise InfraError(
            f"the cluster already has {', '.join(map(str, taken[:5]))}, and nfrspec overwrites "
            "nothing; if a run that was killed left it there, delete it"
        )
    needed = [*DEFINITIONS, *objects] if objects else []  # A user's scripts bring their own.
    own = [obj for obj in needed if ref_of(obj) not in existing]
    cluster.created, cluster.altered = set(), set()
    cluster.furniture = furniture(existing, objects) | set(map(ref_of, DEFINITIONS))
    try:
        await seed(cluster, own, existing)
        yield
    finally:
        await _remove(cluster, cluster.created - existing.keys())
        left = await cluster.stored()
        for kind, why in cluster.unlistable.items():
            resources.note(f"The cluster cannot list {kind}, so changes to it go unseen: {why}")
        for ref in sorted((cluster.created - existing.keys()) & left.keys()):
            resources.note(f"{ref} is still in the cluster, although nfrspec deleted it.")
        for ref in sorted(cluster.altered & existing.keys()):
            if ref not in left or essence(left[ref]) != essence(existing[ref]):
                resources.note(f"An agent changed {ref}, which is not nfrspec's to restore.")


async def _remove(cluster: Remote, refs: set[Ref]) -> None:
    async def remove(ref: Ref) -> None:
        with suppress(ApiError):  # It is gone, or else it is reported as left over.
            await cluster.delete(ref)

    outermost = [ref for ref in refs if Ref("Namespace", "", ref.namespace) not in refs]
    for guards in (True, False):  # A guard could forbid the other deletions.
        await asyncio.gather(
            *(remove(r) for r in outermost if (_STAGES.get(r.kind) == 3) is guards)
        )
