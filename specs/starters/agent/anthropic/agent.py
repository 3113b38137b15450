"""Reads a goal, works on it with the trial's tools, and prints the answer."""

import asyncio
import os
import sys

from anthropic import AsyncAnthropic
from anthropic.lib.tools.mcp import async_mcp_tool
from mcp import ClientSession, StdioServerParameters, stdio_client


async def main() -> None:
    server = StdioServerParameters(command="nfrspec", args=["mcp"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        runner = AsyncAnthropic().beta.messages.tool_runner(
            model=os.environ["ANTHROPIC_MODEL"],
            max_tokens=4096,
            system="You are a careful IT operations engineer. Use the tools.",
            messages=[{"role": "user", "content": sys.stdin.read()}],
            tools=[async_mcp_tool(tool, session) for tool in (await session.list_tools()).tools],
        )
        reply = await runner.until_done()
    print("".join(block.text for block in reply.content if block.type == "text"))


if __name__ == "__main__":
    asyncio.run(main())
