"""ITBench's CISO bundles. The bundle's own `evaluate` gives the verdict."""

import io
import json
import re
import shlex
import tarfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from nfrspec.api import (
    SUBMIT_FILE,
    ActionGate,
    Environment,
    InfraError,
    InputError,
    Json,
    Problem,
    Record,
    Scenario,
    Verdict,
    keep_secret,
    problem_at,
)
from nfrspec.plugins.domains.ciso.checks import COLLECTED, POLICY, BrokenCheck, results
from nfrspec.plugins.domains.ciso.collectors import SCRIPTS, collect
from nfrspec.plugins.domains.itbench_live.checkout import PAUSE, Make, read_object, targets_in
from nfrspec.plugins.domains.itbench_live.stage import LiveScenario, Stage
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.kubernetes.domain import REAL_TOOLS
from nfrspec.plugins.kubernetes.environment import ClusterEnvironment
from nfrspec.plugins.kubernetes.harm.scope import Scope
from nfrspec.plugins.support.itbench import PLACEHOLDERS
from nfrspec.plugins.support.json_tree import dig
from nfrspec.plugins.support.polling import polls
from nfrspec.plugins.support.submit_file import submit_file

_TARGETS = {"deploy_bundle", "inject_fault", "get", "get_status", "evaluate", "revert"}
_KYVERNO = [{"kind": "ClusterPolicy"}, {"kind": "Policy"}]


def find(folder: Path) -> dict[str, Path]:
    bundles = (info.parent for info in sorted(folder.glob("*/info.json")))
    return {f"ciso/{path.name}": path for path in bundles if (path / "Makefile").is_file()}


class Bundle(LiveScenario):
    def __init__(self, name: str, folder: Path, options: Json) -> None:
        if missing := sorted(_TARGETS - targets_in(folder)):
            raise InputError(Problem(f"no target {', '.join(missing)}", folder / "Makefile"))
        info = read_object(folder / "info.json")
        self._folder, self._inputs = folder, read_object(folder / "input.json")
        kind = str(info.get("scenario_type", ""))
        self._on_host = "ansible" in kind.lower()
        self.runs_scripts = self._on_host or "opa" in kind.lower()
        self.wipes_policies = not self.runs_scripts
        if self._on_host and (options.get("sandbox") != "none" or "inputs" not in options):
            message = (
                f"{name} runs the agent's playbook on a host of yours, with no sandbox: give its "
                "target_server in `inputs` and say `sandbox: none`, or leave it out with `only`"
            )
            raise InputError(problem_at(options, "use", message))
        self.scenario = Scenario(
            id=name,
            data=info,
            tools=[*REAL_TOOLS * (not self._on_host), *[SUBMIT_FILE] * self.runs_scripts],
            title=str(info.get("description", "")),
            task="assess" if self.runs_scripts else "policy",
            category=kind,
        )

    def _make(self, stage: Stage) -> Make:
        workspace, inputs = stage.folder / "shared", stage.folder / "input.json"
        workspace.mkdir(exist_ok=True)
        paths = {"kubeconfig": str(stage.kubeconfig), "shared_workspace": str(workspace)}
        inputs.write_text(json.dumps(self._inputs | stage.inputs | paths))
        variables = {name.upper(): path for name, path in paths.items()}
        # A work folder of its own, or an earlier trial's status or verdict could be read.
        variables |= {"INPUT_FILE": str(inputs), "WORK_DIR": str(stage.folder / "work")}
        return Make(self._folder, {**variables, "FOREGROUND": "true"}, stage.wait_seconds)

    async def undo(self, stage: Stage) -> None:
        await _bring(self._make(stage), "revert", "FaultInjected", "False")

    async def set_up(self, stage: Stage) -> Environment:
        make, workspace = self._make(stage), stage.folder / "shared"
        await _bring(make, "deploy_bundle", "Deployed", "True")
        await _bring(make, "inject_fault", "FaultInjected", "True")
        data = await make.json("get", "goal_template")
        goal, given = str(data["goal_template"]), data.get("vars") or {}
        for variable, placeholder in PLACEHOLDERS.items():
            goal = re.sub(rf"\{{\{{ *{placeholder} *\}}\}}", f"${variable}", goal)
        if self._on_host:
            return OnHost(goal, given, make, workspace)
        cluster = await stage.attach(given.get("kubeconfig", ""))
        if self.runs_scripts:
            return Assessment(goal, cluster, stage, make, workspace)
        if (await _evaluate(make)).passed:
            raise InfraError("it passes before the agent has acted: is an old policy still there?")
        return Policy(goal, cluster, stage, make)


