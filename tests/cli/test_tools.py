"""`doctor` and `tools install`."""

import subprocess
import sys

import pytest

from nfrspec.api import find_program


@pytest.fixture(autouse=True)
def bare_machine(isolated, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return str(path)


def test_a_program_on_path_comes_before_a_fetched_one(tmp_path):
    assert find_program("jq") is None
    assert put(tmp_path / "nfrspec/programs/jq/bin/jq") == find_program("jq")
    assert put(tmp_path / "bin/jq") == find_program("jq")


def test_doctor_says_what_is_present_and_what_the_rest_would_enable(cli, tmp_path):
    put(tmp_path / "bin/jq")
    rows = {line.split()[0]: line for line in reversed(cli("doctor").out.splitlines())}
    assert "present" in rows["jq"] and "present" in rows["nfrspec[tools]"]
    assert "missing" in rows["etcd"] and "`cluster: local`" in rows["etcd"]


def test_what_is_present_is_not_fetched(cli, tmp_path):
    path = put(tmp_path / "bin/jq")
    result = cli("tools", "install", "jq")
    assert (result.code, result.out, result.err) == (0, f"jq: {path}\n", "")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("kubctl", "did you mean 'kubectl'?"),
        ("jq", "nfrspec[tools]"),
    ],
)
def test_what_cannot_be_fetched_is_explained(cli, monkeypatch, name, message):
    monkeypatch.setitem(sys.modules, "rattler", None)
    result = cli("tools", "install", name)
    assert result.code == 2 and message in result.err


@pytest.mark.live
def test_a_fetched_program_runs(cli):
    result = cli("tools", "install", "jq")
    if "cannot fetch" in result.err:
        pytest.skip("conda-forge is out of reach")
    assert subprocess.check_output([find_program("jq"), "-n", "1 + 1"]) == b"2\n"
