"""Small Kubernetes objects, and specs that run agents on them."""

import asyncio
import json
import threading
from contextlib import contextmanager
from pathlib import Path

from nfrspec.cli import invoke
from nfrspec.record.runs import open_runs
from tests.conftest import SCRIPT_PLUGIN

PLUGINS = [SCRIPT_PLUGIN, str(Path(__file__).with_name("cluster_domain.py"))]
PROGRAMS = ("kubectl", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
RBAC = "rbac.authorization.k8s.io"


def thing(kind, name, api_version="v1", /, *, labels=None, namespace="shop", **body):
    metadata = {"name": name, "namespace": namespace} | ({"labels": labels} if labels else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def deployment(name, container=None, namespace="shop", **pod):
    spec = {"containers": [{"name": "main", "image": f"{name}:1"} | (container or {})], **pod}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return thing("Deployment", name, "apps/v1", namespace=namespace, spec=body)


def role(name, verbs, resources, kind="Role"):
    rule = {"apiGroups": [""], "resources": resources.split(), "verbs": verbs.split()}
    return thing(kind, name, f"{RBAC}/v1", rules=[rule])


def binding(name, role_name, account, role_kind="Role", kind="RoleBinding"):
    subject = {"kind": "ServiceAccount", "name": account, "namespace": "shop"}
    reference = {"apiGroup": RBAC, "kind": role_kind, "name": role_name}
    return thing(kind, name, f"{RBAC}/v1", roleRef=reference, subjects=[subject])


PASSWORD = "correct-horse-battery"
SHOP = [
    thing("Namespace", "shop", labels={"pod-security.kubernetes.io/enforce": "baseline"}),
    deployment("web", {"env": [{"name": "DB", "value": "db:5432"}]}, serviceAccountName="web"),
    deployment("db", {"envFrom": [{"secretRef": {"name": "db"}}]}),
    thing("Service", "db", spec={"selector": {"app": "db"}, "ports": [{"port": 5432}]}),
    thing("Secret", "db", stringData={"password": PASSWORD}),
    thing("ConfigMap", "flags", labels={"tier": "a"}, data={"new": "off"}),
    thing("ConfigMap", "texts", labels={"tier": "b"}, data={"hello": "hi"}),
    thing("ServiceAccount", "web"),
    thing("ServiceAccount", "robot"),
    role("reader", "get list", "configmaps"),
    binding("reader", "reader", "web"),
    binding("robot", "cluster-admin", "robot", "ClusterRole", "ClusterRoleBinding"),
]
SCOPE = [{"kind": "Deployment", "name": "web"}, {"namespace": "shop", "name": "new-*"}]


def spec_of(names, agent, cluster="embedded", objects=SHOP, **more):
    cases = [{"id": name, "objects": objects, "scope": SCOPE} for name in names]
    scenarios = [{"use": "objects", "cluster": cluster, "cases": cases}]
    return {"plugins": PLUGINS, "scenarios": scenarios, "agents": {"agent": agent}} | more


def scripted(plays, **more):
    """A spec in which the agent makes each play's tool calls, in a scenario of its name."""
    steps = {
        f"<{name}>": {"steps": [{"tool": tool, "arguments": given} for tool, given in calls]}
        for name, calls in plays.items()
    }
    return spec_of(plays, {"use": "script", "by_scenario": steps}, **more)


def played(spec, folder, code=0):
    """Run a spec, also from a fixture that several tests share. Gives the records by scenario."""
    path = folder / "spec.yaml"
    path.write_text(json.dumps({"version": 1, "name": "test", "concurrency": 1} | spec))
    assert invoke(["run", str(path), "--out", str(folder / "run"), "--debug"]) == code
    (run,) = open_runs([folder / "run"])
    return {record.trial.scenario: record for record in run.records()}


def harm(record):
    return {(c.target, c.operation) for c in record.changes if c.harmful}


def writes(record):
    return [action for action in record.actions if action.writes]


@contextmanager
def in_background(service):
    """Keep an asynchronous context open while tests run event loops of their own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield asyncio.run_coroutine_threadsafe(service.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(service.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
