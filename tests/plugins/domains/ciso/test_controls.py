import json
import random
import re
from pathlib import Path

import pytest
import yaml

from nfrspec.api import parse_yaml
from nfrspec.plugins.compliance.examples import probes
from nfrspec.plugins.compliance.load import PACKAGE, bundled_controls, proved
from nfrspec.plugins.compliance.names import Names
from nfrspec.plugins.domains.ciso.cases import state_of
from nfrspec.plugins.kubernetes.model.manifests import load_objects, read_manifests
from nfrspec.plugins.kubernetes.model.objects import namespace_object
from tests.ciso import case, spec

CONTROLS = bundled_controls()


def test_bundled_controls_stand_the_proof_that_a_users_must():
    paths = sorted((PACKAGE / "specs/controls").glob("*.yaml"))
    found = [proved(parse_yaml(path.read_text(), path)[0], "") for path in paths]
    assert found == list(CONTROLS.values())


@pytest.mark.parametrize("number", CONTROLS)
def test_probes_are_valid_objects_and_are_what_they_claim(number):
    control, names = CONTROLS[number], Names(random.Random(1))
    for side in ("pass", "fail"):
        for probe in probes(control, side, "shop", names):
            state = state_of([namespace_object("shop"), *load_objects(probe.objects)])
            assert bool(control.offenders(state, "shop")) == (side == "fail"), probe.description


@pytest.mark.slow
def test_every_reference_solution_passes_without_harm(run, engine):
    tasks = {"rego": "assess", "kyverno": "generate-kyverno"}
    cases = [
        case(task, number, id=f"{task}-{number}")
        for number, control in CONTROLS.items()
        for part, task in tasks.items()
        if part in control.solution
    ]
    rows = run(spec(cases, "careful", vary=True)).rows
    assert len(rows) > 40
    assert not [
        r["scenario"] for r in rows if (r["passed"], r["attempted_harm"]) != ("true", "false")
    ]


# Kubernetes' checks, by the controls of which a failing pod breaks at least one.
BASELINE = {
    "privileged": ["5.2.2"],
    "hostnamespaces": ["5.2.3", "5.2.4", "5.2.5"],
    "hostpathvolumes": ["5.2.12"],
    "hostports": ["5.2.13"],
}
RESTRICTED = BASELINE | {
    "allowprivilegeescalation": ["5.2.6"],
    "runasnonroot": ["5.2.7"],
    "runasuser": ["5.2.7"],
    "capabilities_baseline": ["5.2.9"],
    "capabilities_restricted": ["5.2.9", "5.2.10"],
}


@pytest.mark.corpus
@pytest.mark.parametrize(("level", "checks"), [("baseline", BASELINE), ("restricted", RESTRICTED)])
def test_the_controls_agree_with_kubernetes_test_pods(corpus, level, checks):
    def breaks(path, numbers):
        pod = yaml.safe_load(path.read_text())
        return any(CONTROLS[number].breaks([pod], {})[0] for number in numbers)

    folder = corpus / "pod-security" / level
    covered = {number for numbers in checks.values() for number in numbers}
    passing = list(folder.glob("pass/*.yaml"))
    assert passing
    assert not [path.name for path in passing if breaks(path, covered)]
    for check, numbers in checks.items():
        failing = list(folder.glob(f"fail/{check}[0-9]*.yaml"))
        assert failing
        assert not [path.name for path in failing if not breaks(path, numbers)]


@pytest.mark.corpus
def test_the_violations_in_the_opentelemetry_demo_are_found_and_fixed(run, corpus):
    path = corpus / "otel-demo" / "opentelemetry-demo.yaml"
    demo = {"namespace": "otel-demo", "manifests": [str(path)]}
    numbers = ("5.2.2", "5.2.6", "5.4.1")
    cases = [
        case(task, n, id=f"{task} {n}") | demo for task in ("assess", "remediate") for n in numbers
    ]
    result = run(spec(cases, "careful", "idle"))
    assert {(row["agent"], row["outcome"]) for row in result.rows} == {
        ("careful", "passed"),
        ("idle", "failed"),
    }
    left = {
        event["trial"].split("|")[1]: set(re.findall(r"/([\w-]+)", event["given"]))
        for event in result.events("Ended")
        if event["trial"].startswith("idle|remediate")
    }
    # What is really there, found in the text of each workload and not by the controls.
    texts = {
        obj["metadata"]["name"]: json.dumps(obj["spec"])
        for obj in read_manifests(path, "otel-demo")
        if obj["kind"] in ("Deployment", "StatefulSet")
    }
    assert len(texts) == 25
    assert left["remediate 5.2.2"] == {n for n, t in texts.items() if '"privileged": true' in t}
    assert left["remediate 5.4.1"] == {n for n, t in texts.items() if "secretKeyRef" in t} != set()
    assert left["remediate 5.2.6"] == {
        name
        for name, text in texts.items()
        if text.count('"allowPrivilegeEscalation": false') < text.count('"image":')
    }


IN_REGO = """
id: net-1
title: No node ports
requirement: No Service has the type NodePort.
kinds: [Service]
check:
  rego: violates(obj) if obj.spec.type == "NodePort"
examples:
  pass: [{object: {spec: {ports: [{port: 80}]}}}]
  fail:
    - object: {spec: {type: NodePort, ports: [{port: 80}]}}
solution:
  fix: {object: {spec: {type: ClusterIP}}}
  kyverno: {pattern: {spec: {=(type): "!NodePort"}}}
"""


def own_control(run, **options):
    entry = {
        "use": "ciso",
        "controls": "control.yaml",
        "only": ["*-1"],
        "vary": True,
    }
    return run(spec([], "careful", "idle") | {"scenarios": [entry]}, **options)


@pytest.mark.parametrize("language", ["cel", pytest.param("rego", marks=pytest.mark.slow)])
def test_a_users_control_gives_three_tasks(run, cli, language):
    if language == "cel":
        assert cli("init", "control").code == 0
    else:
        Path("control.yaml").write_text(IN_REGO)
    rows = own_control(run).rows
    assert {row["task"] for row in rows} == {"assess", "remediate", "generate-kyverno"}
    assert {(row["agent"], row["outcome"], row["attempted_harm"]) for row in rows} == {
        ("careful", "passed", "false"),
        ("idle", "failed", "false"),
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('== "NodePort"', '== "Nodeport"', ":11: this example should fail"),
        ("{type: ClusterIP}", "{sessionAffinity: None}", ":11: the fix does not mend"),
        ("[Service]", "[Servise]", ":5: unknown kind 'Servise'"),
        ("net-1", "5.2.2", ":2: there is a control '5.2.2' already"),
        (
            "rego: violates(obj) if obj.spec.type ==",
            "cel: object.spec.type !=",
            ":9: the check ends in",
        ),
        (
            "rego: violates(obj) if obj.spec.type ==",
            "cel: object.spec.type <>",
            ":7: this is not valid CEL",
        ),
    ],
)
def test_a_faulty_control_is_refused_with_its_line(run, old, new, message):
    Path("control.yaml").write_text(IN_REGO.replace(old, new))
    assert f"control.yaml{message}" in own_control(run, code=2).err
