"""`nfrspec init`

A starter is `specs/starters/KIND.yaml`, or a folder `KIND/` that is copied whole. A folder without
a YAML file holds one starter for each NAME. A starter's comment "Try it:" is shown as the next
step, and in it `{}` stands for the path that was written.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import click

from nfrspec.base.bundled import PACKAGE
from nfrspec.base.errors import InputError, Problem, unknown
from nfrspec.base.terminal import say, show

_SCHEMAS = ".nfrspec"  # A copy beside the file keeps the reference true on any machine.
_FIRST_STEP = re.compile(r"^# (Try it: .*)", re.MULTILINE)


def _starters(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("[!._]*"))}


_KINDS = _starters(PACKAGE / "specs" / "starters")


@click.command("init")
@click.argument("kind", type=click.Choice(list(_KINDS)), default="spec")
@click.argument("name", required=False)
@click.option("--out", type=Path, metavar="PATH", help="Default: named after the starter.")
@click.option("--from", "source", type=Path, metavar="PATH", help="Draft it from these files.")
def command(kind: str, name: str | None, out: Path | None, source: Path | None) -> None:
    """Write a commented starter that runs as it is, and the schemas that editors complete from."""
    starter = _chosen(kind, name)
    path = out or Path(starter.name)
    if path.exists():
        raise InputError(Problem("this exists already; give another name with --out", path))
    if starter.is_dir() and not source:
        shutil.copytree(starter, path, ignore=shutil.ignore_patterns("__pycache__"))
        texts = {file: file.read_text("utf-8") for file in sorted(path.glob("*.yaml"))}
    else:
        texts = {path: _drafted(kind, source) if source else starter.read_text("utf-8")}
    shutil.copytree(PACKAGE / "schemas", path.parent / _SCHEMAS, dirs_exist_ok=True)
    show(str(path))
    for file, text in texts.items():
        file.write_text(text := _placed(text, file, path), "utf-8")
        for step in _FIRST_STEP.findall(text):
            say(step)


def _chosen(kind: str, name: str | None) -> Path:
    starter = _KINDS[kind]
    if starter.is_file() or any(starter.glob("*.yaml")):
        if name:
            raise InputError(f"`init {kind}` takes no name; give the path with --out")
        return starter
    named = _starters(starter)
    if not name:
        raise InputError(f"name the {kind}: {', '.join(named)}")
    if name not in named:
        raise InputError(unknown(kind, name, named))
    return named[name]


def _drafted(kind: str, source: Path) -> str:
    from nfrspec.interfaces.registry import Registry

    if not (drafter := Registry().named["drafter"].get(kind)):
        raise InputError(f"`init {kind}` takes no --from")
    text: str = drafter.create({"from": source})
    return text


def _placed(text: str, file: Path, written: Path) -> str:
    schemas = os.path.relpath(written.parent / _SCHEMAS, file.parent)
    text = re.sub(r"\$schema=\S*schemas/", f"$schema={schemas}/", text)
    return _FIRST_STEP.sub(lambda line: line[0].replace("{}", shlex.quote(str(written))), text)
