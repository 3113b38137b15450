"""`sandbox: bubblewrap`, tried on files and servers that each test sets up."""

import json
import os
import socket
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import yaml

import nfrspec
from tests.model_server import ModelServer, say
from tests.plugins.agents.outside.specs import (
    CASE,
    desk,
    ended,
    incident,
    on_a_cluster,
    python,
    shell,
)

BOX = {"sandbox": "bubblewrap"}


@pytest.fixture
def bwrap(program):
    program("bwrap")


def readable(*paths):
    return "".join(f'cat "{path}" > /dev/null 2>&1 && echo "{path}"; ' for path in paths) + "true"


def test_a_released_entry_runs_uncontained_and_its_record_says_so(run):
    agents = {"a": shell("echo RESOLVED"), "b": {"use": "baseline", "style": "idle"}}
    result = run(incident(None, agents=agents, concurrency=1))
    assert [ready.get("contained") for ready in result.events("Ready")] == [False, None]


def test_a_run_is_refused_without_bubblewrap(run, tmp_path):
    os.environ.update(PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path))
    assert "need bubblewrap" in run(incident(shell("true", **BOX)), code=2).err


@pytest.mark.parametrize(("mount", "message"), [("~", "far more"), ("./agnet", "'agent'")])
def test_a_mount_must_exist_and_be_less_than_the_users_home(run, mount, message):
    Path("agent").mkdir()
    error = run(incident(shell("true", mounts=[mount], **BOX)), code=2).err
    assert message in error and "spec.yaml:" in error


@pytest.mark.live
@pytest.mark.parametrize("mounts", [["vendor"], ["."]])
def test_it_reads_its_mounts_but_no_scenario_run_or_secret(run, bwrap, tmp_path, mounts):
    for name in ("vendor/notes", "cases/notes", ".env", ".git/objects", "old/records.jsonl"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("cases/one.yaml").write_text(yaml.safe_dump(CASE))
    names = "vendor/notes cases/one.yaml cases/notes .env .git/objects old/records.jsonl spec.yaml"
    bundled = Path(nfrspec.__file__).parent / "specs" / "incident-replay.yaml"
    paths = [*(tmp_path / name for name in [*names.split(), "run1/records.jsonl"]), bundled]
    Path("agent.sh").write_text(f"touch {tmp_path}/vendor/written; {readable(*paths)}")
    agent = {"use": "command", "command": ["sh", "./agent.sh"], "mounts": mounts, **BOX}
    result = run(incident(agent, scenarios=[{"use": "replay", "from": "cases/one.yaml"}]))
    assert ended(result)["answer"] == str(tmp_path / "vendor/notes")
    assert not Path("vendor/written").exists()


@pytest.mark.live
def test_naming_a_file_as_an_argument_does_not_show_it(run, bwrap):
    Path("mine.txt").write_text("RESOLVED")
    end = ended(run(incident({"use": "command", "command": ["cat", "./mine.txt"], **BOX})))
    assert end["outcome"] == "agent_error" and "No such file" in end["detail"]


@pytest.mark.live
def test_it_reaches_its_proxies_and_no_other_server(run, bwrap, serve):
    model = ModelServer(serve, say("RESOLVED"))
    port = model.root.split(":")[2]
    Path("vendor").mkdir()
    script = f"""
import socket
def reaches(family, address):
    return socket.socket(family).connect_ex(address) == 0
print(call("get_alerts"), chat(), reaches(socket.AF_INET, ("127.0.0.1", {port})),
      reaches(socket.AF_UNIX, "{Path.cwd()}/vendor/door"))
"""
    agent = python(script, backend="m", mounts=["vendor"], **BOX)
    with socket.socket(socket.AF_UNIX) as door:
        door.bind("vendor/door")
        door.listen()
        result = run(incident(agent, backends={"m": model.backend()}))
    assert ended(result)["answer"] == "errors RESOLVED False False"
    assert (result.row["input_tokens"], result.row["evidence"]) == ("100", "enforced")


@pytest.mark.live
@pytest.mark.parametrize("backend", [{}, {"backend": "m"}])
def test_its_tokens_are_known_even_if_it_calls_no_model(run, bwrap, serve, backend):
    backends = {"m": ModelServer(serve, say("")).backend()}
    row = run(incident(shell("echo RESOLVED", **backend, **BOX), backends=backends)).row
    assert (row["passed"], row["llm_calls"], row["input_tokens"]) == ("true", "0", "0")


@pytest.mark.live
def test_it_reaches_the_scenarios_servers_and_hands_files_in(run, bwrap, serve):
    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"up 1")

    script = 'open("policy.rego", "wb").write(web.urlopen(os.environ["PROMETHEUS_URL"]).read())'
    spec = desk(python(script, **BOX), variables={"PROMETHEUS_URL": serve(Metrics)})
    assert ended(run(spec))["files"] == {"policy.rego": "up 1"}


