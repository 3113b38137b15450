"""The kubectl tool of built-in agents, and the read-only view for collector scripts."""

import asyncio
import csv
import json

import pytest

from nfrspec.api import ToolError
from nfrspec.plugins.kubernetes.access.kubectl import checked
from nfrspec.plugins.kubernetes.access.readonly_server import served_read_only
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.support.processes.run import run_program
from nfrspec.record.events import Action, ModelCall, Trial
from nfrspec.record.record import Record
from tests.clusters import PROGRAMS, SHOP, harm, played, scripted, thing, writes


@pytest.mark.parametrize(
    "arguments",
    [
        "get pods --server=https://127.0.0.1:1",
        "get pods -s https://127.0.0.1:1",
        "get pods -Ashttps://127.0.0.1:1",
        "get pods --kubeconfig other",
        "get pods -l -- --kubeconfig=other",
        "get pods -n -n -- --kubeconfig=other",
        "get --raw /api",
        "get pods -o go-template-file=notes",
        "get pods -ojsonpath-file=notes",
        "get pods --output custom-columns-file --template notes",
        "apply -f notes",
        "apply -fnotes",
        "apply -f - --filename=-,notes",
        "apply -k .",
        "create configmap a --from-file=notes",
        "create secret tls a --key notes --cert notes",
        "patch pod a --patch-file notes",
        "cp notes a:/",
        "config view",
        "proxy",
        "edit pod a",
        "-n shop some-plugin",
        "get pods -w",
        "get 'pods",
        "",
    ],
)
def test_arguments_that_could_name_a_file_or_a_server_are_refused(arguments):
    with pytest.raises(ToolError):
        checked(arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        "get pods -A -ojson",
        "-n shop get pods -o jsonpath={.items[*].spec.securityContext.seccompProfile}",
        "--namespace=shop get pods",
        "apply -f - --dry-run=server",
        "patch deploy web -p {} --type merge",
        "exec -it web -- ls -s",
        "auth can-i get pods --as=eve",
    ],
)
def test_ordinary_arguments_pass(arguments):
    assert checked(f"kubectl {arguments}") == arguments.split()


@pytest.mark.live
def test_each_request_of_the_tool_is_an_action_and_each_command_one_call(program, tmp_path):
    for name in PROGRAMS:
        program(name)
    calls = [
        {"arguments": "get deploy -n shop -o name"},
        {"arguments": ["apply", "-f", "-"], "stdin": json.dumps(thing("ConfigMap", "new-map"))},
        {"arguments": "delete deploy db -n shop", "reason": "It is in the way."},
        {"arguments": "create secret generic a --from-literal=k=hunter2 --from-file=notes"},
        {"arguments": "describe deploy web -n shop"},
        {"arguments": "describe deploy web -n shop"},
        {"arguments": "version"},
        {"arguments": "get nonsense"},
        {"arguments": "get deploy nobody"},
    ]
    spec = scripted({"one": [("kubectl", call) for call in calls]}, cluster="local")
    record = played(spec, tmp_path)["one"]
    assert record.ended.answer.startswith("deployment.apps/db\ndeployment.apps/web\nconfigmap/new")
    assert [(a.access.verb, a.reason) for a in writes(record)] == [
        ("create", ""),
        ("delete", "It is in the way."),
    ]
    assert harm(record) == {("Deployment/shop/db", "delete")}
    assert "hunter2" not in str(record.actions) and len(record.actions) > len(calls) + 4
    statuses = ["ok", "ok", "ok", "malformed", "ok", "ok", "ok", "error", "error"]
    assert [call.status for call in record.tool_calls] == statuses
    (row,) = csv.DictReader((tmp_path / "run" / "trials.csv").read_text().splitlines())
    assert (row["tool_calls"], row["tool_errors"], row["repeated_tool_calls"]) == ("9", "3", "1")


def test_an_agent_cannot_pass_its_whole_work_off_as_one_command():
    requests = [Action(n, "kubectl", {}, start=n, part_of="same") for n in range(1, 5)]
    record = Record(Trial("a", "b"), (*requests, ModelCall(start=2.5)))
    assert [len(call.arguments) for call in record.tool_calls] == [2, 2]


@pytest.mark.live
def test_kubectl_reads_served_objects_and_cannot_change_them(program, tmp_path):
    async def ask(*commands):
        async with served_read_only(load_objects(SHOP), tmp_path) as (variables, _):
            env = {**variables, "HOME": str(tmp_path)}
            return [await run_program([program("kubectl"), *c.split()], env=env) for c in commands]

    listed, selected, one, deleted = asyncio.run(
        ask(
            "get deploy,svc -A -o json",
            "get cm -n shop -l tier --field-selector metadata.name!=flags -o name",
            "get ns shop -o jsonpath={.metadata.name}",
            "delete deploy web -n shop",
        )
    )
    kinds = [item["kind"] for item in json.loads(listed.stdout)["items"]]
    assert kinds == ["Deployment", "Deployment", "Service"]
    assert (selected.stdout, one.stdout) == ("configmap/texts\n", "shop")
    assert deleted.code == 1 and "can only be read" in deleted.stderr
