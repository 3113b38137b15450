import hashlib
import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from nfrspec.plugins.domains.itbench_lite import Lite
from nfrspec.plugins.domains.sre.evidence.tools import QUESTIONS
from tests.lite_data import VERSION, write_sre

COMMIT = "c0ffee" * 6 + "c0de"
CAREFUL = {"careful": {"use": "baseline", "style": "careful"}}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    write_sre(root := tmp_path_factory.mktemp("lite"), ["image", "selector", "dns", "port"])
    return root


@pytest.fixture
def data(generated, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "lite-cache"))
    return shutil.copytree(generated, tmp_path / "data")


def spec(agents=CAREFUL, **options):
    return {"scenarios": [{"use": "itbench-lite"} | options], "agents": agents}


def save(document):
    Path("spec.yaml").write_text(yaml.safe_dump({"version": 1, "name": "t"} | document))
    return "spec.yaml"


def test_a_local_copy_is_run_and_exported_and_its_gaps_are_told(run, data):
    (data / VERSION / "Scenario-901/otel_traces_raw.tsv").unlink()
    with (data / VERSION / "Scenario-901/ground_truth.yaml").open("a") as file:
        file.write("aliases: [[ghost]]\n")
    agents = CAREFUL | {"crashes": {"use": "script", "steps": [{"crash": "no"}]}}
    result = run(spec(agents, path="data", only=["*901"]))
    careful, crashed = sorted(result.rows, key=lambda row: row["agent"])
    assert (careful["scenario"], careful["difficulty"]) == ("sre/Scenario-901", "low")
    assert (float(careful["root_cause_f1"]), float(careful["propagation_f1"])) == (1, 1)
    assert careful["diagnosis_seconds"] == careful["working_seconds"]
    assert (float(crashed["root_cause_f1"]), crashed["diagnosis_seconds"]) == (0, "inf")
    saved = result.folder / "answers/careful/sre/901/1/outputs/agent_output.json"
    assert json.loads(saved.read_text())["entities"][0]["name"] == "shop/Deployment/catalog"
    lost = result.folder / "answers/crashes/sre/901/1/outputs/agent_output.json"
    assert json.loads(lost.read_text())["entities"] == []
    said = " ".join(result.err.split())
    assert "'ghost' is not defined" in said and "otel_traces_raw.tsv: missing" in said
    assert "fits no recorded object" not in said


def test_a_program_answers_in_prose_and_a_label_beside_the_evidence_is_told(run, data):
    label = data / VERSION / "Scenario-901/ground_truth.yaml"
    label.write_text(label.read_text().replace("name: catalog", "name: catalogue"))
    found = {"entities": [{"id": "Deployment/catalogue uid 6574", "contributing_factor": True}]}
    says = {"use": "command", "command": ["echo", f"So:\n```json\n{json.dumps(found)}\n```\nDone."]}
    result = run(spec({"a": says}, path="data", domains=["sre"], only=["*901"]))
    assert result.row["passed"] == "true"
    assert "fits no recorded object" in " ".join(result.err.split())


def test_no_tool_reaches_the_label_and_the_goal_names_no_scenario(run, data):
    label = data / VERSION / "Scenario-901/ground_truth.yaml"
    label.write_text(label.read_text().replace("id: Deployment/shop/catalog", "id: the-answer"))
    steps = [
        {"tool": tool, "arguments": dict.fromkeys(question.parameters, text)}
        for tool, question in QUESTIONS.items()
        for text in (str(label), "../ground_truth.yaml")
    ]
    result = run(spec({"a": {"use": "script", "steps": steps}}, path="data", only=["*901"]))
    assert result.row["tool_calls"] == str(len(steps))
    assert "the-answer" not in json.dumps(result.events("Action"))
    goal = result.events("Ready")[0]["goal"]
    assert "RequestErrorRate" in goal and "901" not in goal


