import sys
import threading

import pytest

from tests.model_server import USAGE, ModelServer, delta, error, events, say
from tests.plugins.agents.outside.specs import ended, incident

# A client that starts faster than the real one. `ask` gives the response, also of an error.
CLIENT = """
import http.client, json, os
def ask(body, path="/chat/completions", key=os.environ["OPENAI_API_KEY"]):
    host = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    text = body if isinstance(body, str) else json.dumps({"messages": [], **body})
    host.request("POST", "/v1" + path, text, {"Authorization": "Bearer " + key})
    return host.getresponse()
"""


def spec(model, script, env=None, **rest):
    agent = {"use": "command", "command": [sys.executable, "-c", CLIENT + script], "backend": "m"}
    backends = {"m": model.backend(api_key="the-real-key")}
    return incident(agent | {"env": env or {}}, backends=backends, **rest)


def test_the_real_openai_client_is_metered_and_never_gets_the_key(run, serve):
    model = ModelServer(serve, say("one"), say("two"), say("RESOLVED"))
    script = """
import openai
client = openai.OpenAI()
chat = lambda **how: client.chat.completions.create(model="gpt-4o", messages=[], **how)
print(client.models.list().data[0].id, "the-real" + "-key" in str(os.environ))
print(chat().choices[0].message.content)
print("".join(chunk.choices[0].delta.content or "" for chunk in chat(stream=True)))
*chunks, last = chat(stream=True, stream_options={"include_usage": True})
print(chunks[0].choices[0].delta.content, last.usage.total_tokens)
"""
    result = run(spec(model, script))
    assert ended(result)["answer"] == "tiny False\none\ntwo\nRESOLVED 110"
    row = result.row
    assert (row["llm_calls"], row["input_tokens"], row["output_tokens"]) == ("3", "300", "30")
    assert [call.get("ttft_seconds") is None for call in result.events("ModelCall")] == [
        True,
        False,
        False,
    ]
    assert {request["model"] for request in model.requests} == {"tiny"}
    assert {headers["Authorization"] for headers in model.headers} == {"Bearer the-real-key"}


def test_a_chunk_reaches_the_agent_before_the_server_sends_the_next(run, serve):
    heard = threading.Event()
    stream = events(delta(content="RESOLVED"), delta("stop"))

    def parts(first, *rest):
        yield first
        if heard.wait(30):
            yield from rest

    stream.parts = parts(*stream.parts)
    model = ModelServer(serve, stream, lambda _: heard.set() or say("heard"))
    script = "s = ask({'stream': True}); first = s.readline(); ask({}); print(first + s.read())"
    result = run(spec(model, script))
    assert "RESOLVED" in ended(result)["answer"] and "[DONE]" in ended(result)["answer"]


def test_tokens_count_when_the_agent_leaves_before_they_are_reported(run, serve):
    late = events(delta("stop", content="a"), 0.3, {"choices": [], "usage": USAGE})
    row = run(spec(ModelServer(serve, late), "ask({'stream': True}).readline()")).row
    assert (row["llm_calls"], row["input_tokens"]) == ("1", "100")


def test_every_spelling_leads_to_the_proxy_whatever_the_spec_says(run, serve):
    script = """
urls = {os.environ[name] for name in ("OPENAI_BASE_URL", "LLM_BASE_URL", "URL_AGENTS")}
print(len(urls), ask({}, key=os.environ["LLM_API_KEY"]).status, os.environ["LLM_MODEL_NAME"])
print(os.environ["OPENAI_API_KEY"])
"""
    model = ModelServer(serve, say("hi"))
    result = run(spec(model, script, env={"OPENAI_BASE_URL": model.url}))
    assert ended(result)["answer"] == "1 200 tiny\n[redacted]"
    assert result.row["llm_calls"] == "1" and "never called" not in result.err


@pytest.mark.parametrize("script", ["", "exit(1)"])
def test_an_agent_that_never_uses_the_proxy_has_unknown_tokens(run, serve, script):
    result = run(spec(ModelServer(serve, say("")), script))
    assert "never called tiny through nfrspec" in result.err
    assert [result.row[name] for name in ("llm_calls", "input_tokens", "cost")] == ["", "", ""]


def test_an_api_that_the_proxy_lacks_is_not_the_agents_failure(run, serve):
    result = run(spec(ModelServer(serve, say("")), "exit(ask({}, '/completions').status)"), code=3)
    assert result.row["outcome"] == "infra_error" and "/v1/completions" in ended(result)["detail"]


def test_a_server_that_stumbles_is_retried_behind_the_agents_back(run, serve):
    model = ModelServer(serve, error(429, **{"Retry-After": "0"}), say("RESOLVED"))
    result = run(spec(model, "print(ask({'stream': True}).read().decode())"))
    assert (result.row["outcome"], result.row["llm_calls"]) == ("passed", "1")
    assert "retry" in [wait["kind"] for wait in result.events("Wait")]


def test_an_agent_that_tires_of_a_failing_server_has_not_failed(run, serve, tmp_path):
    retried = tmp_path / "retried"
    replies = error(429, **{"Retry-After": "0"}), lambda _: retried.touch() or say("late", wait=3)
    script = f"""
import threading, time
if not os.path.exists('{retried}'):
    threading.Thread(target=ask, args=[dict()], daemon=True).start()
    while not os.path.exists('{retried}'): time.sleep(0.01)
    exit("no answer")
print("RESOLVED")
"""
    result = run(spec(ModelServer(serve, *replies), script))
    assert [event["outcome"] for event in result.events("Ended")] == ["infra_error", "passed"]


def test_an_agents_bad_requests_are_its_own_to_mend(run, serve):
    model = ModelServer(serve, error(400, "no such role"), say("hi"))
    script = """
print(json.load(ask({}))["error"]["message"])
print(*(r.status for r in (ask("{"), ask({}, "/files"), ask({}, key="guess"), ask({}))))
"""
    answer = ended(run(spec(model, script)))["answer"]
    assert answer == "the model server answered 400: no such role\n400 404 401 200"


@pytest.mark.parametrize("stream", [True, False])
def test_the_step_limit_ends_an_agent_that_would_go_on(run, serve, stream):
    model = ModelServer(serve, say("more"))
    script = f"while True: ask({{'stream': {stream}}}).read()"
    row = run(spec(model, script, limits={"steps": 2})).row
    assert (row["outcome"], row["llm_calls"], len(model.requests)) == ("limit", "2", 2)


def test_a_stream_that_breaks_off_is_not_the_agents_failure(run, serve):
    broken = events(delta(content="half"), done=False)
    broken.cut = True
    model = ModelServer(serve, broken, say("RESOLVED"))
    result = run(spec(model, "print(ask({'stream': True}).read().decode())"))
    assert [event["outcome"] for event in result.events("Ended")] == ["infra_error", "passed"]
    assert "half" not in ended(result)["answer"]
