"""Agents that are other people's programs."""

from collections.abc import Iterable

from nfrspec.api import Agent, Factory, Program, hookimpl
from nfrspec.plugins.agents.outside import command, harness
from nfrspec.plugins.sandbox import BWRAP


@hookimpl
def nfrspec_agents() -> Iterable[Factory[Agent]]:
    return [
        Factory("command", "Any program. It prints its answer.", command.Command, command.SCHEMA),
        Factory(
            "itbench-harness",
            "An agent with an ITBench agent-harness.yaml.",
            harness.Harness,
            harness.SCHEMA,
        ),
    ]


@hookimpl
def nfrspec_programs() -> Iterable[Program]:
    return [BWRAP]
