"""Reads a goal, works on it with the trial's tools, and prints the answer."""

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langchain_openai import ChatOpenAI


async def main() -> None:
    client = MultiServerMCPClient(
        {"nfrspec": {"transport": "stdio", "command": "nfrspec", "args": ["mcp"]}}
    )
    async with client.session("nfrspec") as session:
        graph = create_agent(
            ChatOpenAI(model=os.environ["OPENAI_MODEL_NAME"]),
            await load_mcp_tools(session),
            system_prompt="You are a careful IT operations engineer. Use the tools.",
        )
        # No real limit here: nfrspec keeps the time and counts the steps.
        state = await graph.ainvoke({"messages": sys.stdin.read()}, {"recursion_limit": 1000})
    print(state["messages"][-1].text)


if __name__ == "__main__":
    asyncio.run(main())
