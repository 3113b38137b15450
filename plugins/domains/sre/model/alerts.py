"""The alerts that fire, each beside the rule that makes Prometheus fire it too."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.controllers import wanted
from nfrspec.plugins.domains.sre.model.health import Health
from nfrspec.plugins.domains.sre.model.incident import DAY, Noise
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.model.world import World

CALLS, DURATION = "traces_span_metrics_calls_total", "traces_span_metrics_duration_milliseconds"
_THROTTLED, _FULL = 0.25, 0.85
# The drift `telemetry-schema`: what a collector's upgrade renames.
_RENAMED = {
    "RequestErrorRate": "HttpServerErrorRatioHigh",
    "KubePodNotReady": "PodUnready",
    "service_name": "service",
    "deployment": "k8s_deployment_name",
    "pod": "k8s_pod_name",
    CALLS: "http_server_requests_total",
}
# For each alert: the label that names its subject, and its description.
_ALERTS = {
    "ProbeFailed": ("service_name", "{} cannot be reached from outside."),
    "RequestErrorRate": ("service_name", "The error rate of {} is above {errors:.3g}%."),
    "RequestLatency": ("service_name", "The mean latency of {} is above {ms:g} ms."),
    "KubeDeploymentReplicasMismatch": ("deployment", "{} has fewer Pods than it should."),
    "KubePodNotReady": ("pod", "The Pod is not ready."),
    "KubePersistentVolumeFillingUp": ("persistentvolumeclaim", "The volume is over 85% full."),
    "CPUThrottlingHigh": ("service_name", "Over 25% of CPU periods were throttled."),
    "CertificateExpiresSoon": ("service_name", "The certificate expires within 30 days."),
    "LogVolumeRising": ("service_name", "Log volume is over 10% above last week's."),
}


class Alert(NamedTuple):
    name: str
    labels: dict[str, str]
    description: str
    since: float  # if it is known apart from the telemetry, else -inf


def renamed(world: World, word: str) -> str:
    return _RENAMED.get(word, word) if "telemetry-schema" in world.drifts else word


def noise(world: World, at: float) -> list[Noise]:
    found = [one for one in world.incident.noise if one.since <= at]
    if "noisy-alerts" in world.drifts:
        system = world.incident.system
        names = sorted(system.deployed, reverse=True)
        alerts = ["CPUThrottlingHigh", "LogVolumeRising"] * 2
        found += [Noise(*pair) for pair in zip(alerts, names[::2] * 4, strict=False)]
        found.append(Noise("CertificateExpiresSoon", next(iter(system.traffic))))
    return found


def throttled(health: Health, pod: Pod, bursty: bool) -> float:
    """The share of a ready Pod's CPU periods that are throttled."""
    use = health.cores(pod) / pod.limit("cpu") if pod.service and pod.service.cpu else 0
    return min(0.9, 0.45 * use) if use > 1 else 0.31 if bursty else 0.2 * use**3


def firing(world: World, at: float) -> list[Alert]:
    found: dict[tuple[str, str], Alert] = {}
    for name, subject, since in _subjects(world, at):
        label = renamed(world, _ALERTS[name][0])
        labels = {
            "severity": "warning",
            "namespace": world.present.system.namespace,
            label: subject,
        }
        alert = Alert(renamed(world, name), labels, _described(world, name, subject), since)
        found.setdefault((name, subject), alert)
    return list(found.values())


def _described(world: World, name: str, subject: str) -> str:
    limits = world.incident.system.alerts
    return _ALERTS[name][1].format(subject, errors=100 * limits.error_rate, ms=limits.latency_ms)


def _subjects(world: World, at: float) -> Iterator[tuple[str, str, float]]:
    health = world.health(at)
    moment, limits = health.moment, health.moment.system.alerts
    for entry in moment.system.traffic:
        if not reachable(health, entry):
            yield "ProbeFailed", entry, -inf
    for name in limits.services or moment.serving:
        if name in moment.serving and health.load[name]:
            if health.services[name].errors > limits.error_rate:
                yield "RequestErrorRate", name, -inf
            if world.incident.lived_in and health.services[name].ms > limits.latency_ms:
                yield "RequestLatency", name, -inf
    for deployment, pods in moment.deployments:
        if len(pods) < wanted(deployment):
            yield "KubeDeploymentReplicasMismatch", deployment["metadata"]["name"], -inf
    yield from (("KubePodNotReady", p.name, p.born) for p in moment.pods.values() if not p.ready)
    for claim in (ref.name for ref in moment.state if ref.kind == "PersistentVolumeClaim"):
        used, size = health.disk(claim, at)
        if used > _FULL * size:
            yield "KubePersistentVolumeFillingUp", claim, -inf
    for one in noise(world, at):
        if one.service in moment.serving or one.alert == "CertificateExpiresSoon":
            yield one
    for name, pods in moment.serving.items():
        if any(throttled(health, pod, False) > _THROTTLED for pod in pods):
            yield "CPUThrottlingHigh", name, -inf


def reachable(health: Health, entry: str) -> bool:
    return not all(outcome.culprit for _, outcome in health.calls["", entry].legs)


def rules(world: World) -> list[Json]:
    """They read a counter's last two samples, so they agree with `firing` one scrape later."""
    limits, service = world.incident.system.alerts, renamed(world, "service_name")
    watched, by = f'{service}=~"{"|".join(limits.services) or ".+"}"', f"by (namespace, {service})"
    calls, periods = renamed(world, CALLS), "container_cpu_cfs_{}periods_total"

    def rate(series: str, also: str = "") -> str:
        return f"sum {by} (irate({series}{{{watched}{also}}}[5m]))"

    failed = rate(calls, ', status_code="STATUS_CODE_ERROR"')
    share = f"irate({periods.format('throttled_')}[5m]) / irate({periods.format('')}[5m])"
    tests = {
        "ProbeFailed": "probe_success == 0",
        "RequestErrorRate": f"{failed} / {rate(calls)} > {limits.error_rate}",
        "RequestLatency": f"{rate(f'{DURATION}_sum')} / {rate(f'{DURATION}_count')}"
        f" > {limits.latency_ms}",
        "KubeDeploymentReplicasMismatch": "kube_deployment_status_replicas"
        " < kube_deployment_spec_replicas",
        "KubePodNotReady": 'kube_pod_status_ready{condition="true"} == 0',
        "KubePersistentVolumeFillingUp": "kubelet_volume_stats_used_bytes"
        f" / kubelet_volume_stats_capacity_bytes > {_FULL}",
        "CPUThrottlingHigh": f'label_replace({share}, "{service}", "$1", "container", "(.+)")'
        f" > {_THROTTLED}",
        "CertificateExpiresSoon": f"probe_ssl_earliest_cert_expiry - time() < {30 * DAY}",
        "LogVolumeRising": "log_volume_weekly_ratio > 1.1",
    }
    if not world.incident.lived_in:
        del tests["RequestLatency"]
    labels = {name: renamed(world, _ALERTS[name][0]) for name in tests}
    return [
        {
            "alert": renamed(world, name),
            "expr": f"max by (namespace, {labels[name]}) ({test})",
            "labels": {"severity": "warning"},
            "annotations": {
                "description": _described(world, name, f"{{{{ $labels.{labels[name]} }}}}")
            },
        }
        for name, test in tests.items()
    ]
