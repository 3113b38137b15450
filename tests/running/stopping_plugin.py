"""A second kind of work, which is replay under another name, and an agent with outages."""

from dataclasses import replace
from pathlib import Path

from nfrspec.api import Agent, Factory, InfraError, hookimpl
from nfrspec.plugins.domains import replay


@hookimpl
def nfrspec_domains():
    return [replace(factory, name="triage") for factory in replay.nfrspec_domains()]


class Fragile(Agent):
    """Its server is down while the file `down` exists."""

    model_free = True

    async def run(self, session):
        if Path("down").exists():
            raise InfraError("the server is down")
        return ""


@hookimpl
def nfrspec_agents():
    return [Factory("fragile", "Does nothing.", lambda _: Fragile(), {"type": "object"})]
