"""Time and peak memory of `run` and `score` at 1,000 and 10,000 trials.

Usage: python tests/benchmarks/scale.py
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
    """The wall seconds and peak megabytes of one command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "nfrspec", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def measure(trials):
    chosen = ["--agent=careful", "--agent=reckless", *(f"--scenario={s}" for s in SCENARIOS)]
    with tempfile.TemporaryDirectory() as out:
        repeats = f"--set=repeats={trials // TRIALS_A_REPEAT}"
        run = timed("run", "incident-replay", "--out", out, repeats, *chosen)
        assert len(Path(out, "trials.csv").read_text().splitlines()) == trials + 1
        score = timed("score", out)
        return *run, *score, Path(out, "scorecard.html").stat().st_size / 1e6


if __name__ == "__main__":
    small, large = measure(1_000), measure(10_000)
    ratios = [big / little for little, big in zip(small, large, strict=True)]
    print("| Trials | `run`, s | `run`, MB | `score`, s | `score`, MB | Page, MB |")
    print("|---|---|---|---|---|---|")
    for label, row in (("1,000", small), ("10,000", large), ("Ratio", ratios)):
        print(f"| {label} | {' | '.join(f'{value:.1f}' for value in row)} |")
