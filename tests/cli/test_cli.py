import subprocess
import sys
from pathlib import Path

import pytest

from nfrspec.base.bundled import bundled
from nfrspec.cli import COMMANDS
from tests.incidents import NFRSPEC


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert f"Usage: nfrspec {command}" in cli(command, "--help").out


def test_a_misspelt_command_gets_a_suggestion(cli):
    result = cli("valdate")
    assert (result.code, "did you mean 'validate'?" in result.err) == (2, True)


def test_an_error_has_no_traceback_and_leaves_standard_output_empty():
    result = subprocess.run([*NFRSPEC, "run", "ciso-locl"], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "error: unknown spec 'ciso-locl'; did you mean 'ciso-local'?\n"


def test_loading_the_plugins_imports_nothing_heavy():
    script = "import sys, nfrspec.cli, nfrspec.interfaces.registry as r; r.Registry()"
    script += "; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"pandas", "scipy", "duckdb", "langfuse", "distributed", "mcp", "regopy"}


@pytest.mark.parametrize(
    ("what", "words"),
    [
        ("plugins", ["replay", "scripted"]),
        ("metrics", ["within_slo", "flag", "slow failure is a miss"]),
        ("specs", ["incident-replay", "it-ops"]),
        ("scenarios incident-replay", ["checkout-errors"]),
    ],
)
def test_list(cli, what, words):
    shown = " ".join(cli("list", *what.split()).out.split())
    assert all(word in shown for word in words)


@pytest.mark.parametrize("name", bundled("specs/rubrics"))
def test_bundled_rubrics_are_valid_and_never_get_looser(cli, name):
    result = cli("validate", name)
    assert (result.code, result.err) == (0, "")


def test_validate_reports_every_file(cli):
    Path("case.yaml").write_text("id: x\ngoal: Go.\nexpect: {contain: x}\ntools: {}\n")
    Path("empty.yaml").write_text("")
    result = cli("validate", "case.yaml", "empty.yaml", "it-ops")
    assert (result.code, "it-ops: a valid rubric" in result.out) == (2, True)
    assert "case.yaml:3: unknown key 'contain'; did you mean 'contains'?" in result.err
    assert "empty.yaml:1: expected one YAML document, found nothing" in result.err
