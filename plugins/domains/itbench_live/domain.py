"""Finds a checkout's scenarios, and sees that each trial is undone."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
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
    find_program,
    keep_secret,
    path_at,
    plain,
    problem_at,
    read_text,
    select,
)
from nfrspec.plugins.domains.itbench_live import ciso, sre
from nfrspec.plugins.domains.itbench_live.settings import check_context
from nfrspec.plugins.domains.itbench_live.stage import LiveScenario, Stage
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import server_in, server_of
from nfrspec.plugins.kubernetes.clusters.remote import attached
from nfrspec.plugins.kubernetes.domain import ClusterDomain
from nfrspec.plugins.support.processes.run import scratch_folder
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox
from nfrspec.plugins.support.undo import Undoing

_POLICIES = "clusterpolicies.kyverno.io"


class Live(ClusterDomain):
    slow = True

    def __init__(self, options: Json) -> None:
        super().__init__(options)
        self._options, self._sandbox = options, Sandbox(options)
        self._root = path_at(options, "path").absolute()
        self._found: dict[str, LiveScenario] = {}
        self._loaders: dict[str, Callable[[], LiveScenario]] = {}
        self.notes: list[str] = []
        option = options["cluster"]
        self._kubeconfig = path_at(option, "kubeconfig").absolute()
        self._context, self._server = option["context"], server_in(option)
        text = read_text(self._kubeconfig, secret=True)
        _mask_credentials(text)
        if server_of(text) != self._server:
            message = (
                "ITBench acts on the current context of the kubeconfig, which is not this one; "
                f"run `kubectl config use-context {option['context']}` on that file"
            )
            raise InputError(problem_at(option, "context", message))

    def scenarios(self) -> Sequence[Scenario]:
        root, warnings = self._root, list[Problem]()
        base = root / "scenarios" if (root / "scenarios").is_dir() else root
        loaders = self._loaders
        for name, folder in ciso.find(base / "ciso").items():
            loaders[name] = partial(ciso.Bundle, name, folder, self._options)
        for name, label in sre.find(root, base / "sre").items():
            loaders[name] = partial(sre.Incident, name, base / "sre", label, warnings)
        if not loaders:
            message = (
                "this is no ITBench checkout: no ciso/ or sre/ holds a scenario and a Makefile"
            )
            raise InputError(problem_at(self._options, "path", message))
        problems = Problems()
        for name in select(loaders, self._options):
            with problems.gather():
                self._found[name] = loaders[name]()
        problems.raise_if_any()
        for found in self._found.values():
            found.check_place(self._kubeconfig, self._server)
        self.notes += (str(warning).replace(f"{root}/", "") for warning in warnings)
        return [found.scenario for found in self._found.values()]

    async def start(self, resources: Resources) -> None:
        self._resources = resources
        runs_scripts = any(found.runs_scripts for found in self._found.values())
        # A bundle reports a missing opa as the agent's failure.
        for program in ("make", "bash", "jq", *["opa"] * runs_scripts):
            if not find_program(program):
                raise InputError(f"ITBench's make targets need the program {program}")
        if runs_scripts:
            await self._sandbox.start(resources)
        await super().start(resources)
        self._undoing = Undoing([str(self._root.resolve()), self._server], resources)
        await self._undoing.catch_up(self._undo_for_a_dead_run)
        if any(found.wipes_policies for found in self._found.values()):
            await self._spare_policies()

    async def _spare_policies(self) -> None:
        async with attached(self._kubeconfig, self._context) as cluster:
            theirs = await cluster.list(_POLICIES) if cluster.kinds.get(_POLICIES) else ()
        if theirs:
            names = ", ".join(policy["metadata"]["name"] for policy in theirs[:5])
            raise InputError(
                f"undoing a Kyverno bundle deletes every ClusterPolicy, and this cluster has its "
                f"own ({names}); use another cluster, or leave those bundles out with `only`"
            )

    def _check_place(self, found: LiveScenario) -> None:
        """Again before each target, since a `kubectl config use-context` takes effect at once."""
        try:
            check_context(self._kubeconfig, self._server, self._context)
            found.check_place(self._kubeconfig, self._server)
        except InputError as error:
            raise InfraError(str(error)) from error

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        found = self._found[scenario.id]
        self._undoing.check()
        try:
            self._check_place(found)
            if found.wipes_policies:
                await self._spare_policies()
        except InputError as error:
            raise InfraError(str(error)) from error
        with scratch_folder() as folder:
            stage = self._stage(folder)
            async with (
                self._undoing.pledged(scenario.id, partial(self._undo, found, stage)),
                stage.teardown,
            ):
                yield await found.set_up(stage)

    async def _undo(self, found: LiveScenario, stage: Stage) -> None:
        self._check_place(found)
        await found.undo(stage)

    async def _undo_for_a_dead_run(self, name: str, remembered: list[Any]) -> None:
        if name not in self._loaders:
            raise InfraError("the checkout no longer has it")
        with scratch_folder() as folder:
            await self._undo(self._loaders[name](), self._stage(folder))

    def _stage(self, folder: Path) -> Stage:
        teardown, options = AsyncExitStack(), self._options
        return Stage(
            folder=folder,
            kubeconfig=self._kubeconfig,
            inputs=plain(options.get("inputs", {})),
            scope=options.get("scope", []),
            wait_seconds=options.get("wait_seconds", 1800),
            settle_seconds=options.get("settle_seconds", 300),
            sandbox=self._sandbox,
            resources=self._resources,
            teardown=teardown,
            attach=partial(self._attach, teardown),
        )

    async def _attach(self, teardown: AsyncExitStack, kubeconfig: str) -> Cluster:
        """Agents never get this kubeconfig. They reach the same cluster through the proxy."""
        _mask_credentials(kubeconfig)
        if server_of(kubeconfig) != self._server:
            self._undoing.halt(
                "the checkout set the scenario up in another cluster than the spec's, "
                "so no trial follows"
            )
            self._undoing.check()
        cluster = await teardown.enter_async_context(self.clusters.open([]))
        cluster.furniture = set()  # The scenario was there first, and its permissions count too.
        return cluster


def _mask_credentials(kubeconfig: str) -> None:
    """A failing playbook may print them."""
    for secret in re.findall(r"""(?:token|password|key-data)"?: *["']?([^\s"']+)""", kubeconfig):
        keep_secret(secret)
