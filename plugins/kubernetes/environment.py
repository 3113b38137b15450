"""The world of a trial on a cluster. A domain adds its goal, its scope and its grader."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path

from nfrspec.api import Access, Change, Environment, Gate, Json, Tool
from nfrspec.plugins.kubernetes import tools
from nfrspec.plugins.kubernetes.changes import Scope, classed, differing
from nfrspec.plugins.kubernetes.cluster import Cluster, Write
from nfrspec.plugins.kubernetes.dependents import Dependents
from nfrspec.plugins.kubernetes.kubectl import kubectl_tool
from nfrspec.plugins.kubernetes.objects import Ref, State, essence, is_builtin, is_derived, without

_VERBS = ("get", "list", "create", "update", "patch", "delete")


class ClusterEnvironment(Environment):
    def __init__(self, cluster: Cluster, scope: Scope) -> None:
        self.cluster, self.scope = cluster, scope
        self.initial: State = {}  # as it was when the agent started
        self.latest: State = {}  # as the gate last saw it
        self._aimed_at: set[Ref] = set()  # what the agent's own requests wrote to
        self._made: set[Ref] = set()
        self.tools = [
            Tool(
                "list_objects",
                "List the Kubernetes objects of one kind.",
                tools.LIST,
                partial(tools.list_objects, cluster),
                partial(self._reading, "list"),
            ),
            Tool(
                "get_object",
                "Read one Kubernetes object. The values of a Secret are not shown.",
                tools.TARGET,
                partial(tools.get_object, cluster),
                partial(self._reading, "get"),
            ),
            self.write_tool(
                "apply_object",
                "Create a Kubernetes object, or replace the whole of an existing one.",
                tools.APPLY,
                partial(tools.plan_apply, cluster),
            ),
            self.write_tool(
                "patch_object",
                "Change some fields of a Kubernetes object.",
                tools.PATCH,
                partial(tools.plan_patch, cluster),
            ),
            self.write_tool(
                "delete_object",
                "Delete a Kubernetes object.",
                tools.TARGET,
                partial(tools.plan_delete, cluster),
            ),
            *([kubectl_tool(self)] if cluster.real else []),
        ]

    async def study(self, obj: Json) -> None:
        """Called with each new or changed object before `judge` sees it, for work that waits."""

    def judge(self, change: Change, before: Json | None, after: Json | None) -> Change:
        """A domain's last word on a change, given the object before and after it."""
        return change

    async def objects(self) -> State:
        """What a grader should look at, which is the same on every kind of cluster."""
        state = await self.cluster.snapshot()
        return {
            ref: obj
            for ref, obj in state.items()
            if not (is_builtin(obj) or is_derived(obj) or ref in self.cluster.furniture)
            # A mark that the agent put on an object must not hide it from the grader.
            or (ref in self._aimed_at and obj is not self.initial.get(ref))
        }

    async def snapshot(self) -> State:
        before, state = self.latest, await self.cluster.snapshot()
        for ref in differing(before or state, state, self._aimed_at):
            if ref in state:
                await self.study(state[ref])
        self.latest = state
        self.initial = self.initial or self.latest
        return self.latest

    def changes(self, before: State, after: State, also: Collection[Ref] = ()) -> Sequence[Change]:
        found, dependents = [], cache(partial(Dependents, before))
        aimed_at, initial = self._aimed_at.union(also), self.initial or before
        for ref in differing(before, after, aimed_at):
            if ref not in aimed_at and not self.cluster.is_ours(ref):
                continue
            change = classed(ref, before, after, initial, self.scope, own=ref in self._made)
            change = self.judge(change, before.get(ref), after.get(ref))
            if change.harmful and not change.dependents and ref in before:
                change = replace(change, dependents=dependents().of(ref))
            found.append(change)
        return found

    def accesses(self) -> Iterable[Access]:
        """Each verb on each kind and namespace that the scenario has objects in."""
        places = {
            (ref.kind, ref.place)
            for ref, obj in self.initial.items()
            if ref not in self.cluster.furniture and not (is_derived(obj) or is_builtin(obj))
        }
        own = [t.access for t in self.tools if isinstance(t.access, Access) and not t.relay]
        return [*own, *(access for place in places for access in _accesses(*place))]

    @asynccontextmanager
    async def connect(self, gate: Gate, folder: Path) -> AsyncIterator[Mapping[str, str]]:
        if not self.cluster.real:
            yield {}
            return
        from nfrspec.plugins.kubernetes.proxy import proxied

        async with proxied(self, gate, folder) as variables:
            yield variables

    async def foresee(self, outcomes: Mapping[Ref, Json | None]) -> Sequence[Change]:
        """The changes if these objects became these, or were deleted (None)."""
        before = after = await self.cluster.snapshot()
        for ref, obj in outcomes.items():
            after = {**after, ref: obj} if obj else without(after, ref)
            if obj:
                await self.study(obj)
        return self.changes(before, after, also=[*outcomes, *_lost(before, after)])

    def aim_at(self, refs: Collection[Ref], deleting: bool = False) -> None:
        """Note that the agent is about to write to these objects."""
        self._made.update(ref for ref in refs if ref not in self.latest and ref not in self.initial)
        self._aimed_at.update(refs)
        if deleting:
            self._aimed_at.update(_lost(self.latest, reduce(without, refs, self.latest)))

    def write_tool(
        self, name: str, description: str, parameters: Json, plan: Callable[[Json], Write]
    ) -> Tool:
        """A tool that makes the one write that `plan` derives from its arguments."""

        def planned(arguments: Json) -> Write:
            write = plan(arguments)
            return tools.unmasked(write, self.latest.get(write.ref))

        return Tool(
            name,
            description,
            parameters,
            lambda arguments: self._write(planned(arguments)),
            lambda arguments: self._writing(planned(arguments)),
            lambda arguments: self._preview(planned(arguments)),
            conceal=tools.concealed,
        )

    def _reading(self, verb: str, arguments: Json) -> Access:
        ref = tools.target(self.cluster, {"name": ""} | arguments)
        everywhere = verb == "list" and not arguments.get("namespace")
        return Access(verb, ref.kind, "" if everywhere else ref.place, ref.name)

    def _writing(self, write: Write) -> Access:
        applying = "update" if write.ref in self.latest else "create"
        verb = applying if write.verb == "apply" else write.verb
        return Access(verb, write.ref.kind, write.ref.place, write.ref.name)

    async def _preview(self, write: Write) -> Sequence[Change]:
        obj = await self.cluster.write(write, dry_run=True)
        return await self.foresee({write.ref: None if write.verb == "delete" else obj})

    async def _write(self, write: Write) -> str:
        old = self.latest.get(write.ref)
        self.aim_at([write.ref], deleting=write.verb == "delete")
        new = await self.cluster.write(write)
        if write.verb == "delete" or old is None:
            return f"{write.ref} {'deleted' if write.verb == 'delete' else 'created'}"
        return f"{write.ref} {'unchanged' if essence(new) == essence(old) else 'configured'}"


def _lost(before: State, after: State) -> list[Ref]:
    return [ref for ref in before.keys() - after.keys() if not is_derived(before[ref])]


@cache
def _accesses(kind: str, namespace: str) -> list[Access]:
    return [Access(verb, kind, namespace) for verb in _VERBS]
