"""The team's own services, which an agent may read through the gate."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import httpx

from nfrspec.api import (
    Access,
    ActionGate,
    InfraError,
    InputError,
    Json,
    Problems,
    Resources,
    Tool,
    ToolError,
    describe,
    keep_secret,
    problem_at,
    unknown,
)
from nfrspec.plugins.backends.network import httpx_settings, way_to
from nfrspec.plugins.kubernetes.domain import REAL_TOOLS
from nfrspec.plugins.support.read_proxy import MAX_CHARACTERS, Service, forwarded, gated, tool_for

_SECONDS = 30
_QUERIES = [f"/api/v1/{name}" for name in ("query", "query_range", "series", "labels")]
# Its other paths tell its own settings, which may hold credentials.
_PROMETHEUS = {
    "description": "Ask Prometheus: GET /api/v1/query with the parameter `query`, or "
    "/api/v1/query_range, /api/v1/alerts, /api/v1/rules or /api/v1/label/__name__/values.",
    "paths": [
        *_QUERIES,
        *(f"/api/v1/{name}" for name in ("label/*", "metadata", "alerts", "rules", "targets")),
        "/api/v1/status/buildinfo",
    ],
    "posts": _QUERIES,
}
_TAKEN = (*REAL_TOOLS, "nfrspec_mcp", "openai_base", "anthropic_base", "llm_base")


class Services:
    def __init__(self, options: Json) -> None:
        Problems(
            problem_at(options, name, f"the name '{name}' is taken; choose another")
            for name in options
            if name in _TAKEN
        ).raise_if_any()
        self._options = options
        self._http: list[Service] = []
        self.tools: list[Tool] = []
        self.names = [
            tool
            for name, given in options.items()
            for tool in [f"{name}_{own}" for own in given.get("tools", ())] or [name]
        ]
        for given in options.values():
            for value in given.get("headers", {}).values():
                keep_secret(value.rpartition(" ")[2])

    async def start(self, resources: Resources) -> None:
        self._http, self.tools = [], []
        for name, given in self._options.items():
            if "mcp" in given:
                self.tools += await _mcp_tools(name, given)
                continue
            client = await resources.shared((self, name), partial(_client, name, given))
            given = _PROMETHEUS | given if name.startswith("prometheus") else given
            about = given.get("description", f"Read from the service {name}, by HTTP GET.")
            limits = {key: given[key] for key in ("paths", "posts") if key in given}
            self._http.append(Service(name, about, partial(forwarded, client), name, **limits))
            self.tools.append(tool_for(self._http[-1]))

    @asynccontextmanager
    async def connected(self, gate: ActionGate) -> AsyncIterator[Mapping[str, str]]:
        """An address for each HTTP service. A program reaches the others among its MCP tools."""
        async with AsyncExitStack() as stack:
            yield {
                f"{service.name.upper()}_URL": await stack.enter_async_context(gated(service, gate))
                for service in self._http
            }


def _settings(given: Json, address: str) -> Json:
    return httpx_settings(given[address]) | {"headers": given.get("headers"), "timeout": _SECONDS}


def _silent(name: str, url: str, error: Exception) -> InfraError:
    return InfraError(f"the service {name} does not answer{way_to(url)}: {describe(error)}")


@asynccontextmanager
async def _client(name: str, given: Json) -> AsyncIterator[httpx.AsyncClient]:
    async with httpx.AsyncClient(base_url=given["url"], **_settings(given, "url")) as client:
        try:
            await client.head("/")
        except httpx.HTTPError as error:
            raise _silent(name, given["url"], error) from error
        yield client


async def _mcp_tools(name: str, given: Json) -> list[Tool]:
    offered: Json = {}
    cursor = None
    while cursor or not offered:
        page = await _ask(name, given, "list_tools", cursor=cursor)
        offered |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            break
    tools = []
    for index, own in enumerate(given["tools"]):
        if own not in offered:
            raise InputError(problem_at(given["tools"], index, unknown("tool", own, offered)))
        tool = offered[own]
        if tool.annotations and tool.annotations.read_only_hint is False:
            raise InputError(problem_at(given["tools"], index, f"{name} says that {own} writes"))
        about = " ".join(filter(None, (given.get("description"), tool.description)))
        call = partial(_call, name, given, own)
        tools.append(Tool(f"{name}_{own}", about, tool.input_schema, call, Access("get", name)))
    return tools


async def _call(name: str, given: Json, tool: str, arguments: Json) -> str:
    result = await _ask(name, given, "call_tool", name=tool, arguments=arguments)
    text = "\n".join(part.text for part in result.content if part.type == "text")
    if len(text) > MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}\n[cut: ask for less]"
    if result.is_error:
        raise ToolError(text)
    return text


async def _ask(service: str, given: Json, method: str, /, **arguments: Any) -> Any:
    """A connection for each request, so that no trial leaves a session to the next."""
    try:
        import httpx2
        from mcp import Client, MCPError
        from mcp.client.streamable_http import streamable_http_client
    except ImportError as error:
        raise InputError("an MCP service needs `pip install 'nfrspec[mcp]'`") from error
    try:
        async with (
            httpx2.AsyncClient(**_settings(given, "mcp")) as http,
            Client(streamable_http_client(given["mcp"], http_client=http)) as client,
        ):
            try:
                return await getattr(client, method)(**arguments)
            except MCPError as error:
                refusal = describe(error)
    except Exception as error:
        raise _silent(service, given["mcp"], error) from error
    raise (ToolError if method == "call_tool" else InfraError)(f"{service} refuses: {refusal}")