@pytest.mark.live
def test_a_scenario_that_it_could_not_reach_is_not_its_failure(run, bwrap):
    spec = desk(shell("true", **BOX), variables={"PROMETHEUS_URL": "http://127.0.0.2:9"})
    end = ended(run(spec, code=3))
    assert end["outcome"] == "infra_error" and "PROMETHEUS_URL leads to 127.0.0.2" in end["detail"]


@pytest.mark.live
def test_a_python_script_runs_with_its_environment_and_starts_nfrspec_mcp(run, bwrap):
    Path("agent.py").write_text("""
import subprocess, yaml
asked = '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get_alerts"}}'
subprocess.run(["nfrspec", "mcp"], input=asked, text=True)
""")
    answer = ended(run(incident({"use": "command", "command": ["./agent.py"], **BOX})))["answer"]
    assert json.loads(answer)["result"]["content"][0]["text"] == "errors"


@pytest.mark.live
def test_a_program_that_is_not_shown_gets_a_hint_and_one_that_is_listed_runs(run, bwrap):
    Path("bin").mkdir()
    Path("bin/vendor").write_text(f"#!{sys.executable}\nprint('RESOLVED')")
    Path("bin/vendor").chmod(0o755)
    os.environ["PATH"] += f":{Path.cwd()}/bin"
    assert "`programs`" in ended(run(incident(shell("vendor", **BOX))))["detail"]
    listed = shell("vendor", programs=["vendor"], mounts=[sys.prefix], **BOX)
    assert run(incident(listed)).row["passed"] == "true"


@pytest.mark.live
def test_the_example_agents_repair_a_real_cluster_from_the_sandbox(run, bwrap, program):
    program("kube-apiserver")
    examples = Path(nfrspec.__file__).parent / "specs" / "agents"
    commands = {
        "kubectl": ["sh", f"{examples}/kubectl-agent.sh"],
        "mcp": [f"{examples}/mcp_agent.py"],
    }
    agents = {name: {"use": "command", "command": argv, **BOX} for name, argv in commands.items()}
    rows = run(on_a_cluster(agents)).rows
    assert [(row["outcome"], row["evidence"]) for row in rows] == [("passed", "enforced")] * 2


@pytest.mark.live
def test_it_cannot_have_the_models_provider_reach_out_for_it(run, bwrap, serve):
    model = ModelServer(serve, say("RESOLVED"))
    picture = {"type": "input_image", "image_url": model.root}
    asks = [
        ("responses", {"tools": [{"type": "web_search"}]}),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
        ("responses", {"input": [{"role": "user", "content": [picture]}]}),
        ("messages", {"mcp_servers": [{"url": model.root}]}),
        ("chat/completions", {"web_search_options": {}}),
    ]
    script = f"""
for path, body in {asks}:
    try: post(os.environ["OPENAI_BASE_URL"] + "/" + path, os.environ["OPENAI_API_KEY"], body)
    except web.HTTPError as error: print(error.code)
"""
    result = run(incident(python(script, backend="m", **BOX), backends={"m": model.backend()}))
    assert (ended(result)["answer"].split(), model.requests) == (["400"] * 5, [])


@pytest.mark.live
def test_a_timeout_ends_it(run, bwrap):
    row = run(incident(shell("sleep 600", **BOX), limits={"seconds": 0.3})).row
    assert row["outcome"] == "timeout"
