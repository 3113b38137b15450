"""How `nfrspec analyze` grows: python -m tests.benchmarks.analyze_scaling

Prints CPU time and peak memory for 1, 1,000 and 10,000 traces of four spans, in one file and in a
file each. The run with one trace is the start-up, which is taken off for the ratio.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.traces import episode

PROMPT = [{"role": "user", "content": "The checkout service is failing. " * 60}]


def write(folder, traces, apart):
    folder.mkdir()
    for number in range(traces):
        with (folder / f"{number if apart else 0}.jsonl").open("a") as file:
            for row in episode(f"{number:032x}"):
                print(json.dumps({"input": PROMPT} | row), file=file)
    return sum(path.stat().st_size for path in folder.iterdir())


def cost(folder, traces, *options):
    command = [sys.executable, "-m", "nfrspec", "analyze", folder, "--format", "csv", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        lines = sum(1 for _ in process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert (status, lines) == (0, traces + 1)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    for title, apart, scored in (("one file", 0, 0), ("a file each", 1, 0), ("with --out", 0, 1)):
        seconds = {}
        for traces in (1, 1_000, 10_000):
            with tempfile.TemporaryDirectory() as scratch:
                size = write(folder := Path(scratch, "traces"), traces, apart)
                options = ("--out", Path(scratch, "run")) if scored else ()
                seconds[traces], memory = cost(folder, traces, *options)
            figures = f"{size / 1e6:.0f} MB, {seconds[traces]:.1f} s of CPU, peak {memory:.0f} MB"
            print(f"{title}: {traces:,} traces, {figures}")
        ratio = (seconds[10_000] - seconds[1]) / (seconds[1_000] - seconds[1])
        print(f"{title}: ten times the traces take {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
