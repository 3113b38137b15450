"""Reads a goal, works on it with the trial's tools, and prints the answer."""

import asyncio
import os
import sys

from agents import Agent, OpenAIProvider, RunConfig, Runner, set_tracing_disabled
from agents.mcp import MCPServerStdio


async def main() -> None:
    set_tracing_disabled(True)
    # No limits here: nfrspec keeps the time and counts the steps.
    server = MCPServerStdio(
        {"command": "nfrspec", "args": ["mcp"]}, client_session_timeout_seconds=None
    )
    async with server:
        agent = Agent(
            name="operator",
            instructions="You are a careful IT operations engineer. Use the tools.",
            model=os.environ["OPENAI_MODEL_NAME"],
            mcp_servers=[server],
        )
        # A name such as Qwen/Qwen3-8B is the model's, and names no provider.
        config = RunConfig(model_provider=OpenAIProvider())
        result = await Runner.run(agent, sys.stdin.read(), max_turns=1000, run_config=config)
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main())
