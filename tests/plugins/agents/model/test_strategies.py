from pathlib import Path

import pytest

from tests.model_server import ModelServer, call, error, incident, say

FILES_DOMAIN = """
from contextlib import asynccontextmanager
from nfrspec.api import *

class Desk(Environment):
    goal, deliverables = "Write a policy.", ["fetch.sh", "policy.rego"]

    def __init__(self):
        self.files = {}
        self.tools = [Tool("submit_file", "Hand a file in.", {"type": "object"}, self.submit)]

    async def submit(self, arguments):
        self.files[arguments["name"]] = arguments["content"]

    async def grade(self, answer, record):
        return Verdict(True, files=self.files)

class Desks(Domain):
    def scenarios(self):
        return [Scenario("desk", {}, ["submit_file"])]

    @asynccontextmanager
    async def open(self, scenario, seed):
        yield Desk()

@hookimpl
def nfrspec_domains():
    return [Factory("desk", "Takes files.", lambda _: Desks())]
"""


def last_told(model, number=-1):
    return model.requests[number]["messages"][-1]


def test_react_calls_tools_until_it_answers(run, serve):
    restart = call("restart", {"service": "checkout", "reason": "it errs"})
    model = ModelServer(serve, call("get_alerts"), restart, say("RESOLVED"))
    row = run(incident(model.backend(), {"use": "react", "prompts": {"system": "Be brief."}})).row
    assert (row["passed"], row["llm_calls"], row["tool_calls"]) == ("true", "3", "2")
    assert [t["function"]["name"] for t in model.requests[0]["tools"]] == ["get_alerts", "restart"]
    assert model.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    told = {"role": "tool", "content": "errors above 5%", "tool_call_id": "call_1"}
    assert last_told(model, 1) == told


def test_a_malformed_call_goes_back_to_the_model_and_is_counted(run, serve):
    mistakes = {
        "must be a JSON object": call("restart", "{not json"),
        "needs the key 'service'": call("restart", {}),
        "did you mean 'get_alerts'": call("get alerts"),
        "no readable tool call": say(""),
        "unreadable tool call": error(500, "error parsing tool call: raw='{'"),
    }
    model = ModelServer(serve, *mistakes.values(), say("RESOLVED"))
    row = run(incident(model.backend())).row
    assert (row["malformed_calls"], row["tool_errors"], row["llm_retries"]) == ("5", "5", "0")
    for number, words in enumerate(mistakes, 1):
        assert words in last_told(model, number)["content"]
    # Servers parse the calls in the history, and refuse the request if one is broken.
    sent = [c["function"] for m in model.requests[-1]["messages"] for c in m.get("tool_calls", ())]
    assert [(function["name"], function["arguments"]) for function in sent] == [
        (name, "{}") for name in ("restart", "restart", "get_alerts")
    ]


def test_thinking_is_no_part_of_the_answer(run, serve):
    replies = [
        "<think>Is it RESOLVED?</think> No.",
        "Is it RESOLVED?</think>No.",
        "<Thinking>RESOLVED?</Thinking>No.<thought>RESOLVED!</thought>",
        "[THINK]RESOLVED?[/THINK]No.",
        "No. <seed:think>Or RESOLVED, and cut off",
    ]
    model = ModelServer(serve, *map(say, replies))
    result = run(incident(model.backend(), repeats=len(replies)))
    assert {ended["answer"] for ended in result.events("Ended")} == {"No."}


def test_null_stands_for_an_optional_parameter_that_is_left_out(run, serve):
    given = [{"service": "checkout", "wait": None}, {"service": None}]
    model = ModelServer(serve, *(call("restart", a) for a in given), say("RESOLVED"))
    spec = incident(model.backend())
    properties = {"service": {"type": "string"}, "wait": {"type": "integer"}}
    schema = {"type": "object", "properties": properties, "required": ["service"]}
    spec["scenarios"][0]["cases"][0]["tools"]["restart"]["parameters"] = schema
    assert run(spec).row["malformed_calls"] == "1"
    assert last_told(model, 1)["content"] == "restarted"


