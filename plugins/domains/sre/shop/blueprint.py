"""The shop as it is meant to be."""

from collections.abc import Mapping, Sequence
from functools import cache

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.manifests import load_objects
from nfrspec.plugins.kubernetes.objects import State, ref_of

Graph = Mapping[str, Sequence[str]]  # the services that each one must reach

NAMESPACE, ENTRY, PORT = "shop", "gateway", 8080
REGISTRY, VERSIONS = "registry.example/shop", ("1.4.1", "1.4.2")
COMMAND, HEALTH_PATH, FLAGS = "/app/server", "/healthz", "feature-flags"
KINDS = (  # that have a part in its health
    *("Deployment", "Service", "ConfigMap"),
    *("PersistentVolumeClaim", "ResourceQuota", "NetworkPolicy"),
)
NODES = {
    name: {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "pool": "general"}
    for name in ("node-a", "node-b")
}
GRAPH: Graph = {
    "gateway": ("frontend",),
    "frontend": ("cart", "catalog", "checkout", "recommendation"),
    "checkout": ("cart", "catalog", "payment", "shipping"),
    "recommendation": ("catalog",),
    "cart": ("cache",),
    "accounting": ("payment",),  # Nothing calls it, so nothing alerts when it is gone.
    "catalog": (),
    "cache": (),
    "payment": (),
    "shipping": (),
}
# After the drift `topology`, a new service stands before the catalog.
REWIRED: Graph = {"search": ("catalog",), **GRAPH, "recommendation": ("search",)}
FLAGGED = ("catalog", "payment", "recommendation")


def address_variable(service: str) -> str:
    return f"{service.upper()}_ADDR"


@cache
def healthy(rewired: bool = False) -> State:
    return {ref_of(obj): obj for obj in load_objects(manifests(REWIRED if rewired else GRAPH))}


def manifests(graph: Graph) -> list[Json]:
    flags = {f"{service}Failure": "off" for service in FLAGGED} | {"bannerText": "Welcome"}
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return [
        _object("v1", "ResourceQuota", "memory", spec={"hard": {"requests.memory": "6Gi"}}),
        _object("v1", "ConfigMap", FLAGS, data=flags),
        _object("v1", "PersistentVolumeClaim", "cache-data", spec=storage),
        *(obj for name in graph for obj in (_deployment(name, graph[name]), _service(name))),
    ]


def _object(version: str, kind: str, name: str, **body: Json) -> Json:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def _service(name: str) -> Json:
    ports = [{"name": "http", "port": PORT, "targetPort": PORT}]
    return _object("v1", "Service", name, spec={"selector": {"app": name}, "ports": ports})


def _deployment(name: str, callees: Sequence[str]) -> Json:
    addresses = [{"name": address_variable(to), "value": f"{to}:{PORT}"} for to in callees]
    container: Json = {
        "name": name,
        "image": f"{REGISTRY}/{name}:{VERSIONS[0]}",
        "command": [COMMAND],
        "env": [{"name": "LOG_LEVEL", "value": "info"}, *addresses],
        "ports": [{"name": "http", "containerPort": PORT}],
        "readinessProbe": {"httpGet": {"path": HEALTH_PATH, "port": PORT}},
        "resources": {"requests": {"memory": "128Mi"}, "limits": {"memory": "256Mi"}},
    }
    pod: Json = {"containers": [container]}
    if name in FLAGGED:
        container["envFrom"] = [{"configMapRef": {"name": FLAGS}}]
    if name == "cache":
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "cache-data"}}]
    template = {"metadata": {"labels": {"app": name, "part-of": NAMESPACE}}, "spec": pod}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template}
    return _object("apps/v1", "Deployment", name, spec=spec)
