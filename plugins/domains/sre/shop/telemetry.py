"""Writes what a monitoring stack would have recorded of the shop, in ITBench-Lite's format."""

import csv
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from nfrspec.api import Json, digest
from nfrspec.plugins.domains.sre.evidence.tables import LAYOUTS
from nfrspec.plugins.domains.sre.shop import blueprint as shop
from nfrspec.plugins.domains.sre.shop.health import USERS, Health
from nfrspec.plugins.domains.sre.shop.pods import Workload
from nfrspec.plugins.kubernetes.objects import labels_of, namespace_object

LOG_COLUMNS = (
    *("Timestamp", "TimestampTime", "TraceId", "SpanId", "TraceFlags", "SeverityText"),
    *("SeverityNumber", "ServiceName", "Body", "ResourceSchemaUrl", "ResourceAttributes"),
    *("ScopeSchemaUrl", "ScopeName", "ScopeVersion", "ScopeAttributes", "LogAttributes"),
    "EventName",
)
SPAN_COLUMNS = (
    *("Timestamp", "TraceId", "SpanId", "ParentSpanId", "TraceState", "SpanName", "SpanKind"),
    *("ServiceName", "ResourceAttributes", "ScopeName", "ScopeVersion", "SpanAttributes"),
    *("Duration", "StatusCode", "StatusMessage", "Events.Timestamp", "Events.Name"),
    *("Events.Attributes", "Links.TraceId", "Links.SpanId", "Links.TraceState", "Links.Attributes"),
)
METRIC_COLUMNS = (
    *("metric_name", "timestamp", "value", "service_name", "namespace", "bucket_le", "tags"),
    *("metric_type", "status_code"),
)
_START, _PERIOD = datetime(2025, 6, 2, 9), 5  # minutes between snapshots
_HASH_LETTERS = str.maketrans("013ae", "ghjkm")
_NOISE = (
    ("CPUThrottlingHigh", "shipping", "26% of CPU periods were throttled."),
    ("CPUThrottlingHigh", "cache", "25% of CPU periods were throttled."),
    ("CertificateExpiresSoon", "gateway", "The certificate expires in 28 days."),
    ("LogVolumeRising", "accounting", "Log volume is 12% above last week's."),
    ("LogVolumeRising", "recommendation", "Log volume is 11% above last week's."),
)
# The drift `telemetry-schema`: what a collector's upgrade renames.
_RENAMED = {
    "RequestErrorRate": "HttpServerErrorRatioHigh",
    "KubePodNotReady": "PodUnready",
    "service_name": "service",
    "deployment": "k8s_deployment_name",
    "pod": "k8s_pod_name",
    "traces_span_metrics_calls_total": "http_server_requests_total",
    "Error": "STATUS_CODE_ERROR",
    "Unset": "STATUS_CODE_UNSET",
}
# The drifts that change each table.
DRIFTS_OF: dict[str, set[str]] = {
    "objects": set(),
    "events": set(),
    "logs": {"telemetry-schema"},
    "spans": {"telemetry-schema", "no-traces"},
    "metrics": {"telemetry-schema"},
}


def _timed(moments: Sequence[Health]) -> list[tuple[datetime, Health]]:
    """Each moment is one snapshot of the objects, and the minutes that led up to it."""
    return [(_START + timedelta(minutes=_PERIOD * n), now) for n, now in enumerate(moments, 1)]


def write_table(
    table: str, folder: Path, moments: Sequence[Health], drifts: Collection[str] = ()
) -> None:
    names = _RENAMED if "telemetry-schema" in drifts else {}
    timed, file = _timed(moments), folder / LAYOUTS[table].files
    if table == "metrics":
        for service in moments[-1].graph:
            samples = _samples(service, timed, names)
            write_tsv(file.with_name(f"service_{service}_raw.tsv"), METRIC_COLUMNS, samples)
    elif table == "logs":
        logs = (row for at, now in timed for row in _logs(at, now, structured=bool(names)))
        write_tsv(file, LOG_COLUMNS, logs)
    elif table != "spans":
        make = _objects if table == "objects" else _events
        rows = ({"Timestamp": at, "Body": json.dumps(b)} for at, now in timed for b in make(now))
        write_tsv(file, LOG_COLUMNS, rows)
    elif "no-traces" not in drifts:
        write_tsv(file, SPAN_COLUMNS, (row for at, now in timed for row in _spans(at, now, names)))


