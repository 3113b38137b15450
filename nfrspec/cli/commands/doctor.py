"""`nfrspec doctor`"""

from collections.abc import Iterator
from importlib import metadata
from re import findall

import click

from nfrspec.base.programs import Program, find_program
from nfrspec.base.terminal import show_table
from nfrspec.interfaces.registry import Registry

_EXTRAS = {
    "ansible": "running Ansible playbooks that agents hand in",
    "cel": "Kyverno rules that are written in CEL",
    "dask": "`executor: {use: dask}`",
    "hub": "fetching data sets from Hugging Face",
    "mcp": "offering a scenario's tools to outside agents over MCP",
    "tools": "`nfrspec tools install`",
}


@click.command("doctor")
def command() -> None:
    """Show which optional programs and extras are present, and what each of them enables."""
    programs = Registry().named["program"].values()
    rows = [*map(_program, sorted(programs, key=lambda program: program.name)), *_extras()]
    show_table(("Name", "State", "Enables", "Where it is, or how to get it"), rows)


def _program(program: Program) -> tuple[str, ...]:
    if path := find_program(program.name):
        return program.name, "present", program.enables, path
    way = f"nfrspec tools install {program.name}" if program.package else "put it on PATH"
    return program.name, "missing", program.enables, way


def _extras() -> Iterator[tuple[str, ...]]:
    required = "\n".join(metadata.requires("nfrspec") or ())
    for extra, enables in _EXTRAS.items():
        packages = findall(rf"(?m)^([\w.-]+).*extra == .{extra}.$", required)
        try:
            state, where = "present", ", ".join(f"{p} {metadata.version(p)}" for p in packages)
        except metadata.PackageNotFoundError:
            state, where = "missing", f"pip install 'nfrspec[{extra}]'"
        yield f"nfrspec[{extra}]", state, enables, where
