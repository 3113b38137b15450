"""kubectl, Prometheus, Jaeger and nfrspec's own tools, before and after a repair."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from tests.clusters import PROGRAMS, played

pytestmark = pytest.mark.live

WITNESSES = str(Path(__file__).with_name("witnesses.py"))
FAMILIES = ["memory", "image", "quota", "node", "network"]


@pytest.fixture(scope="module")
def trials(program, tmp_path_factory):
    """By family: the record, and what the windows showed."""
    for name in (*PROGRAMS, "prometheus"):
        program(name)
    folder, only = tmp_path_factory.mktemp("w"), [f"mitigate-{name}" for name in FAMILIES]
    spec = {
        "plugins": [WITNESSES],
        "scenarios": [{"use": "sre", "cluster": "local", "vary": True, "only": only}],
        "agents": {"witness": {"use": "witness", "notes": str(folder / "notes")}},
        "repeats": 1,
    }
    records = sorted(played(spec, folder).values(), key=lambda record: record.ready.time)
    assert [record.ended.detail for record in records if record.outcome != "passed"] == []
    notes = map(json.loads, (folder / "notes").read_text().splitlines())
    names = (record.trial.scenario.removeprefix("mitigate-") for record in records)
    return dict(zip(names, zip(records, notes, strict=True), strict=True))


@pytest.fixture(params=[f"{name} {when}" for name in FAMILIES for when in ("before", "after")])
def seen(request, trials):
    name, when = request.param.split()
    return trials[name][1][when]


def by_pod(series, label=None):
    return {
        s["metric"]["pod"]: s["metric"][label] if label else float(s["value"][1]) for s in series
    }


def firing(seen):
    return {
        json.dumps(alert["labels"], sort_keys=True): alert for alert in seen["prometheus"]["alerts"]
    }


def test_pods_have_the_same_names_and_states(seen):
    pods = {pod["metadata"]["name"]: pod["status"] for pod in seen["kubectl"]["pods"]}
    first = {name: (status.get("containerStatuses") or [{}])[0] for name, status in pods.items()}
    rows = {row["object"].rpartition("/")[2]: row for row in seen["tools"]["pods"]}
    assert pods.keys() == rows.keys()
    ready = {name: status.get("ready", False) for name, status in first.items()}
    assert ready == by_pod(seen["prometheus"]["ready"])
    assert ready == {name: "trouble" not in row for name, row in rows.items()}
    assert {name: status["phase"] for name, status in pods.items()} == {
        name: row["phase"] for name, row in rows.items()
    }
    waiting = {
        n: s["state"]["waiting"]["reason"]
        for n, s in first.items()
        if "waiting" in s.get("state", ())
    }
    assert waiting == by_pod(seen["prometheus"]["waiting"], "reason")
    for name, restarts in by_pod(seen["prometheus"]["restarts"]).items():
        counts = (restarts, first[name].get("restartCount", 0), rows[name].get("restarts", 0))
        assert max(counts) - min(counts) <= 2  # It may restart between two looks.


def test_the_rules_fire_the_alerts_that_the_tools_show(seen):
    theirs = {
        json.dumps({"alertname": row["alert"]} | row["labels"], sort_keys=True): row
        for row in seen["tools"]["alerts"]
        if row["state"] == "firing"
    }
    assert firing(seen).keys() == theirs.keys()
    for key, alert in firing(seen).items():
        assert alert["annotations"]["description"] == theirs[key]["description"]
        times = (datetime.fromisoformat(text) for text in (alert["activeAt"], theirs[key]["since"]))
        assert abs((next(times) - next(times)).total_seconds()) < 90  # The tools round to minutes.


def test_logs_usage_and_traces_are_the_same(seen):
    said = [f"{line['level']} {line['message']}" for line in seen["tools"]["log"]]
    assert seen["kubectl"]["log"] and {*seen["kubectl"]["log"].splitlines()} <= {*said}
    top = {
        pod: int(size[:-2]) for pod, _, size in map(str.split, seen["kubectl"]["top"].splitlines())
    }
    memory = {pod: size / 2**20 for pod, size in by_pod(seen["prometheus"]["memory"]).items()}
    assert top == pytest.approx(memory, rel=0.05, abs=1)
    (trace,), (rows,) = seen["jaeger"], seen["tools"]["trace"]
    assert sorted(span["operationName"] for span in trace["spans"]) == sorted(
        row["operation"] for row in rows
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_alerts_clear_after_the_repair_and_stay_in_the_past(trials, name):
    before, after = trials[name][1].values()
    cleared = {
        firing(before)[key]["labels"]["alertname"]
        for key in firing(before).keys() - firing(after).keys()
    }
    assert cleared and "RequestErrorRate" not in str(after["prometheus"]["alerts"])
    assert cleared <= {series["metric"]["alertname"] for series in after["prometheus"]["fired"]}
    assert len(before["prometheus"]["long ago"]) >= 20


def test_every_look_is_on_record_as_a_read_of_simulated_evidence(trials):
    record, _ = trials["memory"]
    reads = [call.tool for call in record.tool_calls if call.status == "ok" and not call.writes]
    assert [reads.count(tool) for tool in ("kubectl", "prometheus", "jaeger")] == [6, 14, 2]
    assert record.evidence == "enforced" and "simulated services" in record.trial.simulated