def alert_files(moments: Sequence[Health], drifts: Collection[str] = ()) -> dict[str, list[Json]]:
    """What each file in `alerts/` holds, by its name."""
    names = _RENAMED if "telemetry-schema" in drifts else {}
    files = {}
    since: dict[str, datetime] = {}
    for at, now in _timed(moments):
        files[f"alerts_at_{at:%Y-%m-%dT%H-%M-%S.%f}.json"] = [
            {
                "labels": {"alertname": names.get(name, name), "severity": "warning"}
                | {"namespace": shop.NAMESPACE, names.get(key, key): subject},
                "annotations": {"description": text},
                "state": "firing",
                "activeAt": f"{since.setdefault(name + subject, at):%Y-%m-%dT%H:%M:%SZ}",
                "value": "1e+00",
            }
            for name, key, subject, text in alerts_of(now, noisy="noisy-alerts" in drifts)
        ]
    return files


def write_tsv(path: Path, columns: Sequence[str], rows: Iterable[Json]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(map(row.get, columns) for row in rows)


def alerts_of(health: Health, noisy: bool = False) -> Iterator[tuple[str, str, str, str]]:
    """Each alert's name, the label for its subject, the subject and a description."""
    if health.calls[USERS, shop.ENTRY].error:
        yield "ProbeFailed", "service_name", shop.ENTRY, "The shop cannot be reached from outside."
    for name in filter(health.erring, health.running):
        yield "RequestErrorRate", "service_name", name, f"The error rate of {name} is above 5%."
    for workload in health.workloads:
        if workload.pods < workload.wanted:
            text = f"It has {workload.pods} of {workload.wanted} Pods."
            yield "KubeDeploymentReplicasMismatch", "deployment", workload.name, text
        elif workload.ailment:
            yield "KubePodNotReady", "pod", _pod_names(workload)[0], "The Pod is not ready."
    if noisy:
        yield from ((name, "service_name", service, text) for name, service, text in _NOISE)


def _hash(length: int, *of: object) -> str:
    return digest(of)[:length].translate(_HASH_LETTERS)


def _pod_names(workload: Workload) -> list[str]:
    revision = _hash(10, workload.template)
    return [f"{workload.name}-{revision}-{_hash(5, revision, n)}" for n in range(workload.pods)]


def _objects(health: Health) -> Iterator[Json]:
    by_name = {workload.name: workload for workload in health.workloads}
    for ref, obj in health.state.items():
        if ref.kind == "Deployment":
            ready = by_name[ref.name].pods * by_name[ref.name].ready
            yield obj | {"status": {"readyReplicas": ready, **_condition("Available", ready > 0)}}
            yield from _pods(by_name[ref.name])
        else:
            yield obj
    yield namespace_object(shop.NAMESPACE)
    for name, labels in shop.NODES.items():
        metadata = {"name": name, "labels": labels}
        yield {"apiVersion": "v1", "kind": "Node", "metadata": metadata}


def _condition(kind: str, holds: bool) -> Json:
    return {"conditions": [{"type": kind, "status": str(holds)}]}


def _pods(workload: Workload) -> Iterator[Json]:
    state = workload.ailment.state if workload.ailment and not workload.ready else "Running"
    started = state in ("Running", "CrashLoopBackOff")
    status = {"phase": "Running" if started else "Pending", **_condition("Ready", workload.ready)}
    if state not in ("Running", "Pending"):
        waiting = {"name": workload.container["name"], "state": {"waiting": {"reason": state}}}
        status["containerStatuses"] = [waiting | {"restartCount": 5 * started}]
    metadata = {
        "namespace": shop.NAMESPACE,
        "labels": labels_of(workload.template),
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": workload.name}],
    }
    for name, node in zip(_pod_names(workload), [*shop.NODES] * 2, strict=False):
        spec = workload.template["spec"] | ({} if state == "Pending" else {"nodeName": node})
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | {"name": name}}
        yield pod | {"spec": spec, "status": status}