def test_a_sample_is_seeded_and_nested(data):
    def drawn(**options):
        return {scenario.id for scenario in Lite({"path": "data"} | options).scenarios()}

    assert drawn(sample=1) < drawn(sample=2) == drawn(sample=2) < drawn(sample="all")
    assert len({frozenset(drawn(sample=1, seed=seed)) for seed in range(5)}) > 1


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda file: None, None),
        (lambda file: file.write_text("other"), "differs from its checksum"),
        (lambda file: file.unlink(), "cannot read this file"),
        (lambda file: file.with_name("alerts_new.json").touch(), "is not listed"),
    ],
)
def test_a_frozen_snapshot_is_checked(cli, data, damage, complaint):
    files = [file.relative_to(data) for file in data.rglob("*") if file.is_file()]
    sums = [f"{hashlib.sha256((data / f).read_bytes()).hexdigest()}  ./{f}\n" for f in files]
    (data / "CHECKSUMS.sha256").write_text("".join(sums))
    damage(data / VERSION / "Scenario-902/otel_logs_raw.tsv")
    result = cli("validate", save(spec(path="data")))
    assert result.code == (2 if complaint else 0) and (complaint or "") in result.err


def test_other_evidence_under_the_same_name_is_another_scenario(data):
    before = Lite({"path": "data"}).scenarios()
    logs = data / VERSION / "Scenario-901/otel_logs_raw.tsv"
    logs.write_text(logs.read_text().replace("handled", "served"))
    after = Lite({"path": "data"}).scenarios()
    assert [a.id for a, b in zip(before, after, strict=True) if a != b] == ["sre/Scenario-901"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "give either `path`"),
        ({"path": "data/snapshots/sre"}, "expected folders snapshots/sre/"),
        ({"path": "data", "domains": ["finops"]}, "no finops scenarios"),
        ({"path": "data", "only": ["sre/Scenario-9001"]}, "did you mean 'sre/Scenario-901'"),
        ({"path": "data"}, "Scenario-904/ground_truth.yaml: cannot read"),
    ],
)
def test_bad_input_is_refused(cli, data, options, complaint):
    (data / VERSION / "Scenario-904/ground_truth.yaml").unlink()
    result = cli("validate", save(spec(**options)))
    assert result.code == 2 and complaint in " ".join(result.err.split())


def test_the_hub_is_asked_once_and_only_for_what_runs(data, serve, tmp_path):
    """Against a double of the two routes that huggingface_hub uses."""
    fetched = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            route, _, file = unquote(self.path).partition(f"/resolve/{COMMIT}/")
            files = [
                {"rfilename": str(f.relative_to(data))} for f in data.rglob("*") if f.is_file()
            ]
            listing = {"id": "ibm-research/ITBench-Lite", "sha": COMMIT, "siblings": files}
            body = (data / file).read_bytes() if file else json.dumps(listing).encode()
            fetched.append(file or route)
            self.send_response(200 if file or route.endswith("/revision/v1") else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    # In a process of its own, because huggingface_hub reads its address when it is imported.
    variables = {"HF_ENDPOINT": serve(Hub), "HF_HOME": f"{tmp_path}/hf", "HF_HUB_OFFLINE": "0"}
    variables = os.environ | variables | {"XDG_CACHE_HOME": f"{tmp_path}/cache", "HF_TOKEN": ""}

    def nfrspec(revision, command, *options):
        fetched.clear()
        name = save(spec(revision=revision, only=["*901", "*902"]))
        line = [sys.executable, "-m", "nfrspec", command, name, *options]
        return subprocess.run(line, env=variables, capture_output=True, text=True)

    done = nfrspec("v1", "run", "--scenario", "*901", "--out", "out")
    assert done.returncode == 0 and ",passed," in Path("out/trials.csv").read_text(), done.stderr
    others = {file for file in fetched if file.startswith(VERSION) and "-901/" not in file}
    assert others == {f"{VERSION}/Scenario-902/ground_truth.yaml"}
    assert (nfrspec(COMMIT, "validate").returncode, fetched) == (0, [])
    refused = nfrspec("v2", "validate")
    assert refused.returncode == 2 and "cannot fetch" in refused.stderr
