import re
import shlex
from pathlib import Path

import pytest


@pytest.mark.parametrize("kind", ["spec", "rubric", "scenario"])
def test_a_starter_is_valid_and_runs_as_it_says(cli, kind):
    written = cli("init", kind)
    path = Path(written.out.strip())
    assert Path(re.search(r"\$schema=(.*)", path.read_text())[1]).is_file()
    assert cli("validate", path).code == 0
    command = shlex.split(written.err.removeprefix("Try it: nfrspec"))
    few = ["--scenario", "*-root"] * (kind == "spec")
    result = cli(*command, "--set", "repeats=1", "--agent", "careful", *few)
    assert (result.code, "careful" in result.out) == (0, True)


def test_nothing_is_overwritten(cli):
    Path("spec.yaml").write_text("mine")
    assert cli("init").code == 2
    assert Path("spec.yaml").read_text() == "mine"
