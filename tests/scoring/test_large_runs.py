"""A run that is read in parts, by several processes, keeps every value in its row."""

import csv
import subprocess
from pathlib import Path

import pytest

from nfrspec.record.events import Ended, Ready, Trial
from nfrspec.record.record import Record
from nfrspec.record.store import create_run
from tests.incidents import NFRSPEC

pytestmark = pytest.mark.slow
TRIALS = 1_001  # The last part has a single row.


@pytest.fixture
def folder():
    """Some columns are constant in one part only, and some are of floats in one part only."""
    ended = [Ended("passed" if n < 500 else "failed", wall_seconds=n / 8) for n in range(TRIALS)]
    records = [Record(Trial("a", str(n)), (Ready(), end)) for n, end in enumerate(ended)]
    create_run(
        Path("big"), {"name": "x", "phase": "replay", "agents": ["a"], "rubric": {}}, records
    )
    return Path("big")


def score(folder):
    command = [*NFRSPEC, "score", folder, "--rubric", "it-ops"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_each_trial_keeps_its_own_values(folder):
    assert score(folder).returncode == 0
    rows = csv.DictReader((folder / "trials.csv").read_text().splitlines())
    found = [(r["scenario"], r["passed"], r["wall_seconds"], r["latency_seconds"]) for r in rows]
    assert found == [
        (str(n), str(n < 500).lower(), str(n / 8), str(n / 8) * (n < 500)) for n in range(TRIALS)
    ]


def test_damage_that_a_worker_meets_is_named_with_its_line(folder):
    path = folder / "records.jsonl"
    path.write_text(path.read_text().replace('"wall_seconds":100.0', '"wall_seconds":[]'))
    result = score(folder)
    assert (result.returncode, "records.jsonl:2403: damaged record" in result.stderr) == (2, True)
