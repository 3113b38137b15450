"""Time series, under the names of kube-state-metrics, cAdvisor and OpenTelemetry."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.alerts import (
    CALLS,
    DURATION,
    noise,
    reachable,
    renamed,
    throttled,
)
from nfrspec.plugins.domains.sre.model.controllers import amount, wanted
from nfrspec.plugins.domains.sre.model.health import NODE_CORES, Health, Outcome
from nfrspec.plugins.domains.sre.model.incident import DAY, MINUTE
from nfrspec.plugins.domains.sre.model.objects import pod_status
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.model.world import World
from nfrspec.plugins.domains.sre.systems.system import Service
from nfrspec.plugins.kubernetes.node.applications import Usage
from nfrspec.plugins.support.json_tree import dig

_BOUNDS = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, math.inf)  # milliseconds
_PERIODS = 10  # of the CPU scheduler, a second
_RESTARTS = "kube_pod_container_status_restarts_total"
_Readings = Iterator[tuple[str, dict[str, str], float]]  # A counter's is its rise in a second.


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float
    subject: str  # the name of what it is about


class Scraper:
    """Adds the counters up, so its times must rise."""

    def __init__(self, about: Callable[[str], bool] = lambda subject: True) -> None:
        self._about, self._last = about, math.inf
        self._totals: dict[tuple[str, ...], float] = {}

    def scrape(self, world: World, at: float) -> list[Sample]:
        elapsed, self._last, samples = max(at - self._last, 0), at, []
        home = {"namespace": world.present.system.namespace}
        for subject, readings in _subjects(world, at):
            for name, labels, value in readings if self._about(subject) else ():
                if name.endswith(("_total", "_sum", "_count", "_bucket")) and name != _RESTARTS:
                    key = (name, *labels.values())
                    value = self._totals[key] = self._totals.get(key, 0) + value * elapsed
                if world.drifts:
                    name, labels = (
                        renamed(world, name),
                        {renamed(world, k): labels[k] for k in labels},
                    )
                placed = labels if name.startswith(("node_", "kube_node_")) else home | labels
                samples.append(Sample(name, placed, value, subject))
        return samples


def usage(world: World, name: str, at: float) -> Usage:
    health = world.health(at)
    if not (pod := health.moment.pods.get(name)) or not pod.started:
        return Usage(0, 0)
    cores = health.cores(pod) * _unevenness(world, name, at) if name in health.pods else 0.002
    memory = pod.memory(at) * (1 if pod.leak else _unevenness(world, name, at) ** 0.2)
    return Usage(min(cores, pod.limit("cpu")), min(memory, pod.limit("memory")))


def _unevenness(world: World, subject: str, at: float) -> float:
    return (
        0.9 + 0.2 * world.incident.chance(subject, at // MINUTE) if world.incident.lived_in else 1
    )


def _subjects(world: World, at: float) -> Iterator[tuple[str, _Readings]]:
    health = world.health(at)
    moment, noisy = health.moment, {one[:2] for one in noise(world, at)}
    for service in moment.system.deployed.values():
        yield service.name, _of_requests(world, health, service, at)
        yield service.name, _of_service(world, health, service, at, noisy)
    for pod in moment.pods.values():
        yield pod.name, _of_pod(world, pod, at)
        yield pod.name, _of_container(world, health, pod, at, noisy)
    for deployment, pods in moment.deployments:
        counts = {"spec_replicas": wanted(deployment), "status_replicas": len(pods)}
        counts["status_replicas_available"] = sum(pod.ready for pod in pods)
        name = deployment["metadata"]["name"]
        yield (
            name,
            iter([(f"kube_deployment_{k}", {"deployment": name}, counts[k]) for k in counts]),
        )
    for ref in moment.state:
        if ref.kind == "PersistentVolumeClaim":
            sizes = zip(("used", "capacity"), health.disk(ref.name, at), strict=True)
            claim = {"persistentvolumeclaim": ref.name}
            yield ref.name, iter([(f"kubelet_volume_stats_{k}_bytes", claim, n) for k, n in sizes])
        elif ref.kind == "Node":
            yield ref.name, _of_node(world, health, ref.name, at)


def _of_requests(world: World, health: Health, service: Service, at: float) -> _Readings:
    name = service.name
    labels, outcome = {"service_name": name}, health.services.get(name, Outcome(0, 1))
    rate = health.load[name] * _unevenness(world, "users", at) * (name in health.services)
    yield CALLS, labels | {"status_code": "STATUS_CODE_UNSET"}, rate * (1 - outcome.errors)
    yield CALLS, labels | {"status_code": "STATUS_CODE_ERROR"}, rate * outcome.errors
    mean = outcome.ms
    if mean < health.moment.system.alerts.latency_ms / 2:  # Chance alone raises no alert.
        mean *= _unevenness(world, name, at) ** 2
    yield f"{DURATION}_sum", labels, rate * mean
    yield f"{DURATION}_count", labels, rate
    for bound in _BOUNDS:
        within = 1 - math.exp(-math.pi / 4 * (bound / mean) ** 2)
        yield (
            f"{DURATION}_bucket",
            labels | {"le": f"{bound:g}".replace("inf", "+Inf")},
            rate * within,
        )


def _of_service(
    world: World, health: Health, service: Service, at: float, noisy: set[tuple[str, str]]
) -> _Readings:
    name, labels = service.name, {"service_name": service.name}
    if name in health.moment.system.traffic:
        days = 28 if ("CertificateExpiresSoon", name) in noisy else 75
        yield "probe_success", labels, reachable(health, name)
        yield "probe_ssl_earliest_cert_expiry", labels, world.incident.paged + days * DAY
    if name in health.services:
        yield "log_volume_weekly_ratio", labels, 1.12 if ("LogVolumeRising", name) in noisy else 1
    for client in health.moment.system.callers[name]:
        rate = health.sent.get((client, name), 0) * _unevenness(world, "users", at)
        yield "traces_service_graph_request_total", {"client": client, "server": name}, rate
    if service.size and health.moment.system.passwords:
        for client, count in health.held(name).items():
            yield "db_server_connections", labels | {"client": client}, count


def _of_pod(world: World, pod: Pod, at: float) -> _Readings:
    labels = {"pod": pod.name}
    yield "kube_pod_info", labels | {"node": pod.node}, 1
    yield "kube_pod_status_ready", labels | {"condition": "true"}, pod.ready
    status: Json = pod_status(world, pod, at) if pod.fate or not pod.node else {"phase": "Running"}
    yield "kube_pod_status_phase", labels | {"phase": status["phase"]}, 1
    labels = labels | {"container": pod.container["name"]}
    first = (status.get("containerStatuses") or [{}])[0]
    yield _RESTARTS, labels, first.get("restartCount", 0)
    for sort, path in (
        ("waiting", ("state", "waiting")),
        ("last_terminated", ("lastState", "terminated")),
    ):
        if reason := dig(first, *path, "reason"):
            yield f"kube_pod_container_status_{sort}_reason", labels | {"reason": reason}, 1
    for sort in ("requests", "limits"):
        for resource, size in (dig(pod.container, "resources", sort) or {}).items():
            yield (
                f"kube_pod_container_resource_{sort}",
                labels | {"resource": resource},
                amount(size),
            )


def _of_container(
    world: World, health: Health, pod: Pod, at: float, noisy: set[tuple[str, str]]
) -> _Readings:
    if not pod.started:
        return
    labels = {"pod": pod.name, "container": pod.container["name"], "node": pod.node}
    used = usage(world, pod.name, at)
    yield "container_cpu_usage_seconds_total", labels, used.cores
    yield "container_memory_working_set_bytes", labels, round(used.memory_bytes)
    if not (pod.service and pod.name in health.pods):
        return
    name = pod.service.name
    share = throttled(health, pod, ("CPUThrottlingHigh", name) in noisy)
    yield "container_cpu_cfs_periods_total", labels, _PERIODS
    yield "container_cpu_cfs_throttled_periods_total", labels, _PERIODS * share
    rate = health.load[name] / len(health.moment.serving[name]) * _unevenness(world, pod.name, at)
    yield "http_server_errors_total", labels, rate * health.pods[pod.name].errors
    if size := pod.number("POOL_SIZE", 0):
        needed = health.connections(pod)
        yield "db_client_connection_max", labels, size
        yield "db_client_connections_used", labels, min(size, math.ceil(needed))
        yield "db_client_connection_pending_requests", labels, math.ceil(max(needed - size, 0))


def _of_node(world: World, health: Health, name: str, at: float) -> _Readings:
    labels, node = {"node": name}, health.moment.state[health.moment.system.ref("Node", name)]
    lossy = any(d.node == name and d.since <= at < d.until for d in world.incident.defects)
    yield "kube_node_status_condition", labels | {"condition": "Ready", "status": "true"}, 1
    cores = sum(
        health.cores(pod)
        for pod in health.moment.pods.values()
        if pod.node == name and pod.name in health.pods
    )
    yield "node_cpu_seconds_total", labels | {"mode": "user"}, min(cores, NODE_CORES)
    yield "node_cpu_seconds_total", labels | {"mode": "idle"}, max(NODE_CORES - cores, 0)
    yield "kube_node_spec_unschedulable", labels, bool(dig(node, "spec", "unschedulable"))
    yield (
        "node_network_receive_errs_total",
        labels,
        (40 if lossy else 0.02) * _unevenness(world, name, at),
    )
