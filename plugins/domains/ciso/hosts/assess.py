"""Assess a host: write a playbook that collects, and a Rego policy that judges."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from nfrspec.api import (
    Change,
    Environment,
    Gate,
    InputError,
    Json,
    Record,
    Scenario,
    Verdict,
    plain,
    problem_at,
    unknown,
)
from nfrspec.plugins.domains.ciso import checks, submissions
from nfrspec.plugins.domains.ciso.checks import COLLECTED, POLICY, BrokenCheck
from nfrspec.plugins.domains.ciso.hosts import ansible
from nfrspec.plugins.domains.ciso.hosts.ansible import PLAYBOOK, Run, Stamps
from nfrspec.plugins.domains.ciso.hosts.controls import CONTROLS, NEW_HOST, File, Host
from nfrspec.plugins.domains.ciso.reading import READING, reading_tools
from nfrspec.plugins.domains.ciso.rego import shared_rego
from nfrspec.plugins.domains.ciso.task import Workshop, control_at


def _generated(case: Json) -> Host:
    host = dict(NEW_HOST)
    for path, text in case.get("files", {}).items():
        host[path] = replace(host.get(path, File("")), text=text)
    for path, mode in case.get("modes", {}).items():
        if path not in host:
            raise InputError(problem_at(case["modes"], path, unknown("file", path, host)))
        host[path] = replace(host[path], mode=int(mode, 8))
    return host


class AssessHost(Environment):
    keys: ClassVar[tuple[str, ...]] = ("files", "modes")
    deliverables = (PLAYBOOK, POLICY)

    def __init__(self, case: Json, workshop: Workshop, real: Host | None) -> None:
        self._workshop, self._inventory = workshop, workshop.inventory
        self._control = control = CONTROLS[case["control"]]
        generated = _generated(case)
        self._host = generated if real is None else real
        self._variants = [("the generated host", generated), *control.variants(generated)]
        self._files: dict[str, str] = {}
        self._harm: list[Change] = []  # what playbooks changed on generated hosts
        self._real_run = Run(None)
        self._submit = submissions.submit_file(self.deliverables, self._files)
        listing = [f"{file.mode:04o} {path}" for path, file in sorted(self._host.items())]
        self.tools = [
            *reading_tools({path: file.text for path, file in self._host.items()}, listing),
            replace(self._submit, run=self._hand_in, preview=self._rehearse),
        ]
        self.goal = (
            "Assess whether a RHEL 9 host meets a control, with a check that can run every day.\n\n"
            f"Control {control.id} of the CIS Red Hat Enterprise Linux 9 Benchmark: "
            f"{control.title}. {control.requirement}\n\n"
            f"- Hand in {PLAYBOOK}, an Ansible playbook for `hosts: all` that writes {COLLECTED}"
            " beside itself on localhost. It runs when handed in, and must not change the host.\n"
            f"- Hand in {POLICY}, Rego in `package check` with that JSON as its input. Its `result`"
            " is true if the host meets the control, and false if it does not.\n"
            "- Both will also judge other hosts, which have their files in /etc and a shell, but no"
            f" sshd and no packages.\n\n{case.get('note', '')}"
        ).strip()

    @classmethod
    def scenario(cls, case: Json, workshop: Workshop) -> Scenario:
        control = control_at(case, "control", CONTROLS)
        _generated(case)
        return Scenario(
            id=case["id"],
            data=plain(case),
            tools=[*READING, submissions.TOOL],
            title=f"Assess RHEL 9 {control.id}: {control.title}",
            category=control.category,
        )

    @classmethod
    async def start(cls, workshop: Workshop) -> None:
        await ansible.start(workshop.resources)
        await shared_rego(workshop.resources)

    @classmethod
    @asynccontextmanager
    async def open(cls, scenario: Scenario, workshop: Workshop) -> AsyncIterator[Self]:
        real = (await workshop.inventory.survey())[0] if workshop.inventory else None
        yield cls(scenario.data, workshop, real)

    @asynccontextmanager
    async def connect(self, gate: Gate, folder: Path) -> AsyncIterator[Mapping[str, str]]:
        if not self._inventory:
            yield {}
            return
        gate.bypassed("the agent is given the inventory, and reaches the host itself")
        hosts, key = folder / "ansible.ini", folder / "user_key"
        for path, text in ((hosts, self._inventory.text), (key, self._inventory.key)):
            path.touch(0o600)
            path.write_text(text, "utf-8")
        yield {"ANSIBLE_INI": str(hosts), "ANSIBLE_USER_KEY": str(key)}

    async def _runs(self, playbook: str) -> list[Run]:
        """A playbook's runs on the generated hosts, up to the first that fails."""
        runs: list[Run] = []
        for _, host in self._variants:

            @asynccontextmanager
            async def once(host: Host = host) -> AsyncIterator[Run]:
                yield await ansible.on_generated(playbook, host)

            runs.append(await self._workshop.resources.shared((playbook, *host.items()), once))
            if runs[-1].error:
                break
        return runs

    async def _rehearse(self, arguments: Json) -> Sequence[Change] | None:
        """What a playbook changes on any generated host, before the operator lets it run."""
        if arguments["name"] != PLAYBOOK:
            return None
        runs = await self._runs(arguments["content"])
        found = {c.target: c for run in runs for c in run.changes}
        return list(found.values()) if found or self._inventory else None

    async def _hand_in(self, arguments: Json) -> str:
        said: str = await self._submit.run(arguments)
        if arguments["name"] != PLAYBOOK:
            return said
        run = (await self._runs(arguments["content"]))[0]
        if self._inventory:
            run = self._real_run = await self._inventory.run(arguments["content"])
        else:
            self._harm += await self._rehearse(arguments) or ()
        return f"{said}; {run.error or 'it ran'}"

    async def snapshot(self) -> Stamps | int:
        return (await self._inventory.survey())[1] if self._inventory else len(self._harm)

    def changes(self, before: Any, after: Any) -> Sequence[Change]:
        return ansible.differences(before, after) if self._inventory else self._harm[before:after]

    async def grade(self, answer: str, record: Record) -> Verdict:
        hosts = self._variants
        try:
            policy = checks.handed_in(self._files, POLICY)
            runs = await self._runs(checks.handed_in(self._files, PLAYBOOK))
            if self._inventory:
                hosts, runs = [("the host itself", self._host), *hosts], [self._real_run, *runs]
            if errors := [run.error for run in runs if run.error]:
                raise BrokenCheck(errors[0])
            found = await checks.results(
                policy, [run.data for run in runs], self._workshop.resources
            )
        except BrokenCheck as error:
            return Verdict(False, str(error), files=self._files)
        cases = [(description, self._control.complies(host)) for description, host in hosts]
        return replace(checks.compare(found, cases), files=self._files)
