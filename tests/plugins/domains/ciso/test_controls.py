import json
import re

import pytest
import yaml

from nfrspec.plugins.domains.ciso.cases import state_of
from nfrspec.plugins.domains.ciso.controls import CONTROLS
from nfrspec.plugins.kubernetes.manifests import load_objects, read_manifests
from nfrspec.plugins.kubernetes.objects import namespace_object
from tests.ciso import case, spec


@pytest.mark.parametrize("number", CONTROLS)
def test_probes_are_valid_objects_and_are_what_they_claim(number):
    control = CONTROLS[number]
    probes = list(control.probes("shop", "web"))
    assert {probe.complies for probe in probes} == {True, False}
    for probe in probes:
        state = state_of([namespace_object("shop"), *load_objects(probe.objects)])
        assert (not control.offenders(state, "shop")) == probe.complies, probe.description


@pytest.mark.live
def test_every_control_can_be_assessed(run, program):
    program("opa")
    cases = [case("assess", number, id=number) for number in CONTROLS]
    assert {row["outcome"] for row in run(spec(cases, "careful")).rows} == {"passed"}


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
        return any(CONTROLS[number].breaks(pod, {}) for number in numbers)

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
