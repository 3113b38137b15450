"""Plain kubectl on a local cluster whose pods simply run. One control plane serves the scripts."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from nfrspec.interfaces.part import Resources
from nfrspec.plugins.kubernetes.clusters.control_plane import NO_CONTAINERS
from nfrspec.plugins.kubernetes.clusters.pool import pooled
from nfrspec.plugins.kubernetes.clusters.remote import Remote
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.kubernetes.model.objects import essence
from nfrspec.plugins.support.polling import polls
from tests.clusters import PROGRAMS, SHOP, deployment, played, spec_of, thing

pytestmark = pytest.mark.live

K, WAIT = "kubectl -n shop", "--timeout=100s"
POD = deployment("many")["spec"] | {"replicas": 2}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
OBJECTS = [
    *SHOP,
    thing("StatefulSet", "many", "apps/v1", spec=POD | {"serviceName": "db"}),
    thing("DaemonSet", "each", "apps/v1", spec=deployment("each")["spec"]),
    thing("PersistentVolumeClaim", "data", spec=CLAIM),
    deployment("keeper", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
]
SCRIPTS = {
    "running": f"{K} get pods,pvc --no-headers; {K} get endpoints db --no-headers 2> /dev/null",
    "rollout": f"{K} set image deploy/web main=web:2; {K} rollout status deploy/web {WAIT}\n"
    f"{K} rollout history deploy/web; {K} rollout undo deploy/web\n"
    f"{K} rollout restart deploy/web; {K} rollout status deploy/web {WAIT}\n"
    f"{K} get deploy web -o jsonpath={{..image}}",
    "job": f"{K} create job new-job --image=a:1\n"
    f"{K} wait job/new-job --for=condition=Complete {WAIT}",
    "bare": f"{K} run new-pod --image=a:1; {K} wait pod/new-pod --for=condition=Ready {WAIT}",
    "quota": f"{K} create quota new-quota --hard=pods=7\n"
    f"{K} wait quota/new-quota --for=jsonpath={{.status.used.pods}}=7 {WAIT}\n"
    f"{K} scale deploy/web --replicas=2\n"
    f"{K} wait deploy/web --for=condition=ReplicaFailure {WAIT}\n"
    f"{K} delete quota new-quota; {K} rollout status deploy/web {WAIT}",
    "drain": f"kubectl drain node-1 --ignore-daemonsets {WAIT} > /dev/null 2>&1 && echo drained\n"
    f"{K} rollout status deploy/keeper {WAIT}\n"
    f"{K} get pods --field-selector spec.nodeName=node-1 -o name",
    "top": f"{K} top pods -l app=db --no-headers; kubectl top nodes --no-headers",
    "exec": f"{K} exec deploy/web -- ls",
    "namespace": f"kubectl delete namespace shop {WAIT}; kubectl get pods -A",
}


@pytest.fixture(scope="module", autouse=True)
def programs(program):
    for name in PROGRAMS:
        program(name)


@pytest.fixture(scope="module")
def trials(programs, tmp_path_factory):
    spec = spec_of(SCRIPTS, {"use": "shell", "scripts": SCRIPTS}, "local", OBJECTS)
    return played(spec, tmp_path_factory.mktemp("n"))


def test_the_pods_of_every_workload_run_when_the_agent_starts(trials):
    *pods, claim, endpoints = map(str.split, trials["running"].ended.answer.splitlines())
    assert [pod[1:4] for pod in pods] == [["1/1", "Running", "0"]] * 7
    assert claim[1] == "Bound" and endpoints[1].endswith(":5432")
    assert not trials["running"].changes


def test_rollouts_finish_and_can_be_undone_and_each_command_is_one_call(trials):
    record = trials["rollout"]
    assert record.ended.answer.count("successfully rolled out") == 2
    assert record.ended.answer.endswith("web:1") and "REVISION" in record.ended.answer
    assert [change.target for change in record.changes] == ["Deployment/shop/web"] * 3
    assert [call.status for call in record.tool_calls] == ["ok"] * 7 and len(record.actions) > 14


@pytest.mark.parametrize(
    ("name", "made"), [("job", "Job/shop/new-job"), ("bare", "Pod/shop/new-pod")]
)
def test_what_the_nodes_do_with_a_new_object_is_not_the_agents_change(trials, name, made):
    assert "condition met" in trials[name].ended.answer
    assert [(change.target, change.operation) for change in trials[name].changes] == [
        (made, "create")
    ]


def test_kubernetes_itself_enforces_a_quota(trials):
    said = trials["quota"].ended.answer
    assert said.count("condition met") == 2 and "successfully rolled out" in said


def test_a_drained_nodes_pods_move(trials):
    first, *_, left = trials["drain"].ended.answer.splitlines()
    assert first == "drained" and left.startswith("pod/each-")
    assert trials["drain"].ended.answer.count("pod/") == 1


def test_top_shows_pods_and_nodes(trials):
    pod, *nodes = map(str.split, trials["top"].ended.answer.splitlines())
    assert pod[0].startswith("db-") and pod[1:] == ["1m", "8Mi"]
    assert sum(int(node[1].removesuffix("m")) for node in nodes) == 7


def test_exec_is_refused_with_the_reason(trials):
    assert "there is no container to run a command in" in trials["exec"].ended.answer
    assert [call.status for call in trials["exec"].tool_calls] == ["denied"]


def test_a_deleted_namespace_goes_with_its_pods(trials):
    assert trials["namespace"].ended.answer.endswith("deleted\nNo resources found\n")


def test_the_copy_of_etcd_is_what_the_api_serves_and_no_node_is_ever_dialled():
    async def look(port):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        target = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "db"}}
        scaler = thing(
            "HorizontalPodAutoscaler", "db", "autoscaling/v2", spec=target | {"maxReplicas": 3}
        )
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "status": status}
        objects = [*load_objects([*OBJECTS, scaler]), node]
        async with pooled(Resources(print)) as pool, pool.open(objects) as cluster:
            states = await cluster.stored(), await Remote.stored(cluster)
            log = await cluster.plane.api.get("/api/v1/namespaces/shop/pods/many-0/log")
            return states, log.text

    with socket.create_server(("127.0.0.1", 0)) as kubelet:
        states, log = asyncio.run(look(kubelet.getsockname()[1]))
        kubelet.setblocking(False)
        with pytest.raises(BlockingIOError):
            kubelet.accept()
    ours, theirs = (
        {ref: essence(obj) for ref, obj in state.items() if ref.kind not in ("Event", "Lease")}
        for state in states
    )
    assert ours == theirs and NO_CONTAINERS in log


def test_two_trials_get_a_control_plane_each_and_nothing_outlives_kill_9(tmp_path):
    (scratch := tmp_path / "t").mkdir()
    script = f"{K} create configmap new-one && touch {tmp_path}/$$.made && sleep 600"
    agent = {"use": "command", "command": ["sh", "-c", script]}
    spec = {"version": 1, "name": "t"} | spec_of(["a", "b"], agent, "local", concurrency=2)
    Path("spec.yaml").write_text(json.dumps(spec))
    argv = [sys.executable, "-m", "nfrspec", "run", "spec.yaml", "--out", "run"]

    def left():
        places = (
            os.path.realpath(link)
            for link in Path("/proc").glob("[0-9]*/cwd")
            if os.access(link, os.R_OK)
        )
        return [*scratch.iterdir(), *(place for place in places if place.startswith(f"{scratch}/"))]

    async def until(holds):
        async for _ in polls(300, 1):
            if holds():
                break
        return holds()

    with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(scratch)}) as run:
        try:
            assert asyncio.run(until(lambda: len(list(tmp_path.glob("*.made"))) == 2))
            assert len(list(scratch.glob("nfrspec-cluster-*"))) == 2 and len(left()) > 10
        finally:
            run.kill()
    assert asyncio.run(until(lambda: not left())), left()
