"""What a model call costs nfrspec, and how well it is timed, beside bare httpx and Inspect AI.

python tests/benchmarks/model_calls [--inspect PROGRAM] [--trials 500] [--rounds 2]
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
CALLS_IN_A_TRIAL = 6
FOR_CPU = {"concurrency": 16, "seconds": 0}
FOR_TIMING = {"concurrency": 64, "seconds": 0.2, "trials": 192}
SELF_SIGNED = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=mock"
    " -addext subjectAltName=IP:127.0.0.1 -keyout /dev/stdout"
)


@dataclass(frozen=True)
class Work:
    url: str
    trials: int
    concurrency: int
    folder: Path

    def run(self, *argv):
        """The CPU seconds of a whole process, and what it printed."""
        env = {name: text for name, text in os.environ.items() if "proxy" not in name.lower()}
        env |= {"MOCK_BASE_URL": self.url, "MOCK_API_KEY": "unused"}
        env |= {"SSL_CERT_FILE": str(self.folder / "mock.pem")}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(list(map(str, argv)), env=env, cwd=self.folder, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            sys.exit(f"{argv[0]} failed: {done.stderr.decode()[-2000:]}")
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def nfrspec(work, transcripts=True):
    keys = {"repeats": work.trials, "concurrency": work.concurrency, "transcripts": transcripts}
    settings = [f"--set={key}={json.dumps(value)}" for key, value in keys.items()]
    command = [sys.executable, "-m", "nfrspec", "run", HERE / "spec.yaml", "--out", "run"]
    cpu, _ = work.run(*command, *settings)
    events = map(json.loads, (work.folder / "run" / "records.jsonl").read_text().splitlines())
    return cpu, [event["seconds"] for event in events if event["event"] == "ModelCall"]


def bare_httpx(work):
    script = HERE / "bare_loop.py"
    cpu, out = work.run(sys.executable, script, work.url, work.trials, work.concurrency)
    return cpu, json.loads(out)


def inspect_ai(program):
    def measure(work):
        shutil.copy(HERE / "inspect_task.py", work.folder)
        options = f"-T trials={work.trials} --max-connections {work.concurrency} --display none"
        model = ["--model", "openai-api/mock/agent"]
        cpu, _ = work.run(program, "eval", "inspect_task.py", *model, *options.split())
        _, log = work.run(program, "log", "dump", *(work.folder / "logs").glob("*.eval"))
        events = [event for sample in json.loads(log)["samples"] for event in sample["events"]]
        return cpu, [event["working_time"] for event in events if event["event"] == "model"]

    return measure


def measured(runner, secure, trials, concurrency, seconds):
    """CPU for each call, and how much longer the median call seemed than it was. Both in ms."""
    with tempfile.TemporaryDirectory() as folder:
        identity = Path(folder, "mock.pem")
        made = subprocess.run(SELF_SIGNED.split(), capture_output=True, check=True)
        identity.write_bytes(made.stdout)
        argv = [sys.executable, HERE / "mock_server.py", str(seconds), *[identity] * secure]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            url = server.stdout.readline().decode().strip()
            cpu, recorded = runner(Work(url, trials, concurrency, Path(folder)))
            server.stdin.close()
            true = json.load(server.stdout)
    if not len(recorded) == len(true) == trials * CALLS_IN_A_TRIAL:
        sys.exit(f"{trials} trials made {len(true)} calls, and {len(recorded)} were recorded")
    return cpu / len(recorded) * 1000, (median(recorded) - median(true)) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", default=shutil.which("inspect"), help="Inspect AI's program")
    parser.add_argument("--trials", type=int, default=500, help="for the CPU figure")
    parser.add_argument("--rounds", type=int, default=2, help="Inspect AI, being slow, gets one")
    given = parser.parse_args()
    rows = {
        ("nfrspec", "HTTPS"): (nfrspec, given.rounds),
        ("Bare httpx", "HTTPS"): (bare_httpx, given.rounds),
        ("nfrspec", "HTTP"): (nfrspec, given.rounds),
        ("nfrspec, no transcripts", "HTTPS"): (
            partial(nfrspec, transcripts=False),
            given.rounds,
        ),
    }
    if given.inspect:
        program = os.path.abspath(shutil.which(given.inspect) or given.inspect)
        rows["Inspect AI", "HTTPS"] = inspect_ai(program), 1
    cpu, error = ({row: [] for row in rows} for _ in range(2))
    for number in range(given.rounds):  # In turns, so that all meet the same machine.
        for row, (runner, rounds) in rows.items():
            if number < rounds:
                cpu[row].append(measured(runner, row[1] == "HTTPS", given.trials, **FOR_CPU)[0])
                error[row].append(measured(runner, row[1] == "HTTPS", **FOR_TIMING)[1])

    print("| | Over | CPU per model call | Times the bare loop | Error on a 200 ms call |")
    print("|---|---|---|---|---|")
    for row in rows:
        spent, bare = median(cpu[row]), median(cpu["Bare httpx", "HTTPS"])
        figures = f"{spent:.2f} ms | {spent / bare:.2f} | {median(error[row]):.1f} ms"
        print(f"| {' | '.join(row)} | {figures} |")


if __name__ == "__main__":
    main()
