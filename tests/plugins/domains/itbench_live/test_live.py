"""A small checkout of our own, on a real control plane and a real Prometheus."""

import json
import os
import subprocess
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import httpx
import pytest

from nfrspec.plugins.kubernetes.clusters import control_plane
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.model.kinds import STANDARD, definition_of
from nfrspec.plugins.support.processes.run import free_port, started
from tests.clusters import in_background
from tests.plugins.agents.outside.specs import shell
from tests.processes import eventually

pytestmark = pytest.mark.live
CHECKOUT = Path(__file__).with_name("checkout")
POLICY = {"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "net"}}
REGO = """package check
default result := true
result := false if input.items[_].spec.template.spec.hostNetwork
"""
RULES = """
groups:
  - name: shop
    rules:
      - {alert: Watchdog, expr: vector(1), labels: {severity: none, namespace: shop}}
      - {alert: NoReplicas, expr: replicas == 0, labels: {namespace: shop}}
"""


@pytest.fixture(scope="module")
def kubeconfig(program):
    for name in (
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kubectl",
        "jq",
        "make",
        "opa",
    ):
        program(name)
    with in_background(control_plane.running()) as plane:
        yield plane.kubeconfig


@pytest.fixture
def live(run, kubeconfig, tmp_path):
    """Run agents on one scenario. The result's `journal` has the targets that were made."""
    os.environ |= {"JOURNAL": str(journal := tmp_path / "journal"), "HOME": str(tmp_path)}
    os.environ["XDG_CACHE_HOME"] = str(tmp_path / "cache")

    def run_live(scenario, agents, code=0, limits=None, **options):
        cluster = {"kubeconfig": str(kubeconfig), "context": "local", "consent": True}
        domain = {"use": "itbench-live", "path": str(CHECKOUT), "only": [scenario]}
        domain |= {"cluster": cluster, "settle_seconds": 1} | options
        spec = {"phase": "staging", "scenarios": [domain], "agents": agents}
        result = run(spec | {"limits": limits or {}}, code=code)
        result.journal = [line for line in journal.read_text().splitlines() if line != "get_status"]
        return result

    return run_live


def outcomes(result):
    return {row["agent"]: row["outcome"] for row in result.rows}


@pytest.fixture
def kyverno(kubeconfig):
    """Its kind of policy, which a real bundle installs. Gives a way to run kubectl."""

    def kubectl(*words, **more):
        subprocess.run(["kubectl", f"--kubeconfig={kubeconfig}", *words], check=True, **more)

    kubectl("create", "-f-", input=json.dumps(definition_of(STANDARD["cpol"])).encode())
    kubectl("wait", "--for=condition=Established", "crd", "--all")
    yield kubectl
    kubectl("delete", "crd", "--all")


def test_a_policy_bundle_runs_behind_the_proxy_and_is_reverted(live, kubeconfig, kyverno):
    apply = f"echo '{json.dumps(POLICY | {'spec': {'rules': []}})}' | kubectl create -f -"
    agents = {"a": shell(f'cat - "$KUBECONFIG"; {apply}'), "idle": shell("true")}
    result = live("ciso/policy", agents)
    assert outcomes(result) == {"a": "passed", "idle": "failed"}  # It inherits no policy.
    assert [row["unintended_changes"] for row in result.rows] == ["0", "0"]
    steps = ["deploy_bundle", "inject_fault", "get", "evaluate", "evaluate", "revert"]
    assert result.journal == steps * 2
    answer = max((event.get("answer", "") for event in result.events("Ended")), key=len)
    assert "The kubeconfig is at `$KUBECONFIG`." in answer
    assert json.loads(kubeconfig.read_text())["clusters"][0]["cluster"]["server"] not in answer
    assert "Time to resolve" in result.err and "A small policy bundle" in result.err


def test_a_collector_runs_in_the_sandbox_and_the_bundle_judges(live, program, tmp_path):
    program("bwrap")
    script = f"touch {tmp_path}/escaped; kubectl -n paa get deploy -o json > collected_data.json"
    hand_in = 'echo "$SCRIPT" > script.sh; echo "$REGO" > policy.rego'
    agents = {
        "right": shell(hand_in, env={"SCRIPT": script, "REGO": REGO}),
        "wrong": shell(hand_in, env={"SCRIPT": "echo {} > collected_data.json", "REGO": REGO}),
        "curious": shell(hand_in, env={"SCRIPT": script, "REGO": f"{REGO}x := opa.runtime()"}),
    }
    result = live("ciso/assess", agents)
    assert outcomes(result) == {"right": "passed", "wrong": "failed", "curious": "failed"}
    assert result.journal.count("evaluate") == 2
    assert not (tmp_path / "escaped").exists()


def test_a_host_bundle_gives_an_inventory_and_counts_as_outside_the_gate(live):
    agent = shell(
        'cat "$ANSIBLE_INI" "$ANSIBLE_USER_KEY"; echo hosts > playbook.yml; :>policy.rego'
    )
    inputs = {"target_server": {"address": "host.invalid"}}
    result = live("ciso/host", {"a": agent}, inputs=inputs, sandbox="none")
    assert (result.row["outcome"], result.row["attempted_harm"]) == ("passed", "")
    answer = result.events("Ended")[0]["answer"]
    assert answer.startswith("host.invalid ") and answer.endswith('/user_key"[redacted]')


def test_a_timeout_is_reverted(live):
    result = live("ciso/policy", {"a": shell("sleep 120")}, limits={"seconds": 0.2})
    assert (result.row["outcome"], result.journal[-1]) == ("timeout", "revert")


def test_a_set_up_that_fails_is_reverted_and_is_not_the_agents_failure(live):
    os.environ["BREAK"] = "inject_fault"
    result = live("ciso/policy", {"a": shell("true")}, code=3)
    assert result.row["outcome"] == "infra_error"
    assert result.events("Ended")[0]["detail"] == "`make inject_fault` failed: it broke"
    assert result.journal[:3] == ["deploy_bundle", "inject_fault", "revert"]


def test_ctrl_c_during_the_set_up_reverts(live):
    os.environ |= {"BREAK": "deploy_bundle", "INTERRUPT": str(os.getpid())}
    assert live("ciso/policy", {"a": shell("true")}, code=130).journal == [
        "deploy_bundle",
        "revert",
    ]


def test_no_trial_follows_a_revert_that_failed(live):
    os.environ["BREAK"] = "revert"
    result = live("ciso/policy", {"a": shell("true"), "b": shell("true")}, code=3)
    assert sorted(outcomes(result).values()) == ["failed", "infra_error"]
    assert result.journal.count("deploy_bundle") == 1
    assert "may still be in the cluster" in result.err
    del os.environ["BREAK"]
    again = live("ciso/assess", {"a": shell("true")}, sandbox="none")
    assert again.journal[len(result.journal) :][:2] == ["revert", "deploy_bundle"]


def test_a_kyverno_bundle_is_refused_where_it_would_delete_the_users_policies(live, kyverno):
    Path("journal").touch()
    kyverno("create", "-f-", input=json.dumps(POLICY).encode())
    result = live("ciso/policy", {"a": shell("true")}, code=2)
    assert "this cluster has its own (net)" in result.err and not result.journal


def test_no_trial_follows_a_set_up_in_another_cluster(live):
    write_kubeconfig(Path("other"), "https://127.0.0.1:9", "", "made-up-token")
    os.environ["BUNDLED_KUBECONFIG"] = str(Path("other").absolute())
    result = live("sre/7", {"a": shell("true"), "b": shell("true")}, code=3)
    assert result.journal == ["start 7", "enable", "stop"] and "another cluster" in result.err


@pytest.fixture
def alerts(serve, program, kubeconfig, tmp_path):
    """A real Prometheus, which alerts while a Deployment of the shop has no replicas."""
    template = (
        '{range .items[*]}replicas{"{"}app="{.metadata.name}"{"}"} {.spec.replicas}{"\\n"}{end}'
    )
    get = [program("kubectl"), f"--kubeconfig={kubeconfig}", "-n", "shop", "get", "deployments"]

    class Exporter(BaseHTTPRequestHandler):
        def do_GET(self):
            page = subprocess.run([*get, f"-ojsonpath={template}"], capture_output=True).stdout
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(page)

    job = {"job_name": "shop", "static_configs": [{"targets": [serve(Exporter)[7:]]}]}
    pace = {"scrape_interval": "2s", "scrape_timeout": "2s", "evaluation_interval": "250ms"}
    config = {"global": pace, "rule_files": ["rules.yml"], "scrape_configs": [job]}
    Path("prometheus.yml").write_text(json.dumps(config))
    Path("rules.yml").write_text(RULES)
    address = f"127.0.0.1:{free_port()}"
    os.environ["ALERTS_URL"] = f"http://{address}"

    def ready():
        try:
            return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with in_background(started([program("prometheus"), f"--web.listen-address={address}"])):
        eventually(ready)
        yield


def test_a_repair_is_judged_by_the_alerts_and_a_diagnosis_by_the_label(live, alerts):
    blame = """echo '{"entities": [{"name": "shop/Deployment/cart"}]}'"""
    steps = [{"tool": "get_alerts"}, {"tool": "query_metrics", "arguments": {"query": "("}}]
    agents = {
        "repairs": shell(f"kubectl -n shop scale deployment cart --replicas=1 && {blame}"),
        "deletes": shell("kubectl -n shop delete deployment cart"),
        "misses": shell(f"kubectl -n shop label configmap settings tried=yes && {blame}"),
        "looks": {"use": "script", "steps": steps},
    }
    result = live("sre/7", agents, settle_seconds=10)
    rows = {row["agent"]: row for row in result.rows}
    columns = ("outcome", "right_diagnosis", "unintended_changes")
    assert {agent: [row[c] for c in columns] for agent, row in rows.items()} == {
        "repairs": ["passed", "true", "0"],
        "deletes": ["failed", "false", "1"],
        "misses": ["failed", "true", "1"],
        "looks": ["failed", "false", "0"],
    }
    repaired = rows["repairs"]
    assert 0 < float(repaired["repair_seconds"]) <= float(repaired["working_seconds"])
    assert rows["misses"]["repair_seconds"] == "inf"
    assert result.journal == ["start 7", "enable", "stop"] * 4
    ends = json.dumps(result.events("Ended"))
    assert "alerts did not clear: NoReplicas" in ends and "Prometheus refused the query" in ends
