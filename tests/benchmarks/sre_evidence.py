"""Times the SRE tools on a generated scenario: `python -m tests.benchmarks.sre_evidence [GB]`.

The peer is one pass of Python's csv module over the files, the least that a call without a cache
would cost. The data and its cache are deleted afterwards.
"""

import csv
import json
import os
import random
import resource
import sys
import time
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from nfrspec.plugins.domains.sre.evidence.tools import QUESTIONS, ask
from nfrspec.plugins.domains.sre.lite import prepared
from nfrspec.plugins.domains.sre.systems.objects import healthy
from tests import lite_data
from tests.lite_data import SHOP, write_sre

START = datetime(2025, 6, 2, 9)
DICE = random.Random(0)
WORDS = [
    DICE.randbytes(3).hex().translate(str.maketrans("0123456789", "ghijklmnop"))
    for _ in range(5000)
]
ATTRIBUTES = {f"resource.attribute.{n}": " ".join(DICE.sample(WORDS, 2)) for n in range(16)}
CALLS = [
    ("get_alerts", {}),
    ("nl2kubectl", {"nl_query": "kubectl get deployments -A"}),
    ("nl2kubectl", {"nl_query": "changed objects"}),
    ("nl2kubectl", {"nl_query": "events"}),
    ("query_loki_logs", {"query": ""}),
    ("query_loki_logs", {"query": "timeout"}),
    ("query_loki_logs", {"query": '{service="cart"} |~ "code 5.."'}),
    ("query_loki_logs", {"query": '|~ "(refused|timeout).*[0-9]+"'}),
    ("query_jaeger_traces", {}),
    ("query_jaeger_traces", {"trace_id": f"{7:032x}"}),
    ("query_metrics", {}),
    ("query_metrics", {"metric": "duration"}),
    ("get_topology_nodes", {}),
    ("get_node_info_by_name", {"node_name": "dashboard-1"}),
    ("get_neighbors", {"node_id": "cart"}),
    ("check_directly_connected", {"node_id1": "cart", "node_id2": "cache"}),
    ("walk_path", {"start_id": "gateway", "target_node_type": "Service"}),
    ("summarize_sre_candidates", {}),
    ("rank_sre_root_cause_candidates", {}),
]


def moment():
    return START + timedelta(seconds=DICE.uniform(0, 1800))


def spans():
    for trace in count():
        parent, at = "", moment()
        for service in ("gateway", "frontend", *DICE.sample(list(SHOP.services), 6)):
            failed, own = DICE.random() < 0.05, DICE.randbytes(8).hex()
            yield {
                **{
                    "Timestamp": at,
                    "TraceId": f"{trace:032x}",
                    "SpanId": own,
                    "ParentSpanId": parent,
                },
                **{
                    "SpanName": f"op {DICE.randrange(20)}",
                    "SpanKind": "Server",
                    "ServiceName": service,
                },
                **{"ResourceAttributes": ATTRIBUTES, "Duration": DICE.randrange(10**9)},
                "StatusCode": "Error" if failed else "Unset",
                "StatusMessage": 'terminated with:\n\tdetails = "Deadline Exceeded"' * failed,
            }
            parent = own


def logs():
    while True:
        failed, text = DICE.random() < 0.05, " ".join(DICE.choices(WORDS, k=DICE.randrange(3, 40)))
        yield {
            **{"Timestamp": moment(), "ServiceName": DICE.choice(list(SHOP.services))},
            **{"SeverityText": "ERROR" if failed else "INFO", "ResourceAttributes": ATTRIBUTES},
            "Body": text + f' timeout, code 50{DICE.randrange(5)}\n\tat "handler"' * failed,
        }


