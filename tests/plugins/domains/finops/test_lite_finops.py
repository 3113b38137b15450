import json
import shutil

import pytest

from nfrspec.plugins.domains.finops import lite
from tests.lite_bills import finops_folder, write_finops, write_labels

SCENARIOS = [{"use": "itbench-lite", "path": "lite"}]
FIRST = [SCENARIOS[0] | {"only": ["finops/Scenario-1"]}]
BASELINES = {style: {"use": "baseline", "style": style} for style in ("careful", "idle")}


@pytest.fixture
def folder():
    return write_finops("lite")[0]


def test_answers_are_graded_and_saved_in_itbenchs_layout(run, folder):
    result = run({"scenarios": SCENARIOS, "agents": BASELINES})
    assert sorted((row["agent"], row["passed"]) for row in result.rows) == (
        [("careful", "true")] * 3 + [("idle", "false")] * 3
    )
    careful, idle = (
        json.loads(
            (result.folder / f"answers/{a}/finops/1/1/outputs/agent_output.json").read_text()
        )
        for a in BASELINES
    )
    assert careful == {"resource": lite.read(folder, []).data["causes"]}
    assert idle == {"resource": []}
    assert not any("Scenario" in event["goal"] for event in result.events("Ready"))


def test_no_path_leads_to_the_labels(ask, folder):
    paths = ["ground_truth.yaml", "../Scenario-1/ground_truth.yaml", f"{folder.resolve()}/*", "."]
    calls = [(tool, {"path": path}) for tool in lite.NAMES for path in paths]
    replies = ask(FIRST, *calls)
    assert len(replies) == 12 and all(reply.startswith("Error: unknown file") for reply in replies)


def test_a_missing_file_is_a_warning_and_an_empty_result(ask, folder):
    (folder / "data.csv").unlink()
    replies = ask(FIRST, *((tool, {}) for tool in lite.NAMES))
    assert replies == ["Nothing to show: this scenario has no data.csv."] * 3
    lite.read(folder, warnings := [])
    assert [warning.file.name for warning in warnings] == ["data.csv"]


def test_odd_labels_load_with_a_warning(folder):
    (folder / "ground_truth.yaml").write_text(
        "resource: []\n"
        "resource:\n"
        "  - resource: {name: 2e5, type: Application, root_cause: true}\n"
        "  - resource: {name: victim, type: Application, root_cause: false}\n"
    )
    scenario = lite.read(folder, warnings := [])
    assert scenario.data["causes"] == [{"name": "2e5", "type": "Application"}]
    assert [(w.line, w.message[:12]) for w in warnings] == [
        (2, "repeated key"),
        (3, "this cause i"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ground_truth.yaml", "resource: []", "ground_truth.yaml:1: no resource is marked"),
        ("ground_truth.yaml", "resource:\n- resource: {name: a}", "ground_truth.yaml:2:"),
        ("anomaly.json", '{"date": "Monday"}', "anomaly.json:1:"),
        ("data.csv", "date,cost\n9/1/2025,much", "data.csv:2:"),
    ],
)
def test_a_broken_file_stops_the_run_with_its_line(run, folder, name, text, message):
    (folder / name).write_text(text)
    assert message in run({"scenarios": FIRST, "agents": BASELINES}, code=2).err


@pytest.mark.corpus
def test_every_real_label_loads_and_can_be_answered(run, corpus):
    real = corpus / "itbench-lite" / "finops"
    labels = [json.loads(line) for line in (real / "labels.jsonl").read_text().splitlines()]
    answers = {}
    for label in labels:
        folder = finops_folder("lite", label["scenario"])
        write_labels(folder, label["anomaly"], label["label"])
        for original in (real / label["scenario"]).glob("*"):
            shutil.copyfile(original, folder / original.name)
        alert = "{date} and the account {account_id}".format(**label["anomaly"])
        answers[alert] = {"answer": json.dumps({"resource": label["label"]})}
    agent = {"use": "script", "by_scenario": answers}
    rows = run({"scenarios": SCENARIOS, "agents": {"a": agent}}).rows
    assert [row["passed"] for row in rows] == ["true"] * 15


@pytest.mark.corpus
def test_real_rows_are_read_with_the_month_first(ask, folder, corpus):
    shutil.copyfile(corpus / "itbench-lite/finops/Scenario-1/data.csv", folder / "data.csv")
    (result,) = ask(FIRST, ("summarize_csv", {"where": {"Instance Family": "G1QV542nCO"}}))
    assert (result["dates"], result["sum"]) == ("2025-09-01 to 2025-09-01", 20.65)
