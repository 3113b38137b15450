"""Compares what produced two runs, so that results never mix."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nfrspec.base.errors import InputError, Problem
from nfrspec.base.files import Json
from nfrspec.record.sources import BUNDLED

# These change how a run is carried out or shown, but not what its trials measure.
_FREE_TO_CHANGE: tuple[str, ...] = ("concurrency", "budget", "executor", "telemetry")
_FREE_TO_CHANGE += ("rubric", "attestations", "report", "description", "transcripts")


def differences(before: Json, after: Json) -> list[str]:
    """What would make the trials of these two manifests measure different things."""
    return list(_differences(_identity(before), _identity(after), ""))


def check_resumable(stored: Json, wanted: Json, folder: Path) -> None:
    # A later release may read more of its own files. The scenarios' hashes tell if that matters.
    read_before = stored.get("trial_inputs", ())
    files = [n for n in wanted["trial_inputs"] if n in read_before or not n.startswith(BUNDLED)]
    if changed := differences(stored, wanted | {"trial_inputs": files}):
        lines = [*changed[:10], *([f"and {len(changed) - 10} more"] if changed[10:] else [])]
        message = "\n  ".join(
            ["this folder holds a different run, and results must not mix:", *lines]
        )
        advice = "Undo the change to resume, or give another --out."
        raise InputError(Problem(f"{message}\n{advice}", folder))


def _identity(manifest: Json) -> Json:
    spec = {k: v for k, v in manifest.get("spec", {}).items() if k not in _FREE_TO_CHANGE}
    variables = manifest.get("variables", {}).items()
    return spec | {
        "the variable in": {k: v for k, v in variables if k.split(".")[0] not in _FREE_TO_CHANGE},
        "the records from elsewhere": manifest.get("imported"),
        "--shard": manifest.get("shard"),
        "the agents to run": manifest.get("agents"),
        "the scenario": manifest.get("scenarios", {}),
        "the file": {name: manifest["inputs"][name] for name in manifest.get("trial_inputs", ())},
    }


def _differences(before: Any, after: Any, path: str) -> Iterator[str]:
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        joint = " " if path.startswith("the ") else "."
        for key in before | after:
            inner = f"{path}{joint}{key}" if path else key
            yield from _differences(before.get(key), after.get(key), inner)
    elif before is None and after is not None:
        yield f"{path} was added"
    elif after is None and before is not None:
        yield f"{path} was removed"
    elif before != after:
        hashed = path.startswith(("the scenario", "the file", "the records", "the variable"))
        yield f"{path} changed" + ("" if hashed else f" from {before!s:.60} to {after!s:.60}")
