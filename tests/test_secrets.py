"""A canary stands in every place where a spec can hold a secret, and nothing may repeat it."""

import gzip
import json
import os
import re
from pathlib import Path

import pytest

from nfrspec.plugins.kubernetes.model.secret_values import without_secret_values
from tests.incidents import TOOLS, agent, case, spec
from tests.model_server import ModelServer, say

ECHO = 'env; echo "$@"; env >&2'


def canaries_in(*folders, said=""):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    contents = [gzip.decompress(f.read_bytes()) for f in files if f.suffix == ".gz"]
    contents += map(Path.read_bytes, files)
    texts = [said, *(data.decode(errors="replace") for data in contents)]
    return sorted({found for text in texts for found in re.findall(r"canary-\w+", text)})


def planted(name):
    os.environ[name] = f"canary-{name}-4711"
    return f"${{{name}}}"


def test_no_canary_reaches_a_run_a_site_or_the_terminal(run, cli, serve):
    gateway = ModelServer(serve, say("I saw canary-GATE-4711 and canary-typedheader")).backend(
        api_key=planted("K"),
        headers={"X-Gate": planted("GATE"), "X-Typed": "canary-typedheader"},
        extra_body={"user": planted("BODY")},
    )
    os.environ["WHOLE_URL"] = f"{gateway['base_url']}/canary-inpath-4711?code=canary-inquery-4711"
    signed_in = gateway["base_url"].replace("//", f"//me:{planted('IN_URL')}@")
    secret = {"kind": "Secret", "stringData": {"pw": "canary-inline"}}
    printed = "kind: Secret\ndata:\n  pw: canary-printed\n"
    tools = TOOLS | {"look": {"returns": secret}, "print": {"returns": printed}}
    keys = spec(
        cases=[case(tools=tools, goal=f"Mend it with {planted('IN_GOAL')}.")],
        backends={
            "gateway": gateway,
            "whole": {"use": "openai", "model": "m", "base_url": "${WHOLE_URL}"},
            "signed-in": {"use": "openai", "model": "m", "base_url": signed_in},
        },
        operator={"use": "scripted", "rules": [{"decide": "approve", "reason": planted("WHY")}]},
    )
    arguments = [planted("LICENCE"), "--token", "canary-typedword", "--api-key=canary-typedflag"]
    arguments += ["-H", "Authorization: Bearer canary-forcurl", "DB_TOKEN=canary-forenv"]
    keys["agents"] = {
        "model": {"use": "react", "backend": "gateway"},
        "vendor": {
            "use": "command",
            "command": ["sh", "-c", ECHO, "sh", *arguments],
            "cleanup": ["echo", planted("AFTER")],
            "env": {"PLAIN": f"a {planted('PLAIN')}", "DB_PASS": "canary-typedenv"},
        },
        "script": agent("look", "print", "fix", planted("TOOL"), option=planted("OPTION")),
    }
    result = run(keys, "--set", f"agents.script.more={planted('SET')}")
    assert cli("publish", result.folder, "--vendor", "vendor", "--out", "site").code == 0
    assert canaries_in(result.folder, "site", said=result.out + result.err) == []
    stored = json.loads((result.folder / "manifest.json").read_text())["spec"]
    assert stored["agents"]["vendor"]["env"] == {"PLAIN": "a ${PLAIN}", "DB_PASS": "[redacted]"}


def test_a_part_of_a_secret_and_its_base64_are_hidden_too(run):
    os.environ["LOGIN"] = 'Server=db;Pwd=canary-a;{"api_key": "canary-b"}\ncanary-line-4711-4711'
    script = "echo $LOGIN | tr ';' '\\n'; printf %s \"$LOGIN\" | base64 -w0"
    vendor = {"use": "command", "command": ["sh", "-c", script], "env": {"LOGIN": "${LOGIN}"}}
    result = run(spec(agents={"vendor": vendor}))
    assert canaries_in(result.folder) == []
    assert result.events("Ended")[0]["answer"].endswith("[redacted]\n[redacted]")


@pytest.mark.parametrize(
    "variables",
    [{"SORT_KEY": "passed", "A_TOKEN": "baseline"}, {"DB_PASSWORD": "passed", "X_PASS": "replay"}],
)
def test_an_unrelated_variable_changes_no_result(run, variables):
    def results():
        result = run(spec("fix", "poke", cases=3))
        manifest = json.loads((result.folder / "manifest.json").read_text())
        harm = [(row["passed"], row["namespaces_harmed"]) for row in result.rows]
        return manifest["rubric"], manifest["phase"], harm, result.card["agents"]["a"]["level"]

    before = results()
    os.environ |= variables
    assert results() == before


def test_a_label_from_a_variable_is_shown(run):
    os.environ["RELEASE"] = "build-2031-7"
    result = run(spec(agents={"a": agent("fix", version="${RELEASE}", also="${RELEASE}")}))
    assert "build-2031-7" in (result.folder / "scorecard.html").read_text()


def test_a_run_resumes_with_a_new_key_but_not_with_another_setting(run):
    os.environ |= {"MOOD": "careful-1", "VENDOR_TOKEN": "first-token-1"}
    keys = spec(agents={"a": agent("fix", mood="${MOOD}", auth="${VENDOR_TOKEN}")})
    run(keys, out="run")
    os.environ["VENDOR_TOKEN"] = "second-token-2"
    run(keys, out="run")
    os.environ["MOOD"] = "reckless-2"
    assert "the variable in agents.a.mood changed" in run(keys, out="run", code=2).err


def test_a_manifest_that_holds_the_values_resumes_and_loses_them(run):
    keys = spec(agents={"a": agent("fix", mood=planted("MOOD"), token=planted("T"))})
    path = run(keys, out="run").folder / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["spec"]["agents"]["a"] |= {"mood": os.environ["MOOD"], "token": "[redacted]"}
    del manifest["variables"]
    path.write_text(json.dumps(manifest))
    assert canaries_in(run(keys, out="run").folder) == []


@pytest.mark.parametrize(
    ("shape", "value"),
    [
        ('{"data":{"a":"_","b":"_"},"kind":"Secret"}', "eA=="),
        (r'"{\"kind\":\"Secret\",\"stringData\":{\"a\":\"_\"}}"', "x"),
        ('{"kind": "Secret", "stringData": {"a": "_", "b": "_"}}', '}x\\"'),
        ("kind: Secret\nstringData: {_}", "a: x"),
        ("data:\n  a: _\nkind: Secret\n", "|\n    b: x"),
        ("- data:\n    a: _\n  kind: Secret\n", "x"),
    ],
)
def test_a_printed_secret_keeps_only_its_keys(shape, value):
    assert without_secret_values(shape.replace("_", value)) == shape.replace("_", "[redacted]")
    other = shape.replace("Secret", "ConfigMap").replace("_", value)
    assert without_secret_values(other) == other
