"""Says what produced a run, and whether a spec may resume it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nfrspec.errors import InputError, Problem
from nfrspec.files import PACKAGE, Json, digest
from nfrspec.metrics import Metric
from nfrspec.record import Trial
from nfrspec.secrets import redact_all
from nfrspec.spec import Spec

# These change how a run is carried out or shown, but not what its trials measure.
_FREE_TO_CHANGE: tuple[str, ...] = ("concurrency", "budget", "executor", "telemetry")
_FREE_TO_CHANGE += ("rubric", "attestations", "report", "description")


def describe_run(spec: Spec, trials: Sequence[Trial]) -> Json:
    scenarios = dict.fromkeys(trial.scenario for trial in trials if not trial.imported)
    inputs = {_short(path, spec.path.parent): sha for path, sha in spec.inputs.items()}
    unbound = {Path(os.path.abspath(file)) for file in (spec.path, *spec.scoring_files)}
    manifest: Json = redact_all(
        {
            "name": spec.name,
            "phase": spec.phase,
            "spec": spec.document,
            "rubric": spec.rubric.document,
            "attestations": spec.attestations,
            "report": spec.report,
            "agents": list(dict.fromkeys(trial.agent for trial in trials)),
            "scenarios": {name: digest(spec.cases[name].scenario.data) for name in scenarios},
            "inputs": inputs,
            "trial_inputs": [_short(p, spec.path.parent) for p in spec.inputs if p not in unbound],
            "metrics": describe_metrics(spec.metrics.values()),
            "notes": list(spec.notes),
        }
    )
    return manifest


def describe_metrics(metrics: Iterable[Metric]) -> Json:
    """Enough to score the run where its plugins are not installed."""
    return {m.name: {"unit": m.unit, "definition": m.definition, "harm": m.harm} for m in metrics}


def _short(path: Path, base: Path) -> str:
    """A file's name without anything that is particular to this machine."""
    shipped = (PACKAGE / "specs").resolve()
    if path.resolve().is_relative_to(shipped):
        return f"nfrspec:{path.resolve().relative_to(shipped)}"
    return os.path.relpath(path, base)


def differences(before: Json, after: Json) -> list[str]:
    """What would make the trials of these two manifests measure different things."""
    return list(_differences(_identity(before), _identity(after), ""))


def check_resumable(stored: Json, wanted: Json, folder: Path) -> None:
    if changed := differences(stored, wanted):
        lines = [*changed[:10], *([f"and {len(changed) - 10} more"] if changed[10:] else [])]
        message = "\n  ".join(
            ["this folder holds a different run, and results must not mix:", *lines]
        )
        advice = "Undo the change to resume, or give another --out."
        raise InputError(Problem(f"{message}\n{advice}", folder))


def _identity(manifest: Json) -> Json:
    spec = {k: v for k, v in manifest.get("spec", {}).items() if k not in _FREE_TO_CHANGE}
    return spec | {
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
        hashed = path.startswith(("the scenario", "the file", "the records"))
        yield f"{path} changed" + ("" if hashed else f" from {before!s:.60} to {after!s:.60}")
