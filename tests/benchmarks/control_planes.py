"""What a trial on `cluster: local` costs to set up, and what four control planes gain over one.

Usage: python tests/benchmarks/control_planes.py [TRIALS [SERVICES]]
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from nfrspec.record.events import Started
from nfrspec.record.runs import open_runs

AGENT = {"use": "command", "command": ["sleep", "20"]}


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(planes, trials, services):
    entry = {"use": "sre", "cluster": "local", "vary": True, "only": ["diagnose-image"]}
    entry |= {"system": {"services": services}} if services else {}
    spec = {"version": 1, "name": "planes", "scenarios": [entry], "agents": {"waits": AGENT}}
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "spec.yaml"), Path(folder, "run")
        path.write_text(json.dumps(spec | {"repeats": trials, "concurrency": planes}))
        start, cpu = time.perf_counter(), cpu_seconds()
        command = [sys.executable, "-m", "nfrspec", "run", path, "--out", out]
        subprocess.run(command, check=True, capture_output=True)
        wall, cpu = time.perf_counter() - start, cpu_seconds() - cpu
        (run,) = open_runs([out])
        records = sorted(run.records(), key=lambda record: record.of(Started)[0].time)
    # Prometheus and the proxies start after `Ready`, in a wait that is the harness's.
    waits = [sum(wait.seconds for wait in record.waits) for record in records]
    set_up = [
        r.ready.time - r.of(Started)[0].time + wait for r, wait in zip(records, waits, strict=True)
    ]
    clock = [r.ended.wall_seconds - wait for r, wait in zip(records, waits, strict=True)]
    warm = set_up[planes:]
    return wall, cpu, set_up[0], statistics.median(warm), max(warm), max(clock)


if __name__ == "__main__":
    trials, services = map(int, [*sys.argv[1:], *["16", "0"][len(sys.argv) - 1 :]])
    one, four = (measure(planes, trials, services) for planes in (1, 4))
    print(
        "| Planes | Run, s | CPU, s | First set-up, s | Warm, median | Warm, most | Agent's clock |"
    )
    print("|---|---|---|---|---|---|---|")
    for label, row in (("1", one), ("4", four)):
        print(f"| {label} | {' | '.join(f'{value:.1f}' for value in row)} |")
    print(f"\nFour planes finish {trials} trials {one[0] / four[0]:.2f} times as fast as one.")
