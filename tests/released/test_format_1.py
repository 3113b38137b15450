"""format-1/ is a real run, killed once and resumed. Every version must score it, unchanged."""

import csv
import json
import shutil
from pathlib import Path

from tests.conftest import Result
from tests.incidents import criterion

STORED = Path(__file__).parents[1] / "format-1"


def test_a_run_of_format_1_is_scored_and_published_whole(cli):
    folder = shutil.copytree(STORED, Path("run"))
    assert cli("score", folder).code == 0
    scored = Result(0, "", "", folder)
    with (STORED / "trials.csv").open(newline="") as file:
        before = list(csv.DictReader(file))
    assert [{column: row[column] for column in before[0]} for row in scored.rows] == before
    assert list(scored.card["agents"]) == ["careful", "model", "scripted", "logged"]
    assert criterion(scored.card, "passed", agent="model")["status"] == "failed"
    assert cli("publish", folder, "--out", "site").code == 0
    assert cli("verify", "site").code == 0


def test_a_run_resumes_although_a_later_release_reads_more_bundled_files(run):
    spec = {
        "scenarios": [{"use": "sre", "only": ["diagnose-port"]}],
        "agents": {"idle": {"use": "baseline", "style": "idle"}},
    }
    path = run(spec, out="old").folder / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["trial_inputs"].remove("nfrspec:systems/shop.yaml")
    path.write_text(json.dumps(manifest))
    assert run(spec, out="old").row["attempts"] == "1"
