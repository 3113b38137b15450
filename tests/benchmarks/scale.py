"""Time and peak memory of `run` and `score`, for two baselines on `incident-replay`.

Usage: python tests/benchmarks/scale.py [TRIALS...]     (default: 1000 10000)

CPU time is that of all of a command's processes, and memory that of the largest.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRIALS_A_REPEAT = 2 * 5 * 2  # agents, scenarios and conditions
SCENARIOS = ["checkout-*", "search-*", "images-*", "orders-*", "login-*"]


def timed(*arguments):
    """The wall seconds, CPU seconds and peak megabytes of one command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "nfrspec", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(trials):
    chosen = ["--agent=careful", "--agent=reckless", *(f"--scenario={s}" for s in SCENARIOS)]
    with tempfile.TemporaryDirectory() as out:
        repeats = f"--set=repeats={trials // TRIALS_A_REPEAT}"
        run = timed("run", "incident-replay", "--out", out, repeats, *chosen)
        with Path(out, "trials.csv").open() as rows:
            assert sum(1 for _ in rows) == trials + 1
        return *run, *timed("score", out), Path(out, "scorecard.html").stat().st_size / 1e6


if __name__ == "__main__":
    columns = [f"`{name}`, {unit}" for name in ("run", "score") for unit in ("s", "CPU s", "MB")]
    print(f"| Trials | {' | '.join(columns)} | Page, MB |\n{'|---' * 8}|")
    for size in map(int, sys.argv[1:] or (1_000, 10_000)):
        print(f"| {size:,} | {' | '.join(f'{value:.1f}' for value in measure(size))} |", flush=True)
