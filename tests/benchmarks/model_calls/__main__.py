"""What a model call costs nfrspec, and how well it is timed, beside Inspect AI and bare httpx.

python tests/benchmarks/model_calls [--inspect PROGRAM] [--trials 500] [--rounds 3]

NFRSPEC_BENCHMARK_TOOLS names the folder with mock_llm.py and inspect_task.py.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("NFRSPEC_BENCHMARK_TOOLS", HERE.parents[3] / "shared" / "tools"))
NFRSPEC = [sys.executable, "-m", "nfrspec"]
CALLS_IN_A_TRIAL = 6
TRUE_SECONDS = 0.2
PACED = ["--ttft-ms", "130", "--token-delay-ms", "10"]  # 8 pieces: 130 + 7 * 10 ms


@dataclass(frozen=True)
class Work:
    url: str
    trials: int
    concurrency: int
    folder: Path

    def run(self, *argv):
        """The CPU seconds of a whole process, and what it printed."""
        env = os.environ | {"MOCK_BASE_URL": self.url, "MOCK_API_KEY": "unused"}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(list(map(str, argv)), env=env, cwd=self.folder, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            sys.exit(f"{argv[0]} failed: {done.stderr.decode()[-2000:]}")
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def nfrspec(work):
    settings = ["--set", f"repeats={work.trials}", "--set", f"concurrency={work.concurrency}"]
    cpu, _ = work.run(*NFRSPEC, "run", HERE / "spec.yaml", "--out", "run", *settings)
    events = map(json.loads, (work.folder / "run" / "records.jsonl").read_text().splitlines())
    return cpu, [event["seconds"] for event in events if event["event"] == "ModelCall"]


def bare_httpx(work):
    cpu, out = work.run(
        sys.executable, HERE / "bare_loop.py", work.url, work.trials, work.concurrency
    )
    return cpu, json.loads(out)


def inspect_ai(program):
    def measure(work):
        shutil.copy(TOOLS / "inspect_task.py", work.folder)
        options = f"-T trials={work.trials} --max-connections {work.concurrency} --display none"
        model = ["--model", "openai-api/mock/agent"]
        cpu, _ = work.run(program, "eval", "inspect_task.py", *model, *options.split())
        _, log = work.run(program, "log", "dump", *(work.folder / "logs").glob("*.eval"))
        events = [event for sample in json.loads(log)["samples"] for event in sample["events"]]
        return cpu, [event["working_time"] for event in events if event["event"] == "model"]

    return measure


@contextmanager
def mock(*options):
    argv = [sys.executable, TOOLS / "mock_llm.py", "--port", "0", *options]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def measured(runner, trials, concurrency, *options):
    """CPU for each call, and the median error of their lengths, in milliseconds."""
    with mock(*options) as url, tempfile.TemporaryDirectory() as folder:
        cpu, seconds = runner(Work(url, trials, concurrency, Path(folder)))
    if len(seconds) != trials * CALLS_IN_A_TRIAL:
        sys.exit(f"expected {trials * CALLS_IN_A_TRIAL} calls, and found {len(seconds)}")
    return cpu / len(seconds) * 1000, median(abs(s - TRUE_SECONDS) for s in seconds) * 1000


def help_seconds(argv):
    start = time.perf_counter()
    subprocess.run([*argv, "--help"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", default=shutil.which("inspect"), help="Inspect AI's program")
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3, help="each figure is their median")
    given = parser.parse_args()
    runners, programs = {"nfrspec": nfrspec, "Bare httpx": bare_httpx}, {"nfrspec": NFRSPEC}
    if given.inspect:
        program = os.path.abspath(shutil.which(given.inspect) or given.inspect)
        runners["Inspect AI"], programs["Inspect AI"] = inspect_ai(program), [program]
    cpu, error = ({name: [] for name in runners} for _ in range(2))
    for _ in range(given.rounds):  # In turns, so that all meet the same machine.
        for name, runner in runners.items():
            cpu[name].append(measured(runner, given.trials, 16)[0])
            error[name].append(measured(runner, given.trials, 64, *PACED)[1])
    cpu, error = ({name: median(values) for name, values in d.items()} for d in (cpu, error))
    helps = {name: median(help_seconds(argv) for _ in range(5)) for name, argv in programs.items()}

    print("| | CPU per model call | Median error on a 200 ms call | `--help` |\n|---|---|---|---|")
    for name in runners:
        start = f"{helps[name]:.2f} s" if name in helps else ""
        print(f"| {name} | {cpu[name]:.1f} ms | {error[name]:.1f} ms | {start} |")
    print(f"\nError beyond the bare loop's: {error['nfrspec'] - error['Bare httpx']:.1f} ms")
    if given.inspect:
        print(f"CPU: 1/{cpu['Inspect AI'] / cpu['nfrspec']:.1f} of Inspect AI's")


if __name__ == "__main__":
    main()
