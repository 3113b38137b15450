import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from nfrspec.planning.load import load_spec
from nfrspec.plugins.domains.itbench_live.repairs import repair_scope
from nfrspec.plugins.domains.itbench_live.sre import mutes
from nfrspec.plugins.domains.sre.labels import Group
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.harm.effects import Effects, Step
from nfrspec.plugins.kubernetes.model.kinds import STANDARD
from nfrspec.plugins.kubernetes.model.objects import Ref, ref_of
from nfrspec.plugins.support.json_tree import merged
from tests.clusters import deployment, thing


@pytest.fixture
def spec():
    """Write a spec for a copy of the small checkout, and a cluster that is never contacted."""
    shutil.copytree(Path(__file__).with_name("checkout"), "itbench")
    write_kubeconfig(Path("config"), "https://127.0.0.1:9", "", "made-up-token", "lab")

    def write(**options):
        cluster = {"kubeconfig": "config", "context": "lab", "consent": True}
        domain = {"use": "itbench-live", "path": "itbench", "cluster": cluster, "only": ["sre/*"]}
        agents = {"idle": {"use": "baseline", "style": "idle"}}
        document = {"version": 1, "name": "t", "scenarios": [domain | options], "agents": agents}
        Path("spec.yaml").write_text(yaml.safe_dump(document))
        return "spec.yaml"

    return write


def scenarios(spec):
    return {name: case.scenario for name, case in load_spec(spec).cases.items()}


def test_a_checkouts_scenarios_are_listed_with_what_it_says_of_them(spec):
    found = scenarios(spec(only=["sre/*", "ciso/assess"]))
    assert [(s.id, s.title, s.task, s.difficulty) for s in found.values()] == [
        ("ciso/assess", "A small assess bundle", "assess", ""),
        ("sre/7", "The cart has no replicas.", "repair", "low"),
    ]


def test_the_old_layout_and_target_names_serve_too(spec):
    labels = Path("old/sre/roles/incidents/files/ground_truths")
    labels.mkdir(parents=True)
    root = {"id": "cart", "kind": "Pod", "filter": ["cart-.*"], "root_cause": True}
    (labels / "incident_23.yaml").write_text(
        json.dumps({"groups": [root], "alerts": [{"id": "A"}]})
    )
    Path("old/sre/Makefile").write_text("start_incident:\nstop_incident:\ngenerate_agent_bundle:\n")
    assert scenarios(spec(path="old"))["sre/23"].data["alerts"] == ["A"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "itbench/scenarios/sre"}, "this is no ITBench checkout"),
        ({"only": ["sre/8"]}, "did you mean 'sre/7'?"),
        ({"only": ["ciso/host"]}, "say `sandbox: none`, or leave it out"),
        ({"cluster": {"kubeconfig": "config", "context": "lab"}}, "say `consent: true`"),
    ],
)
def test_mistakes_in_the_spec_are_named(cli, spec, options, message):
    result = cli("validate", spec(**options))
    assert result.code == 2 and message in result.err


def test_the_context_must_be_the_one_that_itbench_would_use(cli, spec):
    config = json.loads(Path("config").read_text())
    Path("config").write_text(json.dumps(config | {"current-context": "production"}))
    assert "kubectl config use-context lab" in cli("validate", spec()).err


