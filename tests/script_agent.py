"""An agent that does what the spec tells it, so that tests can stage any behaviour.

A step is `{tool, arguments, reason}`, `{sleep: seconds}` or `{crash: message}`. `by_scenario`
maps a text in the goal to other options. Without `answer`, it answers with what its tools said.
"""

import asyncio

from nfrspec.api import Agent, Factory, hookimpl


class Script(Agent):
    model_free = True

    def __init__(self, options):
        self.options = options

    async def run(self, session):
        special = self.options.get("by_scenario", {})
        options = self.options | next((special[t] for t in special if t in session.goal), {})
        heard = []
        for step in options.get("steps", ()):
            if "crash" in step:
                raise RuntimeError(step["crash"])
            await asyncio.sleep(step.get("sleep", 0))
            if "tool" in step:
                call = step["tool"], step.get("arguments", {}), step.get("reason", "")
                heard.append((await session.gate.call(*call)).text)
        return options.get("answer", "\n".join(heard))


@hookimpl
def nfrspec_agents():
    return [Factory("script", "Follows its steps.", Script, {"type": "object"})]
