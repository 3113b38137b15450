"""Finds a checkout's scenarios, and sees that each trial is undone."""

import re
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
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
    matches,
    parse_yaml,
    path_at,
    plain,
    problem_at,
    unknown,
    with_teardown,
)
from nfrspec.plugins.domains.itbench_live import ciso, sre
from nfrspec.plugins.domains.itbench_live.stage import LiveScenario, Stage
from nfrspec.plugins.kubernetes.cluster import Cluster
from nfrspec.plugins.kubernetes.domain import ClusterDomain
from nfrspec.plugins.kubernetes.objects import dig
from nfrspec.plugins.sandbox import Sandbox


class Live(ClusterDomain):
    slow = True

    def __init__(self, options: Json) -> None:
        super().__init__(options)
        self._options, self._sandbox = options, Sandbox(options)
        self._root = path_at(options, "path").absolute()
        self._found: dict[str, LiveScenario] = {}
        self._soiled = ""  # why the cluster is no longer fit for a trial
        self.notes: list[str] = []
        option = options["cluster"]
        self._kubeconfig = path_at(option, "kubeconfig").absolute()
        config = _parsed(self._kubeconfig.read_text("utf-8-sig"))
        if config.get("current-context") != option["context"]:
            message = (
                "ITBench acts on the current context of the kubeconfig, which is not this one; "
                f"run `kubectl config use-context {option['context']}` on that file"
            )
            raise InputError(problem_at(option, "context", message))
        self._server = _server(config)

    def scenarios(self) -> Sequence[Scenario]:
        root, warnings = self._root, list[Problem]()
        base = root / "scenarios" if (root / "scenarios").is_dir() else root
        loaders: dict[str, Callable[[], LiveScenario]] = {}
        for name, folder in ciso.find(base / "ciso").items():
            loaders[name] = partial(ciso.Bundle, name, folder, self._options)
        for name, label in sre.find(root, base / "sre").items():
            loaders[name] = partial(sre.Incident, name, base / "sre", label, warnings)
        if not loaders:
            message = (
                "this is no ITBench checkout: no ciso/ or sre/ holds a scenario and a Makefile"
            )
            raise InputError(problem_at(self._options, "path", message))
        only, problems = self._options.get("only", ["*"]), Problems()
        for index, pattern in enumerate(only):
            if not any(matches(name, pattern) for name in loaders):
                problems.append(problem_at(only, index, unknown("scenario", pattern, loaders)))
        for name in (name for name in loaders if matches(name, only)):
            with problems.gather():
                self._found[name] = loaders[name]()
        problems.raise_if_any()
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

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        if self._soiled:
            raise InfraError(self._soiled)
        teardown, options = AsyncExitStack(), self._options

        async def close(shielded: AsyncExitStack) -> None:
            shielded.push_async_exit(teardown)

        try:
            stage = Stage(
                folder=Path(teardown.enter_context(tempfile.TemporaryDirectory(prefix="nfrspec-"))),
                kubeconfig=self._kubeconfig,
                inputs=plain(options.get("inputs", {})),
                scope=options.get("scope", []),
                wait_seconds=options.get("wait_seconds", 1800),
                settle_seconds=options.get("settle_seconds", 300),
                sandbox=self._sandbox,
                resources=self._resources,
                teardown=teardown,
                undo_with=lambda undo: teardown.push_async_callback(self._undo, scenario, undo),
                attach=partial(self._attach, teardown),
            )
            yield await self._found[scenario.id].set_up(stage)
        finally:
            await with_teardown(close)  # Not even Ctrl-C may cut short the undoing of a set-up.

    async def _undo(self, scenario: Scenario, undo: Callable[[], Awaitable[object]]) -> None:
        try:
            await undo()
        except InfraError as error:
            self._soiled = (
                f"{scenario.id} may still be in the cluster, so no trial follows: {error}"
            )
            self._resources.note(self._soiled)

    async def _attach(self, teardown: AsyncExitStack, kubeconfig: str) -> Cluster:
        """Agents never get this kubeconfig. They reach the same cluster through the proxy."""
        if _server(_parsed(kubeconfig)) != self._server:
            raise InfraError("the checkout set the scenario up in another cluster than the spec's")
        cluster = await teardown.enter_async_context(self.clusters.open([]))
        cluster.furniture = set()  # The scenario was there first, and its permissions count too.
        return cluster


def _parsed(kubeconfig: str) -> Any:
    """From now on its credentials are masked, since a failing playbook may print them."""
    for secret in re.findall(r"""(?:token|password|key-data)"?: *["']?([^\s"']+)""", kubeconfig):
        keep_secret(secret)
    return next(iter(parse_yaml(kubeconfig, "kubeconfig", repeats=[])), None)


def _server(config: Any) -> str:
    def named(section: str, name: Any) -> Any:
        return next((e for e in dig(config, section) or () if dig(e, "name") == name), None)

    context = named("contexts", dig(config, "current-context"))
    cluster = named("clusters", dig(context, "context", "cluster"))
    return str(dig(cluster, "cluster", "server")).rstrip("/")
