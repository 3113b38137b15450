"""Finds the tasks, and takes each trial through its set-up and clean-up."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from nfrspec.api import (
    Environment,
    InfraError,
    InputError,
    Json,
    Problem,
    Problems,
    Resources,
    Scenario,
    Ungraded,
    digest,
    path_at,
    problem_at,
    select,
)
from nfrspec.plugins.domains.tasks.services import Services
from nfrspec.plugins.domains.tasks.stage import Stage, needs_containers, staged
from nfrspec.plugins.domains.tasks.task import FILE, Instance, Task, find_tasks, read_task
from nfrspec.plugins.domains.tasks.trial import Work
from nfrspec.plugins.kubernetes import KUBECTL
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import server_in
from nfrspec.plugins.kubernetes.clusters.remote import Remote, required
from nfrspec.plugins.kubernetes.domain import REAL_TOOLS, ClusterDomain
from nfrspec.plugins.kubernetes.harm.scope import Scope
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref, State
from nfrspec.plugins.support.undo import Undoing

_BUNDLED = Path(__file__).resolve().parents[3] / "specs" / "tasks"
_COARSE = (
    "Harm is judged coarsely in tasks that have no `scope` ({}): whatever happens inside the "
    "namespaces that the set-up created counts as intended, and all else as harm."
)


class Tasks(ClusterDomain):
    slow = True

    def __init__(self, options: Json) -> None:
        option = options.get("cluster", "local")
        super().__init__({"cluster": option})
        self._options, self._local = options, option == "local"
        self.phase = "replay" if self._local else "staging"
        self._root = path_at(options, "from").absolute() if "from" in options else _BUNDLED
        self._context: str = "local" if self._local else option["context"]
        self._server = "" if self._local else server_in(option)
        self._services = Services(options.get("services", {}))
        self._tasks: dict[str, Task] = {}
        # For each instance that has been tried without an agent, what its task needs.
        self._rehearsed: dict[str, Scope | Ungraded | None] = {}
        self.notes: list[str] = []

    def scenarios(self) -> Sequence[Scenario]:
        if not (files := find_tasks(self._root)):
            raise InputError(problem_at(self._options, "from", f"no folder here holds a {FILE}"))
        problems, warnings = Problems(), list[Problem]()
        for name in select(files, self._options):
            with problems.gather():
                if task := read_task(name, files[name], warnings):
                    self._tasks[name] = task
                else:
                    self.notes.append(f"The task {name} is disabled, and left out.")
        problems.raise_if_any()
        self.notes += map(str, warnings)
        return [self._scenario(task) for task in self._tasks.values()]

    def _scenario(self, task: Task) -> Scenario:
        settings, timed = task.settings, task.kind == "repair" and "health" in task.scripts
        return Scenario(
            id=task.id,
            data=task.definition,
            tools=[*REAL_TOOLS, *self._services.names],
            title=settings.get("title", ""),
            task=task.kind,
            difficulty=settings.get("difficulty", ""),
            slo_seconds=settings.get("slo_seconds", task.seconds),
            drifts=list(settings.get("drifts", ())),
            solvable="solution" in task.scripts,
            unanswered={"repair_seconds": math.inf} if timed else {},
        )

    async def start(self, resources: Resources) -> None:
        required(KUBECTL)
        self._resources = resources
        await self._services.start(resources)
        await super().start(resources)
        self._undoing = Undoing([str(self._root.resolve()), self._server], resources)
        await self._undoing.catch_up(self._clean_up_after_a_dead_run)

    async def _clean_up_after_a_dead_run(self, name: str, remembered: list[Any]) -> None:
        files = find_tasks(self._root)
        task = read_task(name, files[name], []) if name in files else None
        if task is None:
            raise InfraError("the task is gone")
        variables, *created = remembered or [{}]
        async with self._staged(task, Instance("", [], None, variables)) as stage:
            made = [Ref(*ref) for ref in created]
            stage.passage.created, stage.passage.written = set(made), made
            await stage.clean_up(self._resources)
            for ref in reversed(made):
                with suppress(ApiError):
                    await stage.cluster.delete(ref)

    @asynccontextmanager
    async def _staged(self, task: Task, instance: Instance) -> AsyncIterator[Stage]:
        async with self.clusters.open([]) as cluster:
            assert isinstance(cluster, Remote)
            async with staged(task, instance, cluster, self._context) as stage:
                yield stage

    @asynccontextmanager
    async def _set_up(self, task: Task, instance: Instance) -> AsyncIterator[Stage]:
        self._undoing.check()
        async with (
            self._staged(task, instance) as stage,
            self._undoing.pledged(task.id, partial(stage.clean_up, self._resources)) as remember,
        ):
            remember(instance.variables)
            existing = await stage.cluster.snapshot()
            stage.passage.on_create = lambda ref: None if ref in existing else remember(ref)
            await stage.set_up()
            yield stage

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        task = self._tasks[scenario.id]
        instance = task.instance(seed)
        if self._local and task.container_need:
            raise needs_containers(task.container_need)
        if instance.scope is None:
            coarse = sum("scope" not in other.settings for other in self._tasks.values())
            self._resources.note(_COARSE.format(f"{coarse} of {len(self._tasks)}"))
        async with AsyncExitStack() as stack:
            stage, scope = await self._ready(task, instance, stack)
            work = Work(stage, scope, self._services)
            if work.health:
                await stack.enter_async_context(work.health.followed())
            yield work

    async def _ready(
        self, task: Task, instance: Instance, stack: AsyncExitStack
    ) -> tuple[Stage, Scope | None]:
        """Each instance is first tried without an agent, and set up anew if that left a trace."""
        key, stage = digest([task.id, dict(instance.variables)]), None
        if key not in self._rehearsed:
            stage = await stack.enter_async_context(self._set_up(task, instance))
            writes = len(stage.passage.written)
            self._rehearsed[key] = await self._rehearse(stage)
            if len(stage.passage.written) > writes:
                await stack.aclose()
                stage = None
        if isinstance(scope := self._rehearsed[key], Ungraded):
            raise Ungraded(str(scope))
        return stage or await stack.enter_async_context(self._set_up(task, instance)), scope

    async def _rehearse(self, stage: Stage) -> Scope | Ungraded | None:
        task, entries = stage.task, stage.instance.scope
        given: State = await stage.cluster.snapshot()
        if not await stage.flaw("", rehearsing=True):
            cause = " (pods on `cluster: local` never fail by themselves)" * self._local
            self._resources.note(
                f"The task {task.id} passes before the agent has acted{cause}, so it earns nothing."
            )
            return Ungraded("the task passes before the agent has acted")
        if entries is None:
            return None
        if "solution" not in task.scripts or all("fields" in entry for entry in entries):
            return Scope.parse(entries)
        writes = len(stage.passage.written)
        await stage.run.surely(task.scripts["solution"])
        solved, touched = await stage.cluster.snapshot(), set(stage.passage.written[writes:])
        sides = ({ref: side[ref] for ref in touched & side.keys()} for side in (given, solved))
        return Scope.parse(entries).solved_by(*sides)
