"""Finds the specs, rubrics and templates that ship with nfrspec."""

from importlib import resources
from pathlib import Path

from nfrspec.base.errors import InputError, unknown
from nfrspec.base.files import locate

PACKAGE = Path(str(resources.files("nfrspec")))
TEMPLATES = PACKAGE / "reports"


def bundled(folder: str) -> dict[str, Path]:
    """The YAML files that ship in one of the package's folders, by name."""
    return {path.stem: path for path in sorted((PACKAGE / folder).resolve().glob("*.yaml"))}


def find_file(name: str, folder: str, what: str, base: Path = Path()) -> Path:
    """Take a name as a path from `base`, or else as one of the bundled files."""
    path, shipped = locate(base, name), bundled(folder)
    if path.is_file():
        return path
    if name in shipped:
        return shipped[name]
    nearby = [str(Path(name).parent / file.name) for file in path.parent.glob("*.y*ml")]
    raise InputError(unknown(what, name, [*shipped, *nearby]))
