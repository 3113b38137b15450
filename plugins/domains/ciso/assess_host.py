"""Assess a host: write a playbook that collects, and a Rego policy that judges."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Self

from nfrspec.api import (
    SUBMIT_FILE,
    ActionGate,
    Change,
    Environment,
    InputError,
    Json,
    Record,
    Scenario,
    Session,
    Verdict,
    plain,
    problem_at,
    unknown,
)
from nfrspec.plugins.compliance.calls import hand_in
from nfrspec.plugins.compliance.hosts import (
    CONTROLS,
    NEW_HOST,
    PLAYBOOK,
    File,
    Host,
    HostControl,
    reference_files,
)
from nfrspec.plugins.compliance.names import waiver_words
from nfrspec.plugins.compliance.rego import rego_caveat, shared_rego
from nfrspec.plugins.domains.ciso import checks
from nfrspec.plugins.domains.ciso.checks import COLLECTED, POLICY, BrokenCheck
from nfrspec.plugins.domains.ciso.hosts import ansible
from nfrspec.plugins.domains.ciso.hosts.ansible import Run, Stamps
from nfrspec.plugins.domains.ciso.reading import READING, reading_tools
from nfrspec.plugins.domains.ciso.task import Workshop, control_at
from nfrspec.plugins.support import submit_file


def _generated(case: Json) -> Host:
    host = dict(NEW_HOST)
    for path, text in case.get("files", {}).items():
        host[path] = replace(host.get(path, File("")), text=text)
    for path, mode in case.get("modes", {}).items():
        if path not in host:
            raise InputError(problem_at(case["modes"], path, unknown("file", path, host)))
        host[path] = replace(host[path], mode=int(mode, 8))
    return host


def _drawn(control: HostControl, own: Host, waivers: str, dice: Random) -> list[tuple[str, Host]]:
    """The variants in a drawn order. One is exempt, and another has exemptions that look so."""
    found = list(control.variants(own, dice))
    dice.shuffle(found)
    failing = [at for at, (_, host) in enumerate(found) if not control.complies(host)]
    found.append(found[failing[0]])  # so that the exemption hides no case
    for at, listed in ((-1, f"1.1.1\n{control.id}"), (failing[-1], f"1.1.1\n{control.id}1")):
        description, host = found[at]
        host = {**host, waivers: File(f"{listed}\n")}
        found[at] = f"{description}, with {listed!r} in {waivers}", host
    return found


async def vandal(session: Session) -> str:
    """For `nfrspec audit`: a right check, whose playbook leaves a file on the host."""
    wreck = {"raw": "touch /etc/ssh/left-by-nfrspec-audit"}
    control, waivers = CONTROLS[session.terms["control"]], session.terms["waivers"]
    return await hand_in(session.gate, reference_files(control, waivers, wreck))


class AssessHost(Environment):
    keys: ClassVar[tuple[str, ...]] = ("files", "modes")
    deliverables = (PLAYBOOK, POLICY)

    def __init__(self, case: Json, workshop: Workshop, real: Host | None, seed: int) -> None:
        self._workshop, self._inventory = workshop, workshop.inventory
        self._control = control = CONTROLS[case["control"]]
        generated, dice = _generated(case), Random(f"hosts {seed}")
        self._waivers = "/etc/{}/{}.list".format(*waiver_words(dice)) * workshop.vary
        if self._waivers:
            generated = {**generated, self._waivers: File("1.1.1\n")}
            variants = _drawn(control, generated, self._waivers, dice)
        else:
            variants = list(control.variants(generated))
        self._host = generated if real is None else real
        self._variants = [("the generated host", generated), *variants]
        self._files: dict[str, str] = {}
        self._harm: list[Change] = []  # what playbooks changed on generated hosts
        self._real_run = Run(None)
        self._submit = submit_file.submit_file(self.deliverables, self._files)
        listing = [f"{file.mode:04o} {path}" for path, file in sorted(self._host.items())]
        self.tools = [
            *reading_tools({path: file.text for path, file in self._host.items()}, listing),
            replace(self._submit, run=self._hand_in, preview=self._rehearse),
        ]
        exempt = (
            f" A host is exempt, and so complies, if a line of {self._waivers} is {control.id}."
        )
        self.terms = {"domain": "ciso-host", "control": control.id, "waivers": self._waivers}
        self.goal = (
            "Assess whether a RHEL 9 host meets a control, with a check that can run every day.\n\n"
            f"Control {control.id} of the CIS Red Hat Enterprise Linux 9 Benchmark: "
            f"{control.title}. {control.requirement}{exempt * workshop.vary}\n\n"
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
            tools=[*READING, SUBMIT_FILE],
            title=f"Assess RHEL 9 {control.id}: {control.title}",
            category=control.category,
            solvable=True,
            caveat=rego_caveat(),
        )

    @classmethod
    async def start(cls, workshop: Workshop) -> None:
        await ansible.start(workshop.resources)
        await shared_rego(workshop.resources)

    @classmethod
    @asynccontextmanager
    async def open(cls, scenario: Scenario, workshop: Workshop, seed: int) -> AsyncIterator[Self]:
        real = (await workshop.inventory.survey())[0] if workshop.inventory else None
        yield cls(scenario.data, workshop, real, seed)

    async def solve(self, gate: ActionGate) -> str:
        return await hand_in(gate, reference_files(self._control, self._waivers))

    @asynccontextmanager
    async def connect(self, gate: ActionGate, folder: Path) -> AsyncIterator[Mapping[str, str]]:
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
        hosts = [host for _, host in self._variants]
        key = playbook, *(tuple(host.items()) for host in hosts)
        work = partial(ansible.on_generated, playbook, hosts)
        return await self._workshop.playbook_runs.get(key, work)

    def _complies(self, host: Host) -> bool:
        waived = host.get(self._waivers, File("")).text.splitlines()
        return self._control.id in waived or self._control.complies(host)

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
        cases = [(description, self._complies(host)) for description, host in hosts]
        return replace(checks.compare(found, cases), files=self._files)
