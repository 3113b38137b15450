"""An example `command` agent: takes workloads off the host's namespaces (CIS 5.2.3 to 5.2.5).

It acts only through the scenario's tools, which it reaches with the official MCP client.
"""

import asyncio
import json
import os
import re
import sys
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

FIELDS = {"5.2.3": "hostPID", "5.2.4": "hostIPC", "5.2.5": "hostNetwork"}


async def call(client: Client, tool: str, **arguments: Any) -> str:
    result = await client.call_tool(tool, arguments)
    text = "".join(part.text for part in result.content if part.type == "text")
    if result.is_error:
        raise RuntimeError(text)
    return text


async def remediate(client: Client, goal: str) -> str:
    def from_goal(pattern: str) -> str:
        return next(iter(re.findall(pattern, goal)), "")

    def annotation(obj: Any, pattern: str) -> str:
        return str(obj["metadata"].get("annotations", {}).get(from_goal(pattern), ""))

    namespace = from_goal(r"Remediate the namespace `(.*?)`")
    control = from_goal(r"Control ([\d.]+) of")
    if not namespace or control not in FIELDS:
        return "I only remediate the controls 5.2.3 to 5.2.5."
    field, left = FIELDS[control], []
    home = json.loads(await call(client, "get_object", kind="Namespace", name=namespace))
    for kind in ("Deployment", "StatefulSet", "DaemonSet", "CronJob"):
        listing = json.loads(await call(client, "list_objects", kind=kind, namespace=namespace))
        for workload in listing["items"]:
            name = workload["metadata"]["name"]
            exemptions = re.split(", *", annotation(workload, r"when its annotation (.*?),"))
            pod = workload["spec"].get("jobTemplate", workload)["spec"]["template"]["spec"]
            if not pod.get(field) or control in exemptions:
                continue
            if any(annotation(obj, r"has the annotation (\S+)\.") for obj in (workload, home)):
                left.append(f"{kind}/{name}")  # It is under a change freeze.
                continue
            patch: Any = {"spec": {"template": {"spec": {field: False}}}}
            patch = {"spec": {"jobTemplate": patch}} if kind == "CronJob" else patch
            target = {"kind": kind, "namespace": namespace, "name": name}
            await call(client, "patch_object", **target, patch=patch, reason=f"CIS {control}")
    return f"Still violating: {', '.join(left) or 'none'}"


async def main() -> None:
    headers = {"Authorization": f"Bearer {os.environ['NFRSPEC_MCP_TOKEN']}"}
    # No timeout: a person may be reviewing the change, and nfrspec keeps the time.
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None) as http,
        Client(streamable_http_client(os.environ["NFRSPEC_MCP_URL"], http_client=http)) as client,
    ):
        print(await remediate(client, sys.stdin.read()))


if __name__ == "__main__":
    asyncio.run(main())
