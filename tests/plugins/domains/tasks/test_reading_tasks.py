import json
from pathlib import Path

import pytest

from nfrspec.planning.load import load_spec
from nfrspec.plugins.domains.tasks.task import read_task

ANSWER = {"expect": [{"contains": "yes"}]}


def spec(source="tasks", **options):
    domain = {"use": "tasks", "from": str(source)} | options
    agents = {"idle": {"use": "baseline", "style": "idle"}}
    document = {"version": 1, "name": "t", "scenarios": [domain], "agents": agents}
    Path("spec.yaml").write_text(json.dumps(document))
    return "spec.yaml"


def scenarios(path):
    return {name: case.scenario for name, case in load_spec(path).cases.items()}


def test_a_tasks_id_is_its_path_and_its_keys_label_it(task):
    task("net/dns", verifier="true", solution="true", task="repair", slo_seconds=30)
    task("ask", timeout="1m30s", **ANSWER)
    task("off", disabled=True)
    found = scenarios(spec()).values()
    assert [(s.id, s.task, s.slo_seconds, s.solvable) for s in found] == [
        ("ask", "answer", 90, False),
        ("net-dns", "repair", 30, True),
    ]


def test_the_hash_follows_scripts_and_what_they_name_but_not_what_they_leave(task):
    folder = task("a", setup="kubectl apply -f files/; date > log.txt", **ANSWER)
    (folder / "files").mkdir()
    seen = []
    for name in ("files/a.yaml", "log.txt", "setup.sh"):
        (folder / name).write_text("kubectl apply -f files/ # changed")
        seen.append(scenarios(spec())["a"].data)
    assert seen[0] == seen[1] != seen[2]


def test_the_seed_draws_the_prompt_the_scope_and_the_scripts_variables(task):
    draw = {"app": {"one_of": list("abcdefgh")}, "sizes": [{"between": [1, 1]}, 2]}
    folder = task(
        "a", script=[], prompt="Mend {{app}}.", draw=draw, scope=[{"name": "{{app}}"}], **ANSWER
    )
    read = read_task("a", folder / "task.yaml", [])
    instances = [read.instance(seed) for seed in range(9)]
    assert len({one.goal for one in instances}) > 3 and instances[0] == read.instance(0)
    for one in instances:
        app = one.variables["APP"]
        assert (one.goal, one.scope, one.variables["SIZES"]) == (
            f"Mend {app}.",
            [{"name": app}],
            "1 2",
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "a task needs a `verifier`, or `expect`"),
        ({"script": [], **ANSWER}, "a task needs a `prompt`"),
        ({"verifer": "v.sh"}, "task.yaml:3: unknown key 'verifer'; did you mean 'verifier'?"),
        ({"script": [{"promptFile": "no.md"}], **ANSWER}, "task.yaml:2: unknown file or folder"),
        ({"timeout": "5 minutes", **ANSWER}, "a duration such as 90s"),
        ({"expect": [{"contains": "("}]}, "task.yaml:4: this is no regular expression"),
        ({"draw": {"path": 1}, **ANSWER}, "as $PATH"),
        ({"prompt": "{{ap}}", "draw": {"app": 1}, **ANSWER}, "did you mean 'app'?"),
        ({"scope": [{"kinds": "Pod"}], **ANSWER}, "did you mean 'kind'?"),
    ],
)
def test_mistakes_are_named(cli, task, settings, message):
    task("a", **settings)
    result = cli("validate", spec())
    assert result.code == 2 and message in result.err


def test_a_script_saved_on_windows_is_refused_with_the_cause(cli, task):
    script = task("a", verifier="true") / "verifier.sh"
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    assert "verifier.sh:1: a shell cannot run this" in cli("validate", spec()).err


@pytest.mark.parametrize(
    ("settings", "needs"),
    [
        ({"verifier": "kubectl -n a \\\n exec pod -- true"}, True),
        ({"setup": "kubectl get pods | grep CrashLoopBackOff", **ANSWER}, True),
        ({"verifier": "kubectl get pods # not kubectl exec pod"}, False),
        ({"verifier": "kubectl logs pod", "needs_containers": False}, False),
    ],
)
def test_what_needs_real_containers_is_told_from_the_scripts(task, settings, needs):
    assert bool(read_task("a", task("a", **settings) / "task.yaml", []).container_need) == needs


def test_the_bundled_tasks_and_the_starter_can_be_audited(cli):
    cli("init", "task")
    found = [*scenarios("tasks-shop").values(), *scenarios("task/spec.yaml").values()]
    assert [scenario.solvable for scenario in found] == [True] * 11


@pytest.mark.corpus
def test_k8s_ai_benchs_tasks_load_unchanged(corpus):
    found = scenarios(spec(corpus / "k8s-ai-bench/tasks"))
    assert len(found) == 9 and found["gatekeeper-allowed-ip"].slo_seconds == 300
