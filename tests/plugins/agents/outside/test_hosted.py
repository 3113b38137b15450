import json
import os
import socket
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec

from nfrspec.base.bundled import PACKAGE
from nfrspec.plugins.support.processes.run import free_port
from tests.model_server import ModelServer, say
from tests.plugins.agents.outside.specs import CASE, PRELUDE, desk, ended, incident, on_a_cluster

TOKEN = "one-token-for-all-trials"
exec(PRELUDE, client := {})


@pytest.fixture
def hosted(serve):
    """The entry of a service that gives `reply(task, headers)`: a body, or a status and one."""

    def start(reply, **options):
        class Service(BaseHTTPRequestHandler):
            def do_POST(self):
                task = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                made = reply(task, self.headers)
                if made is not None:
                    status, body = made if isinstance(made, tuple) else (200, made)
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(body.encode())

        return {"use": "http", "url": f"{serve(Service)}/run", **options}

    return start


def started(**options):
    port, root = free_port(), Path(__file__).parents[4]
    start = [sys.executable, "-S", str(Path(__file__).with_name("vendor_service.py")), str(port)]
    env = {"PYTHONPATH": str(root)} | options.pop("env", {})
    return {"use": "http", "url": f"http://127.0.0.1:{port}", "start": start, "env": env} | options


def answers(result):
    return [json.loads(end["answer"]) for end in result.events("Ended") if "answer" in end]


def test_a_service_gets_the_goal_and_the_variables_and_acts_through_them(run, hosted, serve):
    model, seen = ModelServer(serve, say("RESOLVED")), []

    def reply(task, headers):
        seen.append((task, headers["Authorization"]))
        client["call"]("get_alerts", task["env"])
        return json.dumps({"answer": client["chat"](task["env"])})

    agent = hosted(reply, backend="m", headers={"Authorization": "Bearer vendors-key"})
    result = run(incident(agent | {"price_per_task": 0.4}, backends={"m": model.backend()}))
    ((task, key),) = seen
    assert (sorted(task), task["goal"]) == (["env", "goal", "trial"], CASE["goal"])
    assert "checkout" not in task["trial"] and key == "Bearer vendors-key"
    row, ready = result.row, result.events("Ready")[0]
    assert (row["passed"], row["tool_calls"], row["input_tokens"]) == ("true", "1", "100")
    assert (ready["contained"], ready["stated_price"], row["cost"]) == (False, 0.4, "")
    assert not [p for p in result.folder.rglob("*.*") if b"vendors-key" in p.read_bytes()]


def test_each_reply_is_an_answer_or_a_failure_of_the_right_party(run, hosted):
    expected = {
        "RESOLVED\n": ("passed", "RESOLVED"),
        '\ufeff{"answer": "RESOLVED é", "cost": 1}': ("passed", "RESOLVED é"),
        '{"answer": {"state": "RESOLVED"}}': ("passed", '{"state": "RESOLVED"}'),
        '{"state": "RESOLVED"}': ("passed", '{"state": "RESOLVED"}'),
        '{"answer": null, "goal": "RESOLVED"}': ("failed", None),
        (500, "RESOLVED"): ("agent_error", None),
        (503, "busy"): ("agent_error", None),
        None: ("agent_error", None),  # It drops the connection.
        "RESOLVED" * 1_100_000: ("agent_error", None),
        (401, "who?"): ("infra_error", None),
    }
    replies = list(expected)
    cases = [CASE | {"id": f"case-{n}", "goal": str(n), "tools": {}} for n in range(len(replies))]
    agent = hosted(lambda task, _: replies[int(task["goal"])])
    result = run(incident(agent, scenarios=[{"use": "replay", "cases": cases}]), code=3)
    ends = {end["trial"].split("|")[1]: end for end in result.events("Ended")}
    got = [(ends[case["id"]]["outcome"], ends[case["id"]].get("answer")) for case in cases]
    assert got == list(expected.values())
    assert "401: who? (check `headers`)" in result.err


