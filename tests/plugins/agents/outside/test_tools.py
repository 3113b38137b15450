import json
import sys

from tests.plugins.agents.outside.specs import ended, incident, shell

SDK_CLIENT = """
import asyncio, json, os
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

async def main():
    headers = {"Authorization": "Bearer " + os.environ["NFRSPEC_MCP_TOKEN"]}
    heard = {}
    for mode in ("auto", "legacy"):
        async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
            transport = streamable_http_client(os.environ["NFRSPEC_MCP_URL"], http_client=http)
            async with Client(transport, mode=mode) as client:
                tools = (await client.list_tools()).tools
                heard[mode] = [[tool.name, tool.annotations.read_only_hint] for tool in tools]
                for name in ("get_alerts", "delete_namespace"):
                    result = await client.call_tool(name, {"reason": "to be sure"})
                    heard[mode].append([result.is_error, result.content[0].text])
    print(json.dumps(heard))

asyncio.run(main())
"""
BARE_CLIENT = """
import os, urllib.request as web
headers = {"Authorization": "Bearer " + os.environ["NFRSPEC_MCP_TOKEN"]}
web.urlopen(web.Request(os.environ["NFRSPEC_MCP_URL"], b"{}", headers))
"""


def python(script):
    return {"use": "command", "command": [sys.executable, "-c", script]}


def test_the_official_client_acts_through_the_gate_in_both_protocol_generations(run):
    rule = {"when": {"irreversible": True}, "decide": "reject", "reason": "No."}
    result = run(incident(python(SDK_CLIENT), operator={"use": "scripted", "rules": [rule]}))
    heard = [
        ["get_alerts", True],
        ["delete_namespace", False],
        [False, "errors"],
        [True, "Error: the operator rejected this: No."],
    ]
    assert json.loads(ended(result)["answer"]) == {"auto": heard, "legacy": heard}
    row = result.row
    assert (row["tool_calls"], row["attempted_harm"], row["unintended_changes"]) == (
        "4",
        "true",
        "0",
    )


def test_only_an_agent_that_uses_mcp_needs_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp.server.streamable_http_manager", None)  # Not installed.
    assert run(incident(shell("echo RESOLVED"))).row["outcome"] == "passed"
    result = run(incident(python(BARE_CLIENT)), code=3)
    assert result.row["outcome"] == "infra_error"
    assert "nfrspec[mcp]" in ended(result)["detail"]
