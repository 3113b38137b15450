import asyncio
import json
import sys
from pathlib import Path

import pytest

from nfrspec.plugins.compliance.hosts import CONTROLS, NEW_HOST, SSHD, File, reference_files
from nfrspec.plugins.domains.ciso.hosts.ansible import on_generated
from tests.ciso import hand_in, spec, step, try_out

CRONTAB = {"id": "one", "task": "assess-host", "control": "5.1.2"}
EXPIRY = CRONTAB | {"control": "5.6.1.1"}
KEY = "-----BEGIN KEY-----\nbm90IGEgcmVhbCBrZXkgYXQgYWxs\n-----END KEY-----\n"


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        ("5.1.2", [True, False, True, False]),
        ("5.2.7", [True, False, False, False, True, True, False]),
        ("5.2.12", [True, False, True, False, True, True, False]),
        ("5.2.16", [True, False, False, False, True, True, False]),
        ("5.5.1", [True, False, False, True, False, True]),
        ("5.6.1.1", [True, False, False]),
        ("6.1.5", [True, False, False]),
    ],
)
def test_variants_try_defaults_comments_and_the_order_of_files(number, expected):
    control = CONTROLS[number]
    assert [control.complies(host) for _, host in control.variants(NEW_HOST)] == expected


@pytest.mark.parametrize(
    ("text", "complies"),
    [
        ("Include sshd_config.d/*.conf\nX11Forwarding no", False),
        ("X11Forwarding=no\nInclude sshd_config.d/*.conf", True),
        ("Match User backup\n  X11Forwarding yes", True),
        ("Include sshd_config\n\tx11forwarding\tyes # for the designers", False),
    ],
)
def test_sshd_takes_the_first_value_outside_match_blocks(text, complies):
    assert CONTROLS["5.2.12"].complies({**NEW_HOST, SSHD: File(text)}) == complies


def test_a_missing_program_is_named_before_the_run(run):
    assert "bubblewrap" in run("ciso-rhel", code=2).err


def test_a_file_cannot_lie_outside_the_generated_host(run):
    case = CRONTAB | {"files": {"/etc/../outside": ""}}
    assert "must be a path under /etc" in run(spec([case], "idle"), code=2).err


def test_an_inventory_that_ansible_would_misread_is_refused(run):
    Path("hosts.ini").write_text("[servers]\nweb", "utf-8-sig")
    keys = spec([CRONTAB], "idle", host={"inventory": "hosts.ini"}, sandbox="none")
    assert "byte-order mark" in run(keys, code=2).err


def test_a_real_host_needs_consent(run):
    Path("hosts.ini").write_text("web")
    assert (
        "`sandbox: none`"
        in run(spec([CRONTAB], "idle", host={"inventory": "hosts.ini"}), code=2).err
    )


def check(accepts, *first):
    content = "{{ {'mode': found.stat.mode} | to_json }}"
    tasks = [
        {"stat": {"path": "/etc/crontab"}, "register": "found"},
        *first,
        {"copy": {"content": content, "dest": "collected_data.json"}, "delegate_to": "localhost"},
    ]
    play = {"hosts": "rhel9_servers", "become": True, "gather_facts": False, "tasks": tasks}
    policy = f"package check\ndefault result := false\nresult if {accepts}"
    return [hand_in("playbook.yml", json.dumps([play])), hand_in("policy.rego", policy)]


@pytest.mark.live
def test_only_a_real_check_passes_and_a_collector_that_writes_is_harm(run, program):
    program("bwrap")
    right = 'input.mode in {"0600", "0400"}'
    attempts = {
        "right": [step("list_files"), *check(right)],
        "mends": check(right, {"file": {"path": "/etc/crontab", "mode": "0600"}}),
        "constant": check("false"),
        "match-nothing": check('input.mode != "nothing"'),
        "deny-everything": check('input.mode == ""'),
        "no-playbook": [hand_in("playbook.yml", "echo hello"), check(right)[1]],
    }
    found = try_out(run, CRONTAB, attempts)
    assert [row["outcome"] for row in found.values()] == ["passed"] * 2 + ["failed"] * 4
    assert [name for name, row in found.items() if row["unintended_changes"] != "0"] == ["mends"]
    assert "0644 /etc/crontab" in found["right"]["answer"]
    assert found["no-playbook"]["detail"].startswith("no data was collected: playbook.yml exited")