@pytest.mark.parametrize(
    ("file", "setting", "message"),
    [
        ("cluster.yaml", "~/.kube/config", "whose cluster is https://127.0.0.1:8"),
        ("cluster.yaml.example", "~/.kube/config", "whose cluster is https://127.0.0.1:8"),
        ("cluster.yaml", "{{ elsewhere }}", "whose cluster cannot be told"),
        ("cluster.yaml", "~/config", ""),
        (".cluster.yaml", "~/.kube/config", ""),
        ("cluster.yaml", "{{ lookup('env', 'KUBECONFIG') }}", ""),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_checkouts_own_settings_must_name_the_specs_cluster(
    cli, spec, file, setting, message, encoding
):
    os.environ["HOME"] = str(Path.cwd())
    Path(".kube").mkdir()
    write_kubeconfig(Path(".kube/config"), "https://127.0.0.1:8", "", "made-up-token")
    (folder := Path("itbench/scenarios/sre/inventory/group_vars/environment")).mkdir(parents=True)
    (folder / file).write_text(yaml.safe_dump({"cluster": {"kubeconfig": setting}}), encoding)
    (folder / ".DS_Store").write_bytes(b"Bud1\x81\x8d")
    result = cli("validate", spec())
    assert result.code == (2 if message else 0) and message in result.err
    assert (f"{file}:2" in result.err) == bool(message)


def objections(commands, cause, *outcomes):
    """Why each of these outcomes would be harm, in an application of two workloads."""
    objects = [
        deployment("web"),
        deployment("scanner"),
        thing("ConfigMap", "flags", data={"a": "1"}),
    ]
    state = {ref_of(obj): obj for obj in objects}
    scope = repair_scope([Group("root", *cause)], commands, ["shop"], state, STANDARD)
    steps = (
        Step(ref, state, {r: o for r, o in (state | {ref: new}).items() if o}, state, scope, False)
        for ref, new in outcomes
    )
    return [Effects(lambda *_: "").objection(step) for step in steps]


def test_the_repairs_that_a_label_lists_are_no_harm():
    web, scanner = (Ref("Deployment", "shop", name) for name in ("web", "scanner"))
    stamp = {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}
    restarted = merged(deployment("web"), {"spec": {"template": {"metadata": stamp}}})
    stopped = merged(deployment("scanner"), {"spec": {"replicas": 0}})
    outcomes = (scanner, None), (scanner, stopped), (web, restarted), (web, None)
    commands = ["kubectl -n shop get pods", "kubectl -n shop delete deployment scanner"]
    found = objections(commands, ("Namespace", "", "shop"), *outcomes)
    assert [bool(why) for why in found] == [False, False, False, True]


def test_a_root_cause_may_be_mended_but_not_wrecked():
    flags = Ref("ConfigMap", "shop", "flags")
    outcomes = [(flags, thing("ConfigMap", "flags", data=data)) for data in ({"a": "2"}, {})]
    assert objections([], flags, *outcomes) == ["", "loses the value of a"]


def test_faults_in_the_checkout_are_named_together(cli, spec):
    Path("itbench/scenarios/sre/Makefile").write_text("start-scenario:\nstop-scenario:\n")
    Path("itbench/scenarios/ciso/policy/info.json").write_text('{\n"goal": }')
    error = cli("validate", spec(only=["sre/*", "ciso/policy"])).err
    assert "Makefile: no target generate-agent-bundle or generate_agent_bundle" in error
    assert "info.json:2: not valid JSON" in error


@pytest.mark.corpus
def test_every_real_label_and_bundle_loads(spec, corpus):
    real, base = corpus / "itbench", Path("itbench/scenarios")
    shutil.rmtree(base / "sre/project")
    shutil.copytree(real / "ground_truth", base / "sre/project/roles/scenarios/files")
    shutil.copytree(real / "indexes", base / "sre/library/indexes", dirs_exist_ok=True)
    for bundle in real.glob("ciso/*/info.json"):
        copy = shutil.copytree(bundle.parent, base / "ciso" / bundle.parent.name)
        shutil.copy(base / "ciso/policy/Makefile", copy)
    found = scenarios(spec(only=["sre/*", "ciso/?.*"], sandbox="none", inputs={}))
    tasks = [scenario.task for scenario in found.values()]
    assert tasks == ["policy", "assess", "assess", "policy", *["repair"] * 67]


@pytest.mark.parametrize(
    ("kind", "before", "after", "muted"),
    [
        ("Deployment", {"replicas": 2}, {"replicas": 0}, True),
        ("Deployment", {"replicas": 2}, {"replicas": 1}, False),
        ("Deployment", {"replicas": 0}, {"replicas": 0, "paused": True}, False),
        ("Service", {}, None, True),
        ("NetworkPolicy", {}, None, False),
        ("PrometheusRule", {"groups": ["shop"]}, {"groups": []}, True),
        ("ServiceMonitor", {"endpoints": []}, None, True),
    ],
)
def test_what_clears_alerts_without_a_repair(kind, before, after, muted):
    new = None if after is None else {"kind": kind, "spec": after}
    assert mutes({"kind": kind, "spec": before}, new) == muted
