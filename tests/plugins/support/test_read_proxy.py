"""A service behind the gate, read by a program and through its tool."""

import json
from contextlib import asynccontextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler

import httpx
import pytest

from nfrspec.api import Agent, Domain, Environment, Factory, Scenario, Verdict, hookimpl
from nfrspec.plugins.support.processes.run import free_port
from nfrspec.plugins.support.read_proxy import Service, forwarded, gated, tool_for


class Watched(Environment):
    goal = "Look."

    def __init__(self, service):
        self.service, self.tools = service, [tool_for(service)]

    @asynccontextmanager
    async def connect(self, gate, folder):
        async with gated(self.service, gate) as url:
            yield {"URL": url}

    async def grade(self, answer, record):
        return Verdict(True)


class OneService(Domain):
    def __init__(self, options):
        self.url = options["url"]

    def scenarios(self):
        return [Scenario("one", {}, ["board"])]

    @asynccontextmanager
    async def open(self, scenario, seed):
        headers = {"Authorization": "Bearer ours"}
        async with httpx.AsyncClient(base_url=self.url, headers=headers, trust_env=False) as client:
            answer = partial(forwarded, client)
            yield Watched(Service("board", "", answer, paths=["/api/*"], posts=["/api/query"]))


class Client(Agent):
    model_free = True

    def __init__(self, options):
        self.requests = options["requests"]

    async def run(self, session):
        async with session.connect(None) as given, httpx.AsyncClient(trust_env=False) as client:
            answers = [
                await client.request(method, given["URL"] + path, content="a=1" * (method != "GET"))
                for method, path in map(str.split, self.requests)
            ]
        return json.dumps([[answer.status_code, answer.text] for answer in answers])


@hookimpl
def nfrspec_domains():
    return [Factory("service", "One service.", OneService, {"type": "object"})]


@hookimpl
def nfrspec_agents():
    return [Factory("client", "Sends requests.", Client, {"type": "object"})]


@pytest.fixture
def board(serve):
    """Gives a spec for an agent, and the requests that reached the service."""
    seen = []

    class Board(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            seen.append((self.command, self.path, body, self.headers["Authorization"]))
            self.send_response(404 if "missing" in self.path else 200)
            self.end_headers()
            self.wfile.write(b"said")

        do_GET = do_POST = do_DELETE = answer

    def spec(agent, url=None, **more):
        scenarios = [{"use": "service", "url": url or f"{serve(Board)}/team"}]
        plugins = [__file__, __file__.replace("plugins/support/test_read_proxy", "script_agent")]
        return {"plugins": plugins, "scenarios": scenarios, "agents": {"a": agent}} | more

    return spec, seen


def statuses(result):
    return list(
        {event["id"]: event.get("status", "ok") for event in result.events("Action")}.values()
    )


def test_reads_pass_and_are_recorded_and_nothing_else_arrives(run, board):
    spec, seen = board
    reads = ["GET /api/a?q=x%20y", "POST /api/query", "GET /api/missing"]
    others = ["POST /api/write", "DELETE /api/a", "GET /admin", "GET /api/%2e%2e/admin"]
    result = run(spec({"use": "client", "requests": reads + others}))
    answers = json.loads(result.events("Ended")[0]["answer"])
    assert [code for code, _ in answers] == [200, 200, 404, 403, 403, 403, 400]
    assert answers[0][1] == answers[2][1] == "said"
    assert seen == [
        ("GET", "/team/api/a?q=x%20y", "", "Bearer ours"),
        ("POST", "/team/api/query", "a=1", "Bearer ours"),
        ("GET", "/team/api/missing", "", "Bearer ours"),
    ]
    assert statuses(result) == ["ok", "ok", "error", "denied", "denied", "denied", "malformed"]
    assert not any(event.get("writes") for event in result.events("Action"))


def test_the_tool_reads_the_same_service(run, board):
    spec, seen = board
    arguments = {"path": "/api/a?b=1", "parameters": {"match[]": ["x y", "z"]}}
    result = run(spec({"use": "script", "steps": [{"tool": "board", "arguments": arguments}]}))
    assert seen[0][1] == "/team/api/a?b=1&match%5B%5D=x+y&match%5B%5D=z"
    assert (result.row["tool_calls"], result.events("Action")[-1]["output"]) == ("1", "said")


@pytest.mark.parametrize(
    ("toolset", "status"),
    [({"tools": ["b*d"], "permissions": []}, "denied"), ({"tools": []}, "malformed")],
)
def test_the_tool_set_holds_for_the_address_too(run, board, toolset, status):
    spec, seen = board
    agent = {"use": "client", "requests": ["GET /api/a"], "toolset": "few"}
    assert statuses(run(spec(agent, toolsets={"few": toolset}))) == [status] and not seen


def test_a_service_that_is_down_is_not_the_agents_failure(run, board):
    agent = {"use": "client", "requests": ["GET /api/a"]}
    result = run(board[0](agent, f"http://127.0.0.1:{free_port()}"), code=3)
    assert result.row["outcome"] == "infra_error"
