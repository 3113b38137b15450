"""Real Dask workers, in processes of their own on loopback."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from distributed import LocalCluster

from tests.conftest import SCRIPT_PLUGIN, Result
from tests.incidents import NFRSPEC, agent, case, spec
from tests.running.test_resume import running_until, verdicts, workload

# Agents that leave their traces in a folder that the workers' environment names.
PLUGIN = """
import asyncio, os, signal
from pathlib import Path
from nfrspec.api import *

def mark(name):
    return Path(os.environ["MARKS"], name)

class Fatal(Agent):
    "Kills its own worker, once, in the midst of a trial."
    async def run(self, session):
        await session.gate.call("poke", {})
        if not mark("killed").exists():
            mark("killed").touch()
            await asyncio.sleep(0.5)
            os.kill(os.getpid(), signal.SIGKILL)
        return os.environ["WORKER_TOKEN"]

class Exclusive(Agent):
    locks = ("the cluster",)
    async def run(self, session):
        mark("busy").mkdir()
        await asyncio.sleep(0.03)
        mark("busy").rmdir()
        await session.gate.call("fix", {})
        return str(os.getpid())

class Endless(Agent):
    async def run(self, session):
        mark("started").touch()
        try:
            await asyncio.sleep(600)
        finally:
            mark("stopped").touch()

@hookimpl
def nfrspec_agents():
    return [Factory(k.__name__, "", lambda _, k=k: k()) for k in (Fatal, Exclusive, Endless)]
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    marks = tmp_path_factory.mktemp("marks")
    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        env={"MARKS": str(marks), "WORKER_TOKEN": "only-the-workers-know"},
    ) as started:
        yield {"use": "dask", "address": started.scheduler_address}, marks


def on_dask(executor, keys):
    Path("agents.py").write_text(PLUGIN)
    return keys | {"executor": executor, "plugins": [SCRIPT_PLUGIN, "agents.py"]}


def test_a_lost_worker_costs_an_attempt_and_no_result(run, cluster):
    executor, marks = cluster
    keys = workload(0.02)
    keys["agents"]["fatal"] = {"use": "Fatal"}
    remote = run(on_dask(executor, keys))
    os.environ |= {"MARKS": str(marks), "WORKER_TOKEN": "the local one"}
    assert verdicts(remote) == verdicts(run(on_dask({"use": "local"}, keys)))
    lost = [event for event in remote.events("Ended") if event["outcome"] == "infra_error"]
    assert lost and all("worker was lost" in event["detail"] for event in lost)
    assert "only-the-workers-know" not in (remote.folder / "records.jsonl").read_text()


def test_trials_under_one_lock_never_overlap_and_stay_on_one_worker(run, cluster):
    result = run(on_dask(cluster[0], spec(cases=8, agents={"a": {"use": "Exclusive"}})))
    assert {row["outcome"] for row in result.rows} == {"passed"}
    assert len({event["answer"] for event in result.events("Ended")}) == 1


def test_a_variable_that_only_this_machine_has_is_named_before_any_trial(run, cluster):
    Path(".env").write_text("ANSWER=yes\n")
    result = run(on_dask(cluster[0], spec(agents={"a": agent(answer="${ANSWER}")})), code=2)
    assert "on a worker" in result.err
    assert "the variable ANSWER is not set" in result.err


def test_an_interrupt_stops_the_workers_trials(run, cluster):
    executor, marks = cluster
    run(on_dask(executor, spec(agents={"a": {"use": "Endless"}})), "--dry-run")
    with running_until(0) as process:
        while not (marks / "started").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert (marks / "stopped").exists()


def test_without_an_address_it_starts_a_local_cluster(run):
    run(spec("fix", cases=[case()], executor={"use": "dask", "workers": 1}), "--dry-run")
    subprocess.run([*NFRSPEC, "run", "spec.yaml", "--out", "out"], check=True)
    assert Result(0, "", "", Path("out")).row["outcome"] == "passed"
