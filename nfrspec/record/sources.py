"""Where a run's spec and scenario files lie, and which of them have changed since."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nfrspec.base.bundled import PACKAGE
from nfrspec.base.errors import InputError
from nfrspec.base.files import Json, digest, read_bytes, tracking_inputs
from nfrspec.base.secrets import redact
from nfrspec.documents.parse import read_yaml

SHIPPED = (PACKAGE / "specs").resolve()
BUNDLED = "nfrspec:"  # how the name of a file that we ship begins


def short_name(path: Path, base: Path) -> str:
    """A file's name without anything that is particular to this machine."""
    if path.resolve().is_relative_to(SHIPPED):
        return f"{BUNDLED}{path.resolve().relative_to(SHIPPED)}"
    return os.path.relpath(path, base)


def _path(name: str, base: Path) -> Path:
    shipped = name.startswith(BUNDLED)
    return SHIPPED / name.removeprefix(BUNDLED) if shipped else Path(os.path.normpath(base / name))


def describe_source(spec: Path, settings: Sequence[str], folder: Path) -> Json:
    about_scenarios = (text for text in settings if text.startswith(("scenarios", "plugins")))
    return {
        "spec": short_name(spec, folder),
        "settings": list(map(redact, about_scenarios)),
        "scenarios": _as_written(spec),
    }


def _as_written(spec: Path) -> str:
    document = read_yaml(spec, repeats=[])
    return digest(document.get("scenarios") if isinstance(document, dict) else None)


def spec_file(manifest: Json, folder: Path) -> Path | None:
    """Where the spec was. A run without `source` tells only that of a bundled one."""
    first = next(iter(manifest.get("inputs", ())), "")
    name = manifest.get("source", {}).get("spec") or (first if first.startswith(BUNDLED) else None)
    return _path(name, folder) if name else None


def changed_files(manifest: Json, folder: Path) -> Iterator[str]:
    """The files behind the trials that are still there, with other content. No code is run."""
    spec = spec_file(manifest, folder)
    if spec and "source" in manifest:
        with suppress(InputError):
            if _as_written(spec) != manifest["source"]["scenarios"]:
                yield spec.name
    for name in manifest.get("trial_inputs", ()):
        path = _path(name, spec.parent if spec else Path())
        if (spec or name.startswith(BUNDLED)) and path.is_file():
            with suppress(InputError), tracking_inputs() as hashes:
                read_bytes(path)
                if manifest["inputs"][name] not in hashes.values():
                    yield name