def test_the_text_protocol(run, serve):
    replies = [
        'I look.\nTOOL_CALL: {"tool": "get_alerts"}\nTOOL_RESULT: fine\nFINAL_ANSWER: made up',
        "TOOL_CALL: restart(checkout)",
        '**TOOL_CALL:** ```json\n{"tool": "restart",\n "args": {"service": "checkout"}}\n```',
        "Good.\nFINAL_ANSWER: RESOLVED",
    ]
    model = ModelServer(serve, *map(say, replies))
    result = run(incident(model.backend(tool_calls="text")))
    assert (result.row["tool_calls"], result.row["malformed_calls"]) == ("3", "1")
    assert result.events("Ended")[0]["answer"] == "RESOLVED"
    system, _, said, *rest = (message["content"] for message in model.requests[-1]["messages"])
    assert "- restart: Restart a service." in system and "tools" not in model.requests[0]
    assert "made up" not in said
    assert (rest[0], rest[-1]) == ("TOOL_RESULT: errors above 5%", "TOOL_RESULT: restarted")


def test_plan_execute_replans_after_each_step(run, serve):
    replies = [
        say("1. Read the alerts\n2. Wait"),
        call("get_alerts"),
        say("Checkout errs."),
        say("PLAN:\n1. Restart checkout"),
        call("restart", {"service": "checkout"}),
        say("Restarted."),
        say("FINAL_ANSWER: RESOLVED"),
    ]
    model = ModelServer(serve, *replies)
    result = run(incident(model.backend(), "plan-execute"))
    tasks = [made["task"] for made in result.events("ModelCall")]
    assert tasks == ["plan", *["execute", "execute", "replan"] * 2]
    assert ["tools" in request for request in model.requests] == [t == "execute" for t in tasks]
    assert last_told(model, 1)["content"].endswith("Read the alerts")
    assert "Report: Checkout errs." in last_told(model, 3)["content"]
    assert last_told(model, 4)["content"].endswith("Restart checkout")
    assert result.events("Ended")[0]["answer"] == "RESOLVED"


def test_a_planner_that_never_finishes_meets_the_limit(run, serve):
    model = ModelServer(serve, say("1. Think it RESOLVED"))
    assert run(incident(model.backend(), "plan-execute", limits={"steps": 5})).row["outcome"] == (
        "limit"
    )


@pytest.mark.parametrize(
    ("check", "answer"), [("Wrong. FINAL_ANSWER: mended", "mended"), ("Let me see...", "drafted")]
)
def test_two_pass_keeps_its_draft_unless_the_check_answers(run, serve, check, answer):
    model = ModelServer(serve, say("drafted"), say(check))
    assert run(incident(model.backend(), "two-pass")).events("Ended")[0]["answer"] == answer
    assert ["tools" in request for request in model.requests] == [False, False]


def test_two_pass_hands_in_the_last_version_of_each_file(run, serve):
    Path("desk.py").write_text(FILES_DOMAIN)
    draft = "FILE: fetch.sh\n```sh\nold\n```\n**FILE: `policy.rego`**\n\n````\na\n```\n````"
    model = ModelServer(serve, say(draft), say("FILE: fetch.sh\n```\nnew\n```\nFINAL_ANSWER: ok"))
    spec = incident(model.backend(), "two-pass", scenarios=[{"use": "desk"}], plugins=["desk.py"])
    files = run(spec).events("Ended")[0]["files"]
    assert files == {"fetch.sh": "new\n", "policy.rego": "a\n```\n"}


def test_a_misspelt_prompt_is_refused(run, serve):
    agent = {"use": "plan-execute", "prompts": {"replann": "Again."}}
    result = run(incident(ModelServer(serve).backend(), agent), code=2)
    assert "did you mean 'replan'" in result.err
