"""A wrong spec is refused whole, with file, line and cause, before anything runs."""

import codecs
import json
import os
from pathlib import Path

import pytest

from tests.incidents import spec

GOOD = """\
version: 1
name: sample
scenarios:
  - use: replay
    cases:
      - id: 5.10
        goal: Say no.
        tools: {get_alerts: {returns: none}}
        expect: {contains: no}
agents:
  a: {use: baseline, style: idle}
"""


@pytest.fixture
def refusal(cli):
    def refuse(text, *options):
        Path("spec.yaml").write_text(text)
        result = cli("run", "spec.yaml", *options)
        assert result.code == 2
        assert not Path("runs").exists()
        return [line for line in result.err.splitlines() if line.startswith("error: ")]

    return refuse


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("repeets: 2", "spec.yaml:12: unknown key 'repeets'; did you mean 'repeats'?"),
        ("name: again", "spec.yaml:12: repeated key 'name'"),
        ("repeats: many", "spec.yaml:12: 'repeats' must be a whole number, not \"many\""),
        ("repeats: 0", "spec.yaml:12: 'repeats' must be at least 1"),
        ("  b: {use: baselin}", "spec.yaml:12: unknown agent 'baselin'; did you mean 'baseline'?"),
        ("  b: {use: baseline, style: carful}", "did you mean 'careful'?"),
        ("  b: {use: baseline, style: idle, toolset: x}", "spec.yaml:12: unknown toolset 'x'"),
        ("toolsets: {t: {tools: [get_alert]}}", "did you mean 'get_alerts'?"),
        ("rubric: itops", "spec.yaml:12: unknown rubric 'itops'; did you mean 'it-ops'?"),
        ("seed: ${NOT_SET_ANYWHERE}", "spec.yaml:12: the variable NOT_SET_ANYWHERE is not set"),
        ("phase: staging", "evidence for the phase 'replay' at most"),
        ("conditions: {c: {drift: names}}", "spec.yaml:12: unknown drift 'names'"),
        ("conditions: {c: {}}", "needs drift, faults or wrong_action"),
        ("operator: {use: scripted, rules: [{decide: modify}]}", "go together"),
        ("plugins: [nowhere.py]", "spec.yaml:12: unknown file or folder 'nowhere.py'"),
        ("limits: [1", "not valid YAML"),
        ("repeats: 1000000", "past the limit of 200,000"),
    ],
)
def test_one_mistake_gives_one_error(refusal, addition, message):
    (error,) = refusal(f"{GOOD}{addition}\n")
    assert message in error


def test_all_mistakes_are_reported_at_once(refusal):
    text = GOOD.replace("goal:", "gaol:").replace("idle", "lazy") + "repeets: 2\nrubric: nope\n"
    assert [error.split(":")[2] for error in refusal(text)] == ["7", "11", "12", "13"]


@pytest.mark.parametrize("option", ["--agent", "--scenario"])
def test_a_filter_that_fits_nothing_is_refused(refusal, option):
    assert "unknown" in refusal(GOOD, option, "zzz")[0]


def test_yaml_traps_mean_what_the_author_meant(run):
    result = run(GOOD.replace("style: idle", "style: careful") + "limits: {seconds: 1e3}\n")
    assert result.row["scenario"] == "5.10"
    assert result.events("Ended")[0]["expected"] == "says no"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("cp1252"),
    ],
)
def test_specs_and_dotenv_files_load_however_they_were_saved(run, save):
    Path("spec.yaml").write_bytes(save(GOOD.replace("5.10", "${CASE}-é")))
    Path(".env").write_bytes(save('# café\nCASE = "mine"\n'))
    assert run("spec.yaml").row["scenario"] == "mine-é"


def test_set_and_variables_fill_the_spec_in(run):
    os.environ["TIMES"] = "2"
    result = run(GOOD + "repeats: ${TIMES:-5}\n", "--set", "scenarios.0.cases.0.id=1.20")
    assert [row["scenario"] for row in result.rows] == ["1.20", "1.20"]


def test_an_entry_without_its_variables_is_skipped_with_a_note(run):
    result = run(GOOD + "  b: {use: baseline, style: '${STYLE}', needs_env: [STYLE]}\n")
    assert list(result.card["agents"]) == ["a"]
    assert "Skipped agent b: to add it, set STYLE in .env." in result.err


def test_paths_start_from_the_file_that_holds_them(run):
    Path("suite/cases").mkdir(parents=True)
    Path("suite/cases/x.yaml").write_text("id: x\ngoal: Go.\nexpect: {contains: action}\n")
    spec = "{version: 1, name: s, scenarios: [{use: replay, from: cases}], agents: {a: %s}}"
    Path("suite/s.yaml").write_text(spec % "{use: baseline, style: idle}")
    assert run("suite/s.yaml").row["passed"] == "true"
    os.environ["CASES"] = "suite/cases"
    assert run("suite/s.yaml", "--set", "scenarios.0.from=${CASES}").row["passed"] == "true"
    Path("suite/s.yaml").write_text(Path("suite/s.yaml").read_text().replace("cases", "'${CASES}'"))
    assert run("suite/s.yaml").row["passed"] == "true"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nraise ValueError('boom')\n", "mine.py:2: this plugin is broken: ValueError: boom"),
        (
            "from nfrspec.api import *\n@hookimpl\ndef nfrspec_agents():\n"
            "    return [Factory('baseline', '', print)]\n",
            "the agent 'baseline' is already registered",
        ),
        ("from nfrspec.api import *\n@hookimpl\ndef nfrspec_agnts(): ...\n", "nfrspec_agnts"),
    ],
)
def test_a_broken_plugin_is_an_error(refusal, source, message):
    Path("mine.py").write_text(source)
    assert message in "".join(refusal(GOOD + "plugins: [mine.py]\n"))


def test_a_random_seed_is_fresh_kept_for_resuming_and_never_published(run, cli):
    def seed(result):
        return json.loads((result.folder / "manifest.json").read_text())["seed"]

    first, second = (run(spec("fix", seed="random"), out=name) for name in ("one", "two"))
    drawn = seed(first)
    assert seed(second) != drawn == seed(run(spec("fix", seed="random"), out="one"))
    assert cli("publish", first.folder, "--out", "site").code == 0
    published = "".join(path.read_text() for path in Path("site").rglob("*.*"))
    assert str(drawn) not in published and str(first.events("Trial")[0]["seed"]) not in published