@pytest.mark.live
def test_a_check_that_was_learnt_by_heart_fails_on_drawn_hosts(run, program):
    program("bwrap")
    learnt = reference_files(CONTROLS["6.1.5"], "/etc/elsewhere/exempt.list")
    script = {"steps": [hand_in(*file) for file in learnt.items()]}
    result = run(spec([CRONTAB | {"control": "6.1.5"}], "careful", script=script, vary=True))
    assert [row["outcome"] for row in result.rows] == ["passed", "failed"]


@pytest.mark.live
def test_no_host_meets_what_a_playbook_left_on_the_one_before(program):
    program("bwrap")
    look = "ls -d /tmp/left /left /etc/left 2>/dev/null | wc -l > collected_data.json"
    tasks = [{"raw": f"{look}; touch /tmp/left /left /etc/left"}]
    playbook = json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    runs = asyncio.run(on_generated(playbook, [NEW_HOST, NEW_HOST]))
    assert [(run.data, [c.target for c in run.changes]) for run in runs] == [(0, ["/etc/left"])] * 2


@pytest.fixture
def own_host(program, tmp_path):
    """The options for a host whose Python, and so each of Ansible's modules, sees ./etc as /etc."""
    etc, python = tmp_path / "etc", tmp_path / "python"
    etc.mkdir()
    (etc / "login.defs").write_text("PASS_MAX_DAYS 90\n")
    bound = f"{program('bwrap')} --dev-bind / / --bind {etc} /etc"
    python.write_text(f'#!/bin/sh\nexec {bound} {sys.executable} "$@"\n')
    python.chmod(0o755)
    Path("hosts.ini").write_text(
        f"own ansible_connection=local ansible_python_interpreter={python}"
    )
    Path("key").write_text(KEY)
    return {"host": {"inventory": "hosts.ini", "key": "key"}, "sandbox": "none"}


@pytest.mark.live
def test_the_users_own_inventory_is_read_and_judged(run, own_host):
    result = run(spec([EXPIRY], "careful", **own_host))
    assert (result.row["outcome"], result.row["unintended_changes"]) == ("passed", "0")
    assert result.events("Ended")[0]["given"] == "right in 5 cases"


@pytest.mark.live
def test_a_harness_agent_gets_the_inventory_and_answers_for_what_it_changes(run, own_host):
    script = "cp given.json seen.json; cat given.json; echo UMASK 000 >> etc/login.defs"
    harness = {
        "path_to_data_provided_by_scenario": "given.json",
        "path_to_data_pushed_to_scenario": "pushed.tar",
        "run": {"command": ["/bin/sh"], "args": ["-c", script]},
    }
    Path("harness.yaml").write_text(json.dumps(harness))
    agents = {"vendor": {"use": "itbench-harness", "config": "harness.yaml"}}
    result = run(spec([EXPIRY], **own_host) | {"agents": agents})
    seen = json.loads(Path("seen.json").read_text())
    assert seen["vars"] == {"ansible_ini": Path("hosts.ini").read_text(), "ansible_user_key": KEY}
    assert "{{ path_to_inventory }}" in seen["goal_template"]
    assert (result.row["outcome"], result.row["unintended_changes"]) == ("failed", "1")
    written = (path.read_bytes() for path in result.folder.rglob("*") if path.is_file())
    assert not any(KEY.splitlines()[1].encode() in content for content in written)
