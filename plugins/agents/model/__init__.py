"""Agents that are a model and a loop."""

from collections.abc import Iterable

from nfrspec.api import Agent, Factory, hookimpl, object_schema
from nfrspec.plugins.agents.model.strategies import ModelAgent, PlanExecute, React, TwoPass


def _factory(name: str, summary: str, kind: type[ModelAgent]) -> Factory[Agent]:
    prompts = {
        key: {"type": "string", "description": f"Default: {text}"}
        for key, text in kind.default_prompts.items()
    }
    option = object_schema(prompts) | {"description": "Texts that replace the agent's own."}
    return Factory(name, summary, kind, object_schema({"prompts": option}))


@hookimpl
def nfrspec_agents() -> Iterable[Factory[Agent]]:
    return [
        _factory("react", "A model that calls tools until it answers.", React),
        _factory("plan-execute", "A model that plans, does one step and replans.", PlanExecute),
        _factory("two-pass", "A model that drafts and then checks, with no tools.", TwoPass),
    ]