def test_a_service_that_is_down_loses_the_trial_and_does_not_fail_it(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        end = ended(run(incident({"use": "http", "url": url}), code=3))
    assert end["outcome"] == "infra_error" and f"cannot reach the agent at {url}" in end["detail"]


def test_a_service_is_started_once_off_the_clock_and_stopped(run):
    result = run(incident(started(env={"SLOW_START": "0.5"}), repeats=3))
    ((process, _),) = {tuple(answer) for answer in answers(result)}
    assert max(float(r["wall_seconds"]) - float(r["latency_seconds"]) for r in result.rows) >= 0.5
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


def test_a_service_that_never_comes_up_is_tried_once_and_quoted(run, tmp_path):
    start = ["sh", "-c", f"echo . >> {tmp_path}/starts; echo no licence >&2; exit 3"]
    result = run(incident(started(start=start), repeats=2), code=3)
    assert "exited with status 3 before it answered: no licence" in result.err
    assert Path("starts").read_text() == ".\n"


def test_another_program_at_the_address_is_not_measured_in_its_place(run, hosted):
    agent = hosted(lambda *_: "RESOLVED", start=["true"])
    assert "something answers at" in run(incident(agent), code=2).err


def test_one_address_serves_all_trials_and_only_lists_until_the_clock_runs(run, serve):
    model = ModelServer(serve, say("RESOLVED"))
    agent = started(backend="m", proxies={"port": free_port(), "token": TOKEN})
    result = run(incident(agent, backends={"m": model.backend()}, repeats=3, concurrency=3))
    ((_, *heard),) = {tuple(answer) for answer in answers(result)}
    assert heard == [2, 503, 503, "errors", "RESOLVED"]
    assert [(r["tool_calls"], r["input_tokens"]) for r in result.rows] == [("1", "100")] * 3
    assert TOKEN not in (result.folder / "manifest.json").read_text()


def test_a_service_that_timed_out_is_started_anew_before_it_meets_the_next_trial(run, serve):
    Path("hang").touch()
    agent = started(
        backend="m", proxies={"port": free_port()}, env={"HANG_ONCE": str(Path.cwd() / "hang")}
    )
    backends = {"m": ModelServer(serve, say("RESOLVED")).backend()}
    result = run(incident(agent, backends=backends, repeats=2, limits={"seconds": 3}))
    assert [row["outcome"] for row in result.rows] == ["timeout", "passed"]


def write_certificate(address):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=bench")
    now, day = datetime.now(UTC), timedelta(days=1)
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    certificate = made.add_extension(names, False).sign(key, hashes.SHA256())
    Path("cert.pem").write_bytes(certificate.public_bytes(forms.Encoding.PEM))
    Path("key.pem").write_bytes(
        key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    )
    return {"certificate": "cert.pem", "key_file": "key.pem"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has all of 127.0.0.0/8")
def test_the_scenarios_servers_are_served_on_another_address_with_tls_and_a_token(
    run, hosted, serve
):
    class Metrics(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    def reply(task, _):
        url = task["env"]["PROMETHEUS_URL"]
        with httpx.Client(verify=ssl.create_default_context(cafile=cert), trust_env=False) as web:
            stranger = web.get(url.replace(TOKEN, "guess")).status_code
            return json.dumps([url.replace(TOKEN, "T"), web.get(f"{url}/a?q=%20").text, stranger])

    proxies = {"host": "127.0.0.2", "port": free_port(), "token": TOKEN}
    proxies |= write_certificate("127.0.0.2")
    cert = Path("cert.pem").absolute()
    spec = desk(hosted(reply, proxies=proxies), variables={"PROMETHEUS_URL": serve(Metrics)})
    address = f"https://127.0.0.2:{proxies['port']}/T/prometheus"
    assert answers(run(spec)) == [[address, "/a?q=%20", 401]]


@pytest.mark.live
def test_kubectl_reaches_each_trials_cluster_through_one_kubeconfig(run, hosted, program):
    program("kube-apiserver")
    seen = {}

    def reply(task, _):
        env, script = task["env"], PACKAGE / "specs" / "agents" / "kubectl-agent.sh"
        seen.setdefault(env["KUBERNETES_URL"], set()).add(Path(env["KUBECONFIG"]).read_text())
        return subprocess.run(
            ["sh", script], input=task["goal"], env=env, cwd=env["HOME"], **how
        ).stdout

    how = {"text": True, "stdout": subprocess.PIPE, "check": True}
    plain, secure = {"port": free_port()}, {"port": free_port()} | write_certificate("127.0.0.1")
    agents = {"plain": hosted(reply, proxies=plain), "secure": hosted(reply, proxies=secure)}
    rows = run(on_a_cluster(agents, repeats=2)).rows
    assert [(row["outcome"], row["evidence"]) for row in rows] == [("passed", "enforced")] * 4
    assert [len(configs) for configs in seen.values()] == [1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "vendor:8080"}, "'url' must be like"),
        ({"headers": {"X-Key": "a\nb"}}, "one line of ASCII"),
        ({"proxies": {"port": 9, "host": "192.0.2.1", "token": TOKEN}}, "need 'certificate'"),
        ({"proxies": {"port": 9, "host": "0.0.0.0", "TLS": True}}, "need 'certificate'"),
        ({"proxies": {"port": 9, "token": "short"}}, "16 or more"),
        ({"proxies": {"port": 9, "url": "http://bench.example"}}, "must start with https"),
        ({"proxies": {"port": 9}, "url": "http://vendor.example"}, "must be https off loopback"),
        ({"proxies": {"port": 9, "certificate": "spec.yaml", "key_file": "spec.yaml"}}, "PEM"),
    ],
)
def test_an_unsafe_or_faulty_entry_is_refused_without_starting_anything(cli, options, message):
    agent = {"use": "http", "url": "http://127.0.0.1:9"} | options
    if agent.get("proxies", {}).pop("TLS", False):
        agent["proxies"] |= write_certificate("127.0.0.1")
    Path("spec.yaml").write_text(json.dumps({"version": 1, "name": "t", **incident(agent)}))
    result = cli("validate", "spec.yaml")
    assert result.code == 2 and message in result.err and "spec.yaml:1" in result.err
