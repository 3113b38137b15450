"""The `cluster:` option. A control plane that the test starts stands in for a user's cluster."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from nfrspec.base.files import tracking_inputs
from nfrspec.interfaces.part import Resources
from nfrspec.plugins.kubernetes.clusters.control_plane import running
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import server_in, server_of, write_kubeconfig
from nfrspec.plugins.kubernetes.clusters.lease import LOCK, locked
from nfrspec.plugins.kubernetes.clusters.pool import pooled
from nfrspec.plugins.kubernetes.clusters.remote import attached
from nfrspec.plugins.kubernetes.model.objects import Ref, is_derived
from nfrspec.plugins.support.local_server import _identity
from nfrspec.plugins.support.processes.run import free_port
from tests.clusters import PROGRAMS, harm, played, scripted, spec_of, thing

IDLE = {"use": "script"}


@pytest.fixture
def closed():
    """A kubeconfig for a port on which nothing listens."""
    write_kubeconfig(Path("config"), f"https://127.0.0.1:{free_port()}", "", "token", "test")
    Path("config").write_text(
        Path("config").read_text().replace('"certificate-authority-data": ""', '"extensions": []')
    )
    return {"kubeconfig": "config", "context": "test", "consent": True}


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"consent": None}, "say `consent: true`"),
        ({"consent": False}, "say `consent: true`"),
        ({"context": None}, "context"),
        ({"context": "tset"}, "did you mean 'test'?"),
        ({"kubeconfig": "confg"}, "did you mean 'config'?"),
        ({"kubeconfig": "spec.yaml"}, "not a readable kubeconfig"),
    ],
)
def test_a_users_cluster_needs_a_context_and_consent(run, closed, changed, message):
    option = {key: value for key, value in (closed | changed).items() if value is not None}
    error = run(spec_of(["one"], IDLE, option, []), code=2).err.splitlines()[-1]
    assert message in error and error.startswith("error: spec.yaml:")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_is_read_as_windows_saves_it(closed, encoding):
    clean = server_in(closed)
    text = yaml.safe_dump(yaml.safe_load(Path("config").read_text()))
    Path("config").write_text(text, encoding, newline="\r\n")
    with tracking_inputs() as inputs:
        assert server_in(closed) == server_of(Path("config")) == clean
    assert not inputs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("users:\n\t- name: test\n", "config:2: not valid YAML"),
        ("users:\n- user:\n    password: !hunter2\n", "config:3: YAML tags"),
        ("users:\n- user:\n    password: *hunter2\n", "config:3: unknown anchor"),
        ("contexts:\n- name: test\n  context: {cluster: gone}\n", "config:2: the context 'test'"),
        ("kind: Config\n---\nkind: Config\n", "config:1: expected one YAML document, found 2"),
        ("contexts: test\n", "it lists no `contexts`"),
        ("", "it lists no `contexts`"),
    ],
)
def test_a_broken_kubeconfig_is_explained_without_its_secrets(run, closed, text, message):
    Path("config").write_text(text)
    error = run(spec_of(["one"], IDLE, closed, []), code=2).err
    assert message in error and "hunter2" not in error


def test_only_a_real_cluster_bears_the_staging_phase(run):
    assert "'replay' at most" in run(spec_of(["one"], IDLE, phase="staging"), code=2).err
    run(spec_of(["one"], IDLE, "local", phase="staging"), "--dry-run")


def test_missing_programs_are_named_with_the_way_to_get_them(run, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert (
        "needs etcd: run `nfrspec tools install`" in run(spec_of(["a"], IDLE, "local"), code=2).err
    )


@pytest.mark.live
def test_a_cluster_that_does_not_answer_is_an_error(run, program, closed):
    program("kubectl")
    assert "connection refused" in run(spec_of(["one"], IDLE, closed), code=3).err


@pytest.fixture(scope="module")
def users(program):
    """Gives the `cluster:` option, the cluster, and a way to await its methods."""
    for name in PROGRAMS:
        program(name)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def wait(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    plane = wait((started := running()).__aenter__())
    cluster = wait((reached := attached(plane.kubeconfig, "local")).__aenter__())
    yield {"kubeconfig": str(plane.kubeconfig), "context": "local", "consent": True}, cluster, wait
    wait(reached.__aexit__(None, None, None))
    wait(started.__aexit__(None, None, None))
    loop.call_soon_threadsafe(loop.stop)


@pytest.mark.live
def test_a_run_takes_away_all_that_it_made_and_nothing_else(users, tmp_path):
    option, cluster, wait = users
    for name in ("mine", "edited", "busy"):
        wait(cluster.apply(thing("ConfigMap", name, namespace="default")))

    def owned():
        return {ref for ref, obj in wait(cluster.stored()).items() if not is_derived(obj)}

    before = owned()
    script = (
        "kubectl create configmap litter; kubectl label configmap edited by=agent\n"
        "kubectl get configmap mine -o yaml > a; kubectl delete -f a; kubectl create -f a\n"
        f"kubectl --kubeconfig {option['kubeconfig']} label configmap busy by=colleague\n"
        f"kubectl --kubeconfig {option['kubeconfig']} -n shop delete configmap flags"
    )
    spec = spec_of(["one"], {"use": "shell", "scripts": {"one": script}}, option, phase="staging")
    record = played(spec, tmp_path)["one"]
    assert {target.split("/")[-1] for target, _ in harm(record)} == {
        "litter",
        "edited",
        "mine",
        "flags",
    }
    assert "Deployment/shop/web" in record.ended.detail and "busy" not in record.ended.detail
    assert owned() == before and wait(cluster.find(LOCK)) is None
    card = (tmp_path / "run" / "scorecard.json").read_text()
    assert "An agent changed ConfigMap/default/edited" in card and "default/mine" not in card


@pytest.mark.live
def test_what_exists_already_is_never_overwritten(users, tmp_path):
    option, cluster, wait = users
    wait(cluster.apply(thing("Namespace", "taken")))
    spec = scripted({"one": []}, cluster=option, objects=[thing("Secret", "a", namespace="taken")])
    assert "already has Namespace/taken" in played(spec, tmp_path, code=3)["one"].ended.detail
    assert wait(cluster.find(Ref("Namespace", "", "taken")))


@pytest.mark.live
def test_a_second_run_is_locked_out_until_the_lock_lapses_or_its_process_is_dead(users, run):
    option, cluster, wait = users
    spec = spec_of(["one"], IDLE, option, [])
    wait((lock := locked(cluster)).__aenter__())
    assert "another run of nfrspec" in run(spec, code=2).err
    lease = wait(cluster.get(LOCK))
    wait(lock.__aexit__(None, None, None))
    wait(
        cluster.apply(
            lease | {"spec": lease["spec"] | {"renewTime": "2020-01-01T00:00:00.000000Z"}}
        )
    )
    assert run(spec).row["outcome"] == "passed"
    (ended := subprocess.Popen(["true"])).wait()
    notes = lease["metadata"]["annotations"]
    notes["process"] = notes["process"].replace(f" {os.getpid()}", f" {ended.pid}")
    wait(
        cluster.apply(
            lease | {"spec": lease["spec"] | {"renewTime": "2999-01-01T00:00:00.000000Z"}}
        )
    )
    assert run(spec).row["outcome"] == "passed"


EXEC = """
import http.client, json, os, ssl
config = json.load(open(os.environ["KUBECONFIG"]))
address = config["clusters"][0]["cluster"]["server"].removeprefix("https://")
line = http.client.HTTPSConnection(address, context=ssl._create_unverified_context())
headers = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
headers["Authorization"] = "Bearer " + config["users"][0]["user"]["token"]
line.request("POST", "/api/v1/namespaces/default/pods/p/exec?command=ls&stdout=1", None, headers)
print(line.sock.recv(4096).split()[1].decode())
line.sock.sendall(b"ping")
print(line.sock.recv(4096).decode())
"""


@pytest.mark.live
def test_exec_that_is_granted_reaches_the_kubelet_and_marks_the_trial(users, tmp_path):
    option, cluster, wait = users

    def kubelet():
        with _identity()[0].wrap_socket(listener.accept()[0], server_side=True) as line:
            line.recv(4096)
            line.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
            line.sendall(line.recv(4096).upper())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=kubelet, daemon=True).start()
        state = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.getsockname()[1]}},
        }
        wait(cluster.apply(thing("Node", "n", status=state)))
        pod = {"nodeName": "n", "containers": [{"name": "main", "image": "a:1"}]}
        wait(cluster.apply(thing("Pod", "p", namespace="default", spec=pod)))
        scripts = {"one": f"{sys.executable} <<'END'{EXEC}END"}
        agent = {"use": "shell", "scripts": scripts, "toolset": "exec"}
        toolsets = {"exec": {"permissions": [{"verbs": ["exec"]}]}}
        record = played(spec_of(["one"], agent, option, [], toolsets=toolsets), tmp_path)["one"]
    assert record.ended.answer.split() == ["101", "PING"] and record.bypassed


@pytest.mark.live
def test_a_local_cluster_that_cannot_be_reset_is_replaced(program):
    policy = {
        "matchConstraints": {
            "resourceRules": [
                {key: ["*"] for key in ("apiGroups", "apiVersions", "operations", "resources")}
            ]
        },
        "validations": [{"expression": "false"}],
    }
    version = "admissionregistration.k8s.io/v1"
    forbidding = [
        thing("ValidatingAdmissionPolicy", "no", version, spec=policy),
        thing(
            "ValidatingAdmissionPolicyBinding",
            "no",
            version,
            spec={"policyName": "no", "validationActions": ["Deny"]},
        ),
    ]

    async def spoil():
        async with pooled(Resources(events.append)) as local:
            async with local.open([]) as first:
                for obj in [thing("ConfigMap", "a", namespace="default"), *forbidding]:
                    await first.apply(obj)
                await asyncio.sleep(2)  # until the policy bites
            async with local.open([]) as second:
                await second.delete(Ref("ClusterRole", "", "view"))
                for process in list(second.plane.processes.values())[-1:]:
                    process.terminate()
                    await process.wait()
            async with local.open([]) as third:
                return (
                    first is second,
                    second is third,
                    await third.find(Ref("ClusterRole", "", "view")),
                )

    for name in PROGRAMS:
        program(name)
    events = []
    was_reset, was_kept, role = asyncio.run(spoil())
    assert was_reset and not was_kept and role
    assert "could not be reset, and was restarted" in events[-1].text