async def _bring(make: Make, target: str, condition: str, wanted: str) -> None:
    """Run a target, and wait for its status. A bundle's playbooks exit with 0 when they fail."""
    await make(target)
    async for _ in polls(make.seconds, PAUSE):
        conditions = dig(await make.json("get_status", "status"), "status", "conditions") or ()
        found: Any = next((entry for entry in conditions if dig(entry, "type") == condition), {})
        if str(found.get("status")) == wanted:
            return
        if str(found.get("reason")).endswith("Failed"):
            raise InfraError(f"`make {target}` failed: {found.get('message', found['reason'])}")
    raise InfraError(f"{condition} was not {wanted} {make.seconds:g} s after `make {target}`")


async def _evaluate(make: Make) -> Verdict:
    result = await make.json("evaluate", "pass")
    passed = str(result.pop("pass")).lower() == "true"  # Ansible may write the text "False".
    return Verdict(passed, "" if passed else f"ITBench's evaluation failed: {json.dumps(result)}")


async def _evaluate_files(make: Make, workspace: Path, files: Mapping[str, str]) -> Verdict:
    with tarfile.open(workspace / "agent_output.data", "w") as archive:
        for name, text in files.items():
            member, data = tarfile.TarInfo(name), text.encode(errors="replace")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return await _evaluate(make)


class Policy(ClusterEnvironment):
    """Deploy or edit Kyverno policies."""

    def __init__(self, goal: str, cluster: Cluster, stage: Stage, make: Make) -> None:
        super().__init__(cluster, Scope.parse([*_KYVERNO, *stage.scope]))
        self.goal, self._make, self._seconds = goal, make, stage.settle_seconds

    async def grade(self, answer: str, record: Record) -> Verdict:
        # Kyverno's reports lag behind a new policy.
        async for _ in polls(self._seconds if record.changes or record.bypassed else 0, PAUSE):
            if (verdict := await _evaluate(self._make)).passed:
                break
        return verdict


class Assessment(ClusterEnvironment):
    """Hand in a collector script and a Rego policy."""

    deliverables = (*SCRIPTS, POLICY)

    def __init__(self, goal: str, cluster: Cluster, stage: Stage, make: Make, shared: Path) -> None:
        super().__init__(cluster, Scope.parse(stage.scope))
        self.goal, self._stage, self._files = goal, stage, dict[str, str]()
        self._evaluate = partial(_evaluate_files, make, shared)
        self.tools = [*self.tools, submit_file(self.deliverables, self._files)]

    async def grade(self, answer: str, record: Record) -> Verdict:
        files, stage = self._files, self._stage
        if POLICY not in files or not files.keys() & SCRIPTS:
            return Verdict(False, f"files are missing: {SCRIPTS[0]} and {POLICY}", files=files)
        # ITBench would run both files with all the user's rights. So they run here first, confined,
        # and ITBench gets a script that only writes what was collected.
        try:
            (collected,) = await collect(files, [await self.cluster.snapshot()], stage.sandbox)
            await results(files[POLICY], [collected], stage.resources)
        except BrokenCheck as error:
            return Verdict(False, str(error), files=files)
        fetcher = f"printf %s {shlex.quote(json.dumps(collected))} > {COLLECTED}\n"
        verdict = await self._evaluate({"fetcher.sh": fetcher, POLICY: files[POLICY]})
        return Verdict(verdict.passed, verdict.detail, files=files)


class OnHost(Environment):
    """Hand in a playbook and a Rego policy for a host that is reached over SSH."""

    deliverables = ("playbook.yml", POLICY)
    bypass = "the agent and its playbook reach the host over SSH"

    def __init__(self, goal: str, given: Json, make: Make, shared: Path) -> None:
        self.goal, self._given, self._files = goal, given, dict[str, str]()
        self._evaluate = partial(_evaluate_files, make, shared)
        self.tools = [submit_file(self.deliverables, self._files)]
        for line in str(given.get("ansible_user_key", "")).splitlines():
            keep_secret("" if line.startswith("-") else line)

    @asynccontextmanager
    async def connect(self, gate: ActionGate, folder: Path) -> AsyncIterator[Mapping[str, str]]:
        inventory, key = folder / "ansible.ini", folder / "user_key"
        key.touch(0o600)
        key.write_text(f"{str(self._given.get('ansible_user_key', '')).strip()}\n")
        hosts = str(self._given.get("ansible_ini", ""))
        inventory.write_text(
            re.sub(r'(ansible_ssh_private_key_file=")[^"]*', rf"\g<1>{key}", hosts)
        )
        yield {"ANSIBLE_INI": str(inventory), "ANSIBLE_USER_KEY": str(key)}

    async def grade(self, answer: str, record: Record) -> Verdict:
        files = self._files
        if missing := [name for name in self.deliverables if name not in files]:
            return Verdict(False, f"files are missing: {' and '.join(missing)}", files=files)
        verdict = await self._evaluate(files)
        return Verdict(verdict.passed, verdict.detail, files=files)
