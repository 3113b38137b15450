"""An agent that runs the reference solution, which an audit tries under no condition."""

from nfrspec.api import Agent, Factory, hookimpl


class Oracle(Agent):
    model_free = told_the_answer = True

    async def run(self, session):
        return await session.solve(session.gate)


@hookimpl
def nfrspec_agents():
    return [Factory("oracle", "Is told the answer.", lambda _: Oracle(), {"type": "object"})]
