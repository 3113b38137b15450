"""A plugin with one scenario that takes files and gives a program variables."""

import asyncio
from contextlib import asynccontextmanager

from nfrspec.api import Domain, Environment, Factory, Scenario, Tool, Verdict, hookimpl


class Desk(Environment):
    goal = "Write policy.rego for the cluster of $KUBECONFIG."
    deliverables = ("policy.rego", "script.sh")

    def __init__(self, delay):
        self.files, self.delay = {}, delay
        self.tools = [Tool("submit_file", "Hand a file in.", {"type": "object"}, self.submit)]

    async def submit(self, arguments):
        self.files[arguments["name"]] = arguments["content"]
        return "saved"

    @asynccontextmanager
    async def connect(self, gate, folder):
        await asyncio.sleep(self.delay)
        (folder / "config").write_text("kind: Config")
        (folder / "hosts").write_text("[servers]")
        files = {"KUBECONFIG": str(folder / "config"), "ANSIBLE_INI": str(folder / "hosts")}
        yield files | {"PROMETHEUS_URL": "http://127.0.0.1:9"}
        await asyncio.sleep(self.delay)

    async def grade(self, answer, record):
        return Verdict("policy.rego" in self.files, files=self.files)


class Desks(Domain):
    def __init__(self, options):
        self.delay = options.get("delay", 0)

    def scenarios(self):
        return [Scenario("desk", {}, ["submit_file"])]

    @asynccontextmanager
    async def open(self, scenario, seed):
        yield Desk(self.delay)


@hookimpl
def nfrspec_domains():
    return [Factory("desk", "Takes files.", Desks, {"type": "object"})]
