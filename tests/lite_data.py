"""Generates small SRE scenarios in ITBench-Lite's format: `python -m tests.lite_data FOLDER`.

They are the built-in shop's incidents, numbered from 901 so that none passes for a real one.
"""

import csv
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import yaml

from nfrspec.plugins.domains.sre.incidents.instances import as_written, label_of
from nfrspec.plugins.domains.sre.model import alerts, logs, metrics, objects, traces
from nfrspec.plugins.domains.sre.systems.system import read_system
from nfrspec.plugins.kubernetes.node.lifecycle import stamp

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
SHOP = read_system(Path(__file__).parents[1] / "specs/systems/shop.yaml")
VERSION = "snapshots/sre/v0.2-generated"
_SHOP = yaml.safe_load((Path(__file__).parents[1] / "specs/scenarios/sre/shop.yaml").read_text())
FAULTS = {
    case["id"].removeprefix("diagnose-"): case
    for case in _SHOP["cases"]
    if case["task"] == "diagnose" and "fault" in case
}


def write_sre(root, faults=tuple(FAULTS)):
    """Write a scenario for each of these faults, and give their folders."""
    folders = [Path(root, VERSION, f"Scenario-{901 + n}") for n in range(len(faults))]
    for folder, fault in zip(folders, faults, strict=True):
        case = FAULTS[fault]
        instance = as_written(case, SHOP)
        _record(instance.world, as_written({}, SHOP).world, folder)
        label = label_of(instance.key.causes, instance.health)
        flat = _flat(label) | {"complexity": case["difficulty"]}
        (folder / "ground_truth.yaml").write_text(yaml.safe_dump(flat))
    return folders


def write_tsv(path, columns, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(map(row.get, columns) for row in rows)


def _time(at):
    return datetime.fromtimestamp(at, UTC).replace(tzinfo=None)


def _record(world, healthy, folder):
    """Two snapshots, five minutes apart, and the telemetry between them."""
    end = world.incident.paged
    start = end - 300
    pulls = [
        {"Timestamp": _time(at), "Body": json.dumps(objects.with_status(seen, obj, at))}
        for at, seen in ((start, healthy), (end, world))
        for obj in seen.present.state.values()
    ]
    write_tsv(folder / "k8s_objects_raw.tsv", LOG_COLUMNS, pulls)
    bodies = (json.dumps({"object": event}) for event in objects.events(world, end))
    events = ({"Timestamp": _time(end), "Body": body} for body in bodies)
    write_tsv(folder / "k8s_events_raw.tsv", LOG_COLUMNS, events)
    write_tsv(folder / "otel_logs_raw.tsv", LOG_COLUMNS, _logs(world, start, end))
    write_tsv(folder / "otel_traces_raw.tsv", SPAN_COLUMNS, _spans(world, start, end))
    write_tsv(folder / "metrics/service_all_raw.tsv", METRIC_COLUMNS, _samples(world, start, end))
    firing = [
        {"labels": {"alertname": alert.name} | alert.labels, "activeAt": stamp(end)}
        | {"annotations": {"description": alert.description}, "state": "firing"}
        for alert in alerts.firing(world, end)
    ]
    (folder / "alerts").mkdir(exist_ok=True)
    name = f"alerts_at_{_time(end):%Y-%m-%dT%H-%M-%S.%f}.json"
    (folder / "alerts" / name).write_text(json.dumps(firing))


def _logs(world, start, end):
    for pod in (pod for pod in world.present.pods.values() if pod.started):
        place = {"k8s.namespace.name": SHOP.namespace, "k8s.pod.name": pod.name}
        for at, level, text in logs.written(world, pod.name, pod.workload, start, end):
            row = {"Timestamp": _time(at), "SeverityText": level.upper(), "Body": text}
            yield row | {"ServiceName": pod.workload, "ResourceAttributes": place}


def _spans(world, start, end):
    for span in traces.spans(world, start, end):
        yield {
            **{"Timestamp": _time(span.at), "TraceId": span.trace_id, "SpanId": span.id},
            **{"ParentSpanId": span.parent, "SpanName": span.operation, "SpanKind": span.kind},
            **{"ServiceName": span.service, "Duration": round(span.ms * 1e6)},
            **{"StatusCode": "Error" if span.error else "Unset", "StatusMessage": span.error},
        }


def _samples(world, start, end):
    scraper = metrics.Scraper(SHOP.services.__contains__)
    for at in world.minutes(start, end):
        for name, labels, value, _ in scraper.scrape(world, at):
            if name == alerts.CALLS:
                row = {"metric_name": name, "timestamp": _time(at), "value": value}
                yield row | labels | {"tags": labels}


def _flat(label):
    roots = [root for root, *_ in label.roots]
    groups = dict.fromkeys([*roots, *(group for link in label.links for group in link)])
    return {
        "groups": [
            {"id": g.id, "kind": g.kind, "namespace": g.namespace, "name": g.name}
            | {"root_cause": g in roots}
            for g in groups
        ],
        "propagations": [{"source": a.id, "target": b.id} for a, b in label.links],
    }


if __name__ == "__main__":
    print(f"{len(write_sre(sys.argv[1]))} scenarios in {Path(sys.argv[1], VERSION)}")