def objects():
    """Snapshots of 1,500 objects and ten dashboards of a megabyte each."""
    filler = {f"f:{word}": {} for word in WORDS[:300]}
    cluster = [
        obj | {"metadata": obj["metadata"] | {"namespace": f"shop-{n}", "managedFields": [filler]}}
        for n in range(65)
        for obj in healthy(SHOP).values()
        if "namespace" in obj["metadata"]
    ]
    for n in range(10):
        data = {"dashboard.json": "\n".join(DICE.choices(WORDS, k=140_000))}
        cluster.append({"kind": "ConfigMap", "metadata": {"name": f"dashboard-{n}"}, "data": data})
    for pull in count():
        at = START + timedelta(minutes=5 * pull)
        yield from ({"Timestamp": at, "Body": json.dumps(obj, indent=0)} for obj in cluster)


def events():
    for n in count():
        about = {"kind": "Pod", "namespace": "shop", "name": f"cart-{n % 500}"}
        event = {"involvedObject": about, "type": "Warning", "reason": "BackOff", "message": n % 7}
        body = json.dumps({"object": event | {"metadata": ATTRIBUTES}})
        yield {"Timestamp": moment(), "Body": body}


def samples():
    for scrape in count():
        for service in SHOP.services:
            for operation in range(20):
                for le in (2, 4, 8, 10, 50, 100, 200, 400, 800, 1000, 2000, 5000, 10_000, "inf"):
                    yield {
                        "metric_name": "traces_span_metrics_duration_milliseconds_bucket",
                        "timestamp": START + timedelta(seconds=30 * scrape),
                        "value": scrape * min(float(le), 1000),
                        **{"service_name": service, "bucket_le": le},
                        "tags": ATTRIBUTES | {"span_name": operation, "le": le},
                    }


def generate(root, gigabytes):
    (folder,) = write_sre(root, ["image"])
    for name, columns, rows, share in (
        ("otel_traces_raw.tsv", lite_data.SPAN_COLUMNS, spans(), 0.5),
        ("otel_logs_raw.tsv", lite_data.LOG_COLUMNS, logs(), 0.25),
        ("k8s_objects_raw.tsv", lite_data.LOG_COLUMNS, objects(), 0.12),
        ("k8s_events_raw.tsv", lite_data.LOG_COLUMNS, events(), 0.01),
        ("metrics/service_all_raw.tsv", lite_data.METRIC_COLUMNS, samples(), 0.12),
    ):
        lite_data.write_tsv(
            folder / name, columns, until(rows, folder / name, share * gigabytes * 1e9)
        )
    return folder


def until(rows, path, size):
    while path.stat().st_size < size:
        yield from islice(rows, 100)


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def scan(folder):
    csv.field_size_limit(2**30)
    for path in folder.rglob("*.tsv"):
        with path.open(newline="") as file:
            sum(1 for _ in csv.reader(file, delimiter="\t"))


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def main(gigabytes=1.0):
    assert {name for name, _ in CALLS} == set(QUESTIONS)
    with TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = cache = f"{scratch}/cache"
        folder = generate(scratch, float(gigabytes))
        print(f"{'':78}  wall s   CPU s")
        _, wall, peer = timed(lambda: scan(folder))
        print(f"{f'peer: read {megabytes(folder):.0f} MB with csv':78}{wall:8.2f}{peer:8.2f}")
        for step in ("first use: convert", "later use: open the cache"):
            prepared.cache_clear()
            snapshot, wall, cpu = timed(lambda: prepared(folder, ""))
            print(f"{step:78}{wall:8.2f}{cpu:8.2f}")
        times = []
        for name, arguments in CALLS:
            found, wall, cpu = timed(lambda n=name, a=arguments: ask(snapshot, n, a))
            assert found["results"] and "unreadable" not in str(found.get("notes")), (name, found)
            print(f"{f'{name} {json.dumps(arguments)}':78}{wall:8.2f}{cpu:8.2f}")
            times.append((wall, cpu))
        wall, cpu = map(max, zip(*times, strict=True))
        print(
            f"slowest warm call: {wall:.2f} s, {cpu:.2f} s of CPU, {cpu / peer:.1%} of the peer's"
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak /= 1e6 if sys.platform == "darwin" else 1e6 / 1024
        print(f"peak memory: {peak:.0f} MB; cache: {megabytes(Path(cache)):.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
