"""Turns other people's trace files into records, and those into a run."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from nfrspec.base.errors import InputError, Problem, Problems, unknown
from nfrspec.base.secrets import redact
from nfrspec.base.terminal import say
from nfrspec.interfaces.importer import Imported, Importer
from nfrspec.interfaces.metric import Metric, describe_metrics
from nfrspec.record.events import Measures, ModelCall, Value
from nfrspec.record.record import Record
from nfrspec.record.store import (
    MANIFEST,
    RECORDS,
    create_run,
    export,
    read_manifest,
)
from nfrspec.rubric.load import load_rubric


@dataclass
class Findings:
    traces: list[Imported] = field(default_factory=list)
    figures: dict[str, Mapping[str, Value]] = field(default_factory=dict)
    skipped: list[Path] = field(default_factory=list)  # found in a folder, and in no known format
    problems: Problems = field(default_factory=Problems)


def import_paths(paths: Sequence[Path], make: Callable[[], Sequence[Importer]]) -> Findings:
    """Each folder is one agent's, and so are all the loose files. A bad file stops nothing."""
    found = Findings()
    paths = list({path.resolve(): path for path in paths}.values())
    folders = [path for path in paths if path.is_dir()]
    for agent, folder in zip(_names(folders), folders, strict=True):
        importers = make()
        files = [p for p in _files_in(folder, found) if any(i.wants(p) for i in importers)]
        foreign = _read(files, importers, agent, found)
        found.skipped += foreign
        if len(foreign) == len(files):
            found.problems.append(Problem("this folder holds no trace file", folder))
    if loose := [path for path in paths if path not in folders]:
        agent = loose[0].name.split(".")[0] if len(loose) == 1 else "files"
        agent = f"{agent} (files)" if agent in _names(folders) else agent or "files"
        for path in _read(loose, make(), agent, found):
            found.problems.append(Problem("no trace in a format that nfrspec reads", path))
    return found


def _read(
    files: Iterable[Path], importers: Sequence[Importer], agent: str, found: Findings
) -> list[Path]:
    """Returns the files that no importer knows."""
    foreign = []
    for path in files:
        with found.problems.gather():
            try:
                if not any(importer.add(path) for importer in importers):
                    foreign.append(path)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                raise InputError(Problem(f"a value has the wrong shape: {error}", path)) from error
            except RecursionError as error:
                raise InputError(Problem("nested too deeply", path)) from error
    for importer in importers:
        found.traces += importer.traces(agent.replace("|", "/"))
        found.figures.update(importer.figures())
    return foreign


def _files_in(folder: Path, found: Findings) -> list[Path]:
    def unreadable(error: OSError) -> None:
        found.problems.append(Problem(f"cannot read this folder: {error.strerror}", error.filename))

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += (Path(parent, name) for name in names if not name.startswith("."))
    return sorted(filter(Path.is_file, files))


def _names(folders: Sequence[Path]) -> list[str]:
    """The ends of the paths, as short as will tell them apart."""
    parts = [Path(os.path.abspath(folder)).parts for folder in folders]
    for length in range(1, max(map(len, parts), default=0) + 1):
        if len({own[-length:] for own in parts}) == len(parts):
            return ["/".join(own[-length:]) for own in parts]
    return []


def with_windows(traces: Sequence[Imported], windows: Mapping[str, int]) -> list[Imported]:
    models = {call.model for trace in traces for call in trace.record.model_calls}
    if strangers := windows.keys() - models - {""}:
        raise InputError(
            *(Problem(unknown("model", m, models), "--context-window") for m in strangers)
        )

    def sized(record: Record) -> Record:
        events = (
            replace(e, context_window=windows.get(e.model, windows.get("")))
            if isinstance(e, ModelCall)
            else e
            for e in record.events
        )
        return replace(record, events=tuple(events))

    return [replace(trace, record=sized(trace.record)) for trace in traces]


def write_run(
    folder: Path,
    found: Findings,
    metrics: Mapping[str, Metric],
    rubric: str,
    inputs: Mapping[Path, str],
    notes: Sequence[str],
) -> None:
    taken = (folder / MANIFEST).exists() or (folder / RECORDS).exists()
    if taken and not read_manifest(folder).get("imported"):
        raise InputError(Problem("this folder holds a run; give another --out", folder))
    records = [trace.record for trace in found.traces]
    manifest = {
        "name": "traces",
        "phase": "replay",  # Nothing shows where a trace was made, so it claims the least.
        "rubric": load_rubric(rubric, metrics).document,
        "agents": list(dict.fromkeys(record.trial.agent for record in records)),
        "inputs": {f"{n}: {path.name}": sha for n, (path, sha) in enumerate(inputs.items(), 1)},
        "metrics": describe_metrics(metrics.values()),
        "notes": list(map(redact, notes)),
        "imported": True,
    }
    create_run(folder, manifest, records, map(Measures, found.figures.values()))


def export_traces(
    folder: Path, traces: Sequence[Imported], write: Callable[[Record], Mapping[str, str]]
) -> None:
    taken: Counter[str] = Counter()
    for trace in traces:
        trial = trace.record.trial
        name = re.sub(r"[^\w.@+-]", "_", trial.scenario)[:60]
        taken[key := f"{trial.agent}/{name.lower()}"] += 1
        place = f"{name}/{taken[key]}" if taken[key] > 1 else name
        export(
            folder, trial, {f"{place}/{file}": text for file, text in write(trace.record).items()}
        )
    say(f"Exported {len(traces):,} into {folder / 'answers'}")