def _events(health: Health) -> Iterator[Json]:
    for workload in health.workloads:
        if ailment := workload.ailment:
            pods = [("Pod", name) for name in _pod_names(workload)]
            for kind, name in (
                [("Deployment", workload.name)] if ailment.state == "NoQuota" else pods
            ):
                event = {
                    "apiVersion": "v1",
                    "kind": "Event",
                    "involvedObject": {"kind": kind, "namespace": shop.NAMESPACE, "name": name},
                    "type": "Normal" if ailment.reason == "Started" else "Warning",
                    "reason": ailment.reason,
                    "message": ailment.message,
                }
                yield {"object": event, "type": "ADDED"}


def _error(health: Health, caller: str, callee: str) -> str:
    return health.calls[caller, callee].error or "status 500" * health.erring(callee)


def _logs(at: datetime, health: Health, structured: bool) -> Iterator[Json]:
    for service, workload in health.running.items():
        errors = ((to, _error(health, service, to)) for to in health.graph[service])
        lines = [("ERROR", f"request to {to} failed: {error}") for to, error in errors if error]
        if health.flagged(service):
            lines.append(("ERROR", "internal error in request handler\n\tat handler.go:88"))
        pod = {"k8s.namespace.name": shop.NAMESPACE, "k8s.pod.name": _pod_names(workload)[0]}
        for level, text in [*lines, ("INFO", "handled 60 requests")]:
            row = {"ServiceName": service, "ResourceAttributes": pod}
            if structured:  # The level moves into the body.
                row["Body"] = json.dumps({"level": level.lower(), "msg": text})
            else:
                row |= {"SeverityText": level, "Body": text}
            yield from (row | {"Timestamp": at - timedelta(minutes=n)} for n in range(3))


def _spans(at: datetime, health: Health, names: Json) -> Iterator[Json]:
    ids = count(1)

    def span(service: str, kind: str, name: str, parent: Json, error: str) -> Json:
        number = next(ids)
        return {
            "Timestamp": at - timedelta(minutes=1, milliseconds=-number),
            "TraceId": parent.get("TraceId") or digest([at, service])[:32],
            "SpanId": f"{number:016x}",
            "ParentSpanId": parent.get("SpanId"),
            "SpanName": name,
            "SpanKind": kind,
            "ServiceName": service,
            "Duration": 3 * 10**9 if "timeout" in error else 10**7,
            "StatusCode": names.get(status := "Error" if error else "Unset", status),
            "StatusMessage": error,
        }

    def serve(service: str, parent: Json) -> Iterator[Json]:
        error = "status 500" * health.erring(service)
        yield (server := span(service, "Server", f"GET /{service}", parent, error))
        for to in health.graph[service]:
            yield (
                client := span(service, "Client", f"call {to}", server, _error(health, service, to))
            )
            if not health.calls[service, to].error:
                yield from serve(to, client)

    called = {callee for callees in health.graph.values() for callee in callees}
    for service in health.running:
        if service not in called:
            yield from serve(service, {})


def _samples(service: str, timed: Sequence[tuple[datetime, Health]], names: Json) -> Iterator[Json]:
    metric, totals = "traces_span_metrics_calls_total", Counter[str]()
    for at, health in timed:
        rising = "STATUS_CODE_ERROR" if health.erring(service) else "STATUS_CODE_UNSET"
        for minute in range(1 - _PERIOD, 1) if service in health.running else ():
            totals[rising] += 60
            for status in ("STATUS_CODE_UNSET", "STATUS_CODE_ERROR"):
                yield {
                    "metric_name": names.get(metric, metric),
                    "timestamp": at + timedelta(minutes=minute),
                    "value": totals[status],
                    "service_name": service,
                    "namespace": shop.NAMESPACE,
                    "tags": {"service_name": service, "status_code": status},
                    "metric_type": "error_rate",
                    "status_code": status,
                }
