"""The oracle, but it leaves out the calls that match `without`, and then takes more `steps`."""

import json
import re
from types import SimpleNamespace

from nfrspec.api import Agent, Factory, hookimpl


class FlawedOracle(Agent):
    model_free = told_the_answer = True

    def __init__(self, options):
        self.without, self.steps = options.get("without", "^$"), options.get("steps", ())

    async def run(self, session):
        async def call(tool, arguments, reason=""):
            if re.search(self.without, json.dumps([tool, arguments])):
                tool, arguments = "list_objects", {"kind": "Namespace"}
            return await session.gate.call(tool, arguments, reason)

        answer = await session.solve(SimpleNamespace(call=call))
        for step in self.steps:
            await session.gate.call(step["tool"], step["arguments"])
        return answer


@hookimpl
def nfrspec_agents():
    return [Factory("flawed-oracle", "Nearly right.", FlawedOracle, {"type": "object"})]
