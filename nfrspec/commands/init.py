"""`nfrspec init`"""

import re
import shlex
import shutil
from pathlib import Path

import click

from nfrspec.errors import InputError, Problem
from nfrspec.files import PACKAGE, bundled
from nfrspec.terminal import say, show

_SCHEMAS = ".nfrspec"  # A copy beside the file keeps the reference true on any machine.
_FIRST_STEP = {
    "spec": "nfrspec run {}",
    "rubric": "nfrspec run incident-replay --set rubric={}",
    "scenario": "nfrspec run incident-replay --set scenarios.0.from={}",
}


@click.command("init")
@click.argument("kind", type=click.Choice(list(_FIRST_STEP)), default="spec")
@click.option(
    "--out", type=Path, metavar="FILE", help="Default: spec.yaml, rubric.yaml or scenario.yaml."
)
def command(kind: str, out: Path | None) -> None:
    """Write a commented starter that runs as it is, and the schemas that editors complete from."""
    path = out or Path(f"{kind}.yaml")
    if path.exists():
        raise InputError(Problem("this exists already; give another name with --out", path))
    text = bundled("specs/starters")[kind].read_text("utf-8")
    shutil.copytree(PACKAGE / "schemas", path.parent / _SCHEMAS, dirs_exist_ok=True)
    path.write_text(re.sub(r"\$schema=\S*/", f"$schema={_SCHEMAS}/", text), "utf-8")
    show(str(path))
    say(f"Try it: {_FIRST_STEP[kind].format(shlex.quote(str(path)))}")
