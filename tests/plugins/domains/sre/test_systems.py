"""A user's own system: its file, its starter, and the draft from manifests."""

from pathlib import Path

import pytest

from nfrspec.plugins.domains.sre.domain import Sre
from nfrspec.plugins.domains.sre.incidents.instances import FAMILIES
from nfrspec.plugins.domains.sre.systems.system import read_system

TINY = "name: tiny\nservices:\n  web: {calls: [api]}\n  api:\ntraffic: {web: 5}\n"
MANIFESTS = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: blog}
spec:
  replicas: 3
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          ports: [{containerPort: 3000}]
          resources: {limits: {memory: 1Gi, cpu: 0.5}}
          envFrom: [{configMapRef: {name: settings}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: posts, namespace: blog}
spec:
  template:
    metadata: {labels: {app: posts}}
    spec:
      containers:
        - name: posts
          env:
            - {name: DATABASE_URL, value: "postgres://app:hunter2@database:5432/posts"}
            - {name: CALLBACK_URL, value: "http://web"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: pg, namespace: blog}
spec:
  template: {metadata: {labels: {app: pg}}, spec: {containers: [{name: pg, image: "postgres:16"}]}}
  volumeClaimTemplates: [{spec: {resources: {requests: {storage: 8Gi}}}}]
---
kind: List
items:
  - kind: ConfigMap
    metadata: {name: settings}
    data: {POSTS_URL: "http://posts-svc:80", KEY: hunter2}
  - {kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, selector: {app: web}}}
  - {kind: Service, metadata: {name: posts-svc}, spec: {selector: {app: posts}}}
  - {kind: Service, metadata: {name: database}, spec: {selector: {app: pg}}}
  - {kind: Service, metadata: {name: otel}, spec: {type: NodePort, selector: {app: otel}}}
  - kind: DaemonSet
    metadata: {name: agent}
    spec:
      template:
        metadata: {labels: {app: otel}}
        spec: {containers: [{name: a, image: otel/opentelemetry-collector-contrib, env: null}]}
  - {kind: ServiceMonitor, metadata: {name: unknown-here}}
"""


def families(path):
    return {s.id.partition("-")[2] for s in Sre({"use": "sre", "system": path}).scenarios()}


def test_a_system_gets_the_families_that_fit_it(cli):
    assert cli("init", "system").code == 0
    assert families("system.yaml") == set(FAMILIES)
    Path("tiny.yaml").write_text(TINY)
    fitting = families("tiny.yaml")
    assert {"image", "leak", "one-replica"} <= fitting
    assert not fitting & {"disk", "certificate", "quota", "provider-outage", "reconciler"}


def test_a_draft_from_manifests_has_the_calls_and_none_of_the_values(cli, run):
    Path("app.yaml").write_text(MANIFESTS)
    assert cli("init", "system", "--from", "app.yaml").code == 0
    text, system = Path("system.yaml").read_text(), read_system(Path("system.yaml"))
    calls = {name: list(service.calls) for name, service in system.services.items()}
    assert calls == {"web": ["posts"], "posts": ["pg"], "pg": []}
    assert "closes a circle: posts calls web." in text and "hunter2" not in text
    web = system.services["web"]
    assert (web.replicas, web.port, web.memory, web.cpu) == (3, 3000, "1024Mi", "500m")
    assert (system.namespace, system.services["pg"].size, [*system.traffic]) == (
        "blog",
        "8Gi",
        ["web"],
    )
    entry = {"use": "sre", "system": "system.yaml", "vary": True, "only": ["mitigate-image"]}
    result = run({"scenarios": [entry], "agents": {"a": {"use": "baseline", "style": "careful"}}})
    assert [row["outcome"] for row in result.rows] == ["passed"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[{containerPort: 3000}]", "3000", "app.yaml:12"),
        ("{name: posts, namespace", "{name: web, namespace", "'web' is here twice"),
        ("kind: StatefulSet", "", "needs a `kind`"),
        ("kind: Deployment", "kind: Job", "no Deployment"),
    ],
)
def test_manifests_that_cannot_be_drafted_are_refused(cli, old, new, complaint):
    Path("app.yaml").write_text(MANIFESTS.replace(old, new))
    result = cli("init", "system", "--from", "app.yaml")
    assert result.code == 2 and complaint in result.err and not Path("system.yaml").exists()


@pytest.mark.corpus
def test_the_opentelemetry_demo_is_drafted_without_its_monitoring(cli, corpus):
    assert cli("init", "system", "--from", corpus / "otel-demo").code == 0
    system = read_system(Path("system.yaml"))
    assert [*system.traffic] == ["frontend-proxy"] and "grafana" not in system.services
    assert system.services["accounting"].calls == ["kafka", "postgresql"]
    assert system.services["postgresql"].size


@pytest.mark.parametrize(
    ("old", "new", "line", "complaint"),
    [
        ("[api]", "[apy]", 3, "did you mean 'api'"),
        ("  api:\n", "  api: {calls: [web]}\n", 3, "circle"),
        ("{web: 5}", "{wep: 5}", 5, "did you mean 'web'"),
        ("  api:\n", "  api: {replica: 2}\n", 4, "replicas"),
        ("  api:\n", "  api: {memory: 512}\n", 4, "a quantity from 16Mi to 64Gi"),
        ("  api:\n", "  api:\n  My_Jobs:\n", 5, "lower-case letters"),
        ("traffic", "stores: {api: {}}\ntraffic", 5, "defined twice"),
    ],
)
def test_a_mistake_in_a_system_is_named_with_its_line(cli, old, new, line, complaint):
    Path("tiny.yaml").write_text(TINY.replace(old, new))
    result = cli("run", "sre-local", "--set", "scenarios.0.system=tiny.yaml")
    assert result.code == 2 and f"tiny.yaml:{line}" in result.err and complaint in result.err
