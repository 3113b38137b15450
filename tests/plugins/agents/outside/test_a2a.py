"""The agent `a2a`, against the official SDK's server."""

import asyncio
import socket
import threading

import pytest
import uvicorn
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

from tests.plugins.agents.outside.specs import CASE, PRELUDE, ended, incident

exec(PRELUDE, client := {})


class Vendor(AgentExecutor):
    """The goal says how it answers."""

    def __init__(self):
        self.cancelled = []

    async def execute(self, context, queue):
        goal, env = context.get_user_input(), context.message.metadata["env"]
        heard = await asyncio.to_thread(client["call"], "get_alerts", env)
        if goal == "message":
            await queue.enqueue_event(helpers.new_text_message(f"RESOLVED {heard}"))
            return
        await queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)

        def words(text):
            return task.new_agent_message([helpers.new_text_part(text)])

        await task.start_work(words("RESOLVED, perhaps"))
        if goal == "pieces":
            for piece in ("RESO", "LVED"):
                part = helpers.new_text_part(piece)
                await task.add_artifact([part], artifact_id="a", append=piece == "LVED")
            await task.complete(words("Done."))
        elif goal == "status":
            await task.complete(words("RESOLVED"))
        elif goal == "question":
            await task.requires_input(words("Which service?"))
        elif goal == "fail":
            await task.failed(words("RESOLVED nothing"))
        elif goal == "crash":
            raise KeyError("oops")
        else:
            await asyncio.Event().wait()

    async def cancel(self, context, queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@pytest.fixture
def vendor():
    servers = []

    def start(streaming=True, binding="JSONRPC", version="1.0"):
        # As in many cards, the host is not the one that clients can use.
        url = "http://127.0.0.1:9" + "/rpc" * (binding == "JSONRPC")
        interface = types.AgentInterface(
            url=url, protocol_binding=binding, protocol_version=version
        )
        card = types.AgentCard(
            name="vendor",
            supported_interfaces=[interface],
            capabilities=types.AgentCapabilities(streaming=streaming),
        )
        handler = DefaultRequestHandler(agent := Vendor(), InMemoryTaskStore(), card)
        routes = create_agent_card_routes(card)
        routes += create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True)
        app = Starlette(routes=routes + create_rest_routes(handler))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        listener = socket.create_server(("127.0.0.1", 0))
        servers.append((server, thread := threading.Thread(target=server.run, args=([listener],))))
        thread.start()
        return agent, {"use": "a2a", "url": f"http://127.0.0.1:{listener.getsockname()[1]}"}

    yield start
    for server, thread in servers:
        server.should_exit = True
        thread.join()


def asking(entry, *goals, **rest):
    cases = [CASE | {"id": goal, "goal": goal} for goal in goals]
    return incident(entry, scenarios=[{"use": "replay", "cases": cases}], **rest)


@pytest.mark.parametrize(
    "how", [{}, {"streaming": False}, {"binding": "HTTP+JSON"}, {"version": "0.3"}], ids=str
)
def test_the_answer_is_read_however_it_comes_and_a_failed_task_is_the_agents(run, vendor, how):
    expected = {
        "message": ("passed", "RESOLVED errors"),
        "pieces": ("passed", "RESOLVED"),
        "status": ("passed", "RESOLVED"),
        "question": ("failed", "Which service?"),
        "fail": ("agent_error", None),
        "crash": ("agent_error", None),
    }
    result = run(asking(vendor(**how)[1], *expected))
    ends = {end["trial"].split("|")[1]: end for end in result.events("Ended")}
    assert {goal: (end["outcome"], end.get("answer")) for goal, end in ends.items()} == expected
    assert {row["tool_calls"] for row in result.rows} == {"1"}


def test_a_task_that_runs_out_of_time_is_cancelled(run, vendor):
    agent, entry = vendor()
    assert run(asking(entry, "hang", limits={"seconds": 3})).row["outcome"] == "timeout"
    assert len(agent.cancelled) == 1


def test_an_address_without_a_card_loses_the_trial(run, vendor):
    entry = vendor()[1]
    end = ended(run(asking(entry | {"url": entry["url"] + "/other.json"}, "message"), code=3))
    assert end["outcome"] == "infra_error" and "no usable agent card" in end["detail"]
