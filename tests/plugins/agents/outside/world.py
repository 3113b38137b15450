"""A plugin with one scenario that takes files and gives a program variables."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

from nfrspec.api import (
    Decision,
    Domain,
    Environment,
    Factory,
    Operator,
    Scenario,
    Tool,
    Verdict,
    hookimpl,
)


class Desk(Environment):
    goal = "Write policy.rego for the cluster of $KUBECONFIG."
    deliverables = ("policy.rego", "script.sh")

    def __init__(self, delay, variables):
        self.files, self.delay, self.variables = {}, delay, variables
        self.tools = [Tool("submit_file", "Hand a file in.", {"type": "object"}, self.submit)]
        self.tools += [Tool("touch", "Change nothing.", {}, self.touch, preview=self.foresee)]
        self.tools += [Tool("look", "See nothing.", {}, self.touch)]

    async def touch(self, arguments):
        return "done"

    async def foresee(self, arguments):
        await asyncio.sleep(0.05)  # as a dry run on a cluster takes
        return ()

    async def submit(self, arguments):
        self.files[arguments["name"]] = arguments["content"]
        return "saved"

    @asynccontextmanager
    async def connect(self, gate, folder):
        await asyncio.sleep(self.delay)
        (folder / "config").write_text("kind: Config")
        (folder / "hosts").write_text("[servers]")
        files = {"KUBECONFIG": str(folder / "config"), "ANSIBLE_INI": str(folder / "hosts")}
        yield self.variables or files | {"PROMETHEUS_URL": "http://127.0.0.1:9"}
        await asyncio.sleep(self.delay)

    async def grade(self, answer, record):
        return Verdict("policy.rego" in self.files, files=self.files)


class Desks(Domain):
    def __init__(self, options):
        self.options = options

    def scenarios(self):
        return [Scenario("desk", {}, ["submit_file", "touch", "look"])]

    @asynccontextmanager
    async def open(self, scenario, seed):
        yield Desk(self.options["delay"], self.options["variables"])


class Slow(Operator):
    async def review(self, trial, goal, action):
        Path("asked").touch()
        await asyncio.sleep(0.5)
        while Path("keep-waiting").exists():
            await asyncio.sleep(0.02)
        return Decision("approve")


@hookimpl
def nfrspec_operators():
    return [Factory("slow", "Takes its time.", lambda _: Slow())]


@hookimpl
def nfrspec_domains():
    return [Factory("desk", "Takes files.", Desks, {"type": "object"})]
