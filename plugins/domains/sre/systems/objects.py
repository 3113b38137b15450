"""The Kubernetes objects of a healthy system."""

import base64
from collections.abc import Iterator
from functools import lru_cache

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.systems.system import Service, System
from nfrspec.plugins.kubernetes.model.builders import manifest, workload
from nfrspec.plugins.kubernetes.model.objects import State, namespace_object, ref_of
from nfrspec.plugins.kubernetes.model.quantities import quantity

COMMAND, HEALTH_PATH, TLS_PATH, DATA_PATH = "/app/server", "/healthz", "/etc/tls", "/data"
HOSTNAME = "kubernetes.io/hostname"
NODE_SIZE = {"cpu": "64", "memory": "256Gi", "pods": "250"}
_STORAGE_CLASS = "expandable"
_SYNCED = "Addresses are synced from the ConfigMap {}. Edits made here are reverted."


def variable(service: str, suffix: str = "ADDR") -> str:
    return f"{service.upper().replace('-', '_')}_{suffix}"


def mebibytes(amount: str, times: float = 1) -> str:
    return f"{max(round(float(quantity(amount) or 0) * times / 2**20), 1)}Mi"


def image(system: System, service: str, version: str) -> str:
    return f"{system.registry}/{service}:{version}"


def addresses(system: System, service: Service) -> dict[str, str]:
    return {variable(to): f"{to}:{system.services[to].port}" for to in service.calls}


def secret(system: System, name: str, values: dict[str, str], **notes: str) -> Json:
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    made = manifest("v1", "Secret", system.namespace, name, type="Opaque", data=data)
    return annotated(made, notes)


def annotated(obj: Json, notes: Json) -> Json:
    notes = obj["metadata"].get("annotations", {}) | notes
    return obj | {"metadata": obj["metadata"] | {"annotations": notes}} if notes else obj


def node(name: str) -> Json:
    made = manifest("v1", "Node", "", name, spec={})
    made["metadata"]["labels"] = {HOSTNAME: name, "kubernetes.io/os": "linux", "pool": "general"}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
    return made | {
        "status": {"capacity": NODE_SIZE, "allocatable": NODE_SIZE, "conditions": [ready]}
    }


def node_name(number: int) -> str:
    return f"node-{chr(ord('a') + number)}"


@lru_cache(maxsize=4)
def healthy(system: System) -> State:
    """All but the Secrets, whose contents are an incident's to draw."""
    return {ref_of(obj): obj for obj in _objects(system)}


def _objects(system: System) -> Iterator[Json]:
    home = system.namespace
    yield namespace_object(home)
    yield from (node(node_name(number)) for number in range(system.nodes))
    if system.memory_quota:
        hard = {"requests.memory": system.memory_quota}
        yield manifest("v1", "ResourceQuota", home, system.quota_name, spec={"hard": hard})
    for name, configuration in system.configuration.items():
        yield manifest("v1", "ConfigMap", home, name, data=dict(configuration.data))
    for service in system.services.values():
        yield from objects_of(system, service)


def objects_of(system: System, service: Service) -> Iterator[Json]:
    home, name = system.namespace, service.name
    ports = [{"name": "http", "port": service.port, "targetPort": service.port}]
    if service.host:
        outside = {"type": "ExternalName", "externalName": service.host, "ports": ports}
        yield manifest("v1", "Service", home, name, spec=outside)
        return
    yield manifest("v1", "Service", home, name, spec={"selector": {"app": name}, "ports": ports})
    deployment = workload(
        "Deployment",
        home,
        name,
        pod_spec_of(system, service),
        replicas=service.replicas,
        pod_labels={"part-of": system.name},
    )
    if service.synced:
        yield manifest("v1", "ConfigMap", home, f"{name}-values", data=addresses(system, service))
        deployment = annotated(deployment, {"sync.example/note": _SYNCED.format(f"{name}-values")})
    yield deployment
    if service.size:
        yield from _storage(system, service)


def pod_spec_of(system: System, service: Service) -> Json:
    plain = {"LOG_LEVEL": "info"} | addresses(system, service) | dict(service.settings)
    env: list[Json] = [{"name": name, "value": value} for name, value in plain.items()]
    for store in (to for to in service.calls if system.passwords and system.services[to].size):
        source = {"secretKeyRef": {"name": f"{store}-credentials", "key": "password"}}
        env.append({"name": variable(store, "PASSWORD"), "valueFrom": source})
    requests, limits = {"memory": mebibytes(service.memory, 0.5)}, {"memory": service.memory}
    if service.cpu:
        requests["cpu"], limits["cpu"] = "10m", service.cpu
    container: Json = {
        "name": service.name,
        "image": image(system, service.name, service.version),
        "command": [COMMAND],
        "env": env,
        "ports": [{"name": "http", "containerPort": service.port}],
        "readinessProbe": {"httpGet": {"path": HEALTH_PATH, "port": service.port}},
        "resources": {"requests": requests, "limits": limits},
    }
    read = [name for name, c in system.configuration.items() if service.name in c.read_by]
    if read:
        container["envFrom"] = [{"configMapRef": {"name": name}} for name in read]
    volumes: dict[tuple[str, str], Json] = {}
    if service.size:
        claim = {"claimName": f"{service.name}-data"}
        volumes["data", DATA_PATH] = {"persistentVolumeClaim": claim}
    if service.tls:
        volumes["tls", TLS_PATH] = {"secret": {"secretName": f"{service.name}-tls"}}
    if not volumes:
        return {"containers": [container]}
    container["volumeMounts"] = [{"name": name, "mountPath": path} for name, path in volumes]
    listed = [{"name": name} | source for (name, _), source in volumes.items()]
    return {"containers": [container], "volumes": listed}


def _storage(system: System, store: Service) -> Iterator[Json]:
    """A claim that is bound already, to a volume that can grow."""
    claim, volume = f"{store.name}-data", f"{system.namespace}-{store.name}"
    shared = {"accessModes": ["ReadWriteOnce"], "storageClassName": _STORAGE_CLASS}
    growing = {"provisioner": "disk.example", "allowVolumeExpansion": True}
    yield manifest("storage.k8s.io/v1", "StorageClass", "", _STORAGE_CLASS, **growing)
    disk = {
        "capacity": {"storage": store.size},
        "csi": {"driver": "disk.example", "volumeHandle": volume},
        "claimRef": {"namespace": system.namespace, "name": claim},
    }
    yield manifest("v1", "PersistentVolume", "", volume, spec=shared | disk)
    asked = {"resources": {"requests": {"storage": store.size}}, "volumeName": volume}
    yield manifest("v1", "PersistentVolumeClaim", system.namespace, claim, spec=shared | asked)
