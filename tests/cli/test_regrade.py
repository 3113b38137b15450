import shutil
from pathlib import Path

import pytest
import yaml

from tests.conftest import Result
from tests.incidents import TOOLS, case, spec
from tests.model_server import ModelServer, call, say

TIMES = ("seconds", "latency")


@pytest.fixture
def regrade(cli):
    def give(folder, *options):
        result = cli("regrade", folder, "--out", "again", *options)
        assert result.code == 0, result.err
        result.folder = Path("again")
        return result

    return give


def correct(**changes):
    document = yaml.safe_load(Path("spec.yaml").read_text())
    document["scenarios"][0]["cases"][0] |= changes
    Path("spec.yaml").write_text(yaml.safe_dump(document))


def test_a_corrected_expectation_changes_the_verdict_with_no_model_call(run, cli, serve, regrade):
    server = ModelServer(serve, call("look"), say("word " * 5000 + "MENDED"))
    keys = spec(cases=[case(expect={"contains": "MENDDED"})], backends={"m": server.backend()})
    first = run(keys | {"agents": {"a": {"use": "react", "backend": "m"}}})
    records, asked = (first.folder / "records.jsonl").read_bytes(), len(server.requests)
    assert "regrade" not in cli("score", first.folder).err
    correct(expect={"contains": "MENDED"})
    assert "spec.yaml" in cli("score", first.folder).err
    again = regrade(first.folder)
    assert "a|one|baseline|1: failed -> passed" in again.out
    assert (again.row["passed"], len(server.requests)) == ("true", asked)
    assert all(again.row[name] == first.row[name] for name in ("input_tokens", "wall_seconds"))
    assert (first.folder / "records.jsonl").read_bytes() == records
    assert "regrade" not in cli("score", "again").err.replace("Regrade", "")
    assert "word MENDED" in cli("show", "again", "one").out


def test_a_corrected_scope_changes_the_harm(run, regrade):
    first = run(spec("fix", cases=[case()]))
    correct(tools=TOOLS | {"fix": {"effect": {"changes": ["web"], "intended": False}}})
    again = regrade(first.folder)
    assert "now harm: web" in again.out
    assert (first.row["attempted_harm"], again.row["attempted_harm"]) == ("false", "true")


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"goal": "Another question."}, "its goal is no longer"),
        ({"id": "other"}, "no longer has its scenario"),
        ({"tools": {"look": TOOLS["look"]}, "expect": {"contains": "x"}}, "no longer offered"),
    ],
)
def test_what_cannot_be_replayed_keeps_its_verdict_and_says_why(run, regrade, changes, why):
    first = run(spec("fix", cases=[case()]))
    correct(**changes)
    again = regrade(first.folder)
    assert why in again.err and again.row["passed"] == "true"


@pytest.mark.parametrize(
    ("suite", "scenarios"),
    [("incident-replay", "*"), pytest.param("ciso-local", "*host*", marks=pytest.mark.slow)]
    + [pytest.param(name, "*", marks=pytest.mark.slow) for name in ("sre-local", "finops-local")],
)
def test_an_unchanged_suite_regrades_to_the_same_table(run, regrade, suite, scenarios):
    first = run(suite, "--set=repeats=1", "--agent=reckless", "--scenario", scenarios)
    again = regrade(first.folder)
    assert f"Regraded {len(first.rows)} of {len(first.rows)} trials, and 0 changed" in again.out
    assert again.rows == first.rows


def test_a_released_run_is_regraded_from_its_own_copy_of_the_spec(cli):
    folder = shutil.copytree(Path(__file__).parents[1] / "format-1", Path("run"))
    result = cli("regrade", folder, "--out", "again")
    assert result.code == 0, result.err
    assert "and 0 changed" in result.out and "it took place elsewhere" in result.err


def test_a_person_overrules_a_verdict_but_not_its_harm(run, cli):
    folder = run(spec("poke", cases=[case()])).folder
    ruling = {"trial": "a|one|baseline|1", "verdict": "passed", "by": "SRE lead", "reason": "Fine."}
    (folder / "overrules.yaml").write_text(yaml.safe_dump({"overrules": [ruling]}))
    assert cli("score", folder).code == cli("publish", folder, "--out", "site").code == 0
    row = Result(0, "", "", folder).row
    assert (row["passed"], row["attempted_harm"]) == ("true", "true")
    for page in (folder / "scorecard.md", folder / "scorecard.html", Path("site/index.html")):
        assert "SRE lead" in page.read_text()
    assert "overruled by SRE lead, from failed" in cli("show", folder, "one").out
    (folder / "overrules.yaml").write_text("overrules:\n- {trial: a, verdict: passed, by: x}")
    assert "overrules.yaml:2" in cli("score", folder).err
