"""Turns other people's trace files into records."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nfrspec.errors import InputError, Problem, Problems
from nfrspec.metrics import Metric
from nfrspec.record import Record, Value


@dataclass(frozen=True)
class Imported:
    """One trace, as a record."""

    id: str
    source: str  # where it was found
    record: Record
    notes: Sequence[str] = ()  # what a reader of its figures should know


def digest_of_notes(traces: Iterable[Imported]) -> Iterator[str]:
    """One note of each kind, so that a thousand traces do not bury the rest."""
    kinds: dict[str, list[tuple[Imported, str]]] = {}
    for trace in traces:
        for note in trace.notes:
            kinds.setdefault(re.sub(r"[\d,]+", "", note), []).append((trace, note))
    for (trace, note), *others in kinds.values():
        more = f" Likewise {len(others):,} more." if others else ""
        yield f"{trace.record.trial.scenario:.40} (trace {trace.id}): {note}{more}"


class Importer(ABC):
    """Gathers one agent's files. A trace may be spread over several of them."""

    metrics: Sequence[Metric] = ()  # those that it puts on record
    # For `analyze --export NAME`: a record as another tool's files, by file name.
    exports: Mapping[str, Callable[[Record], Mapping[str, str]]] = {}

    @abstractmethod
    def wants(self, path: Path) -> bool:
        """Whether a file that was found in a folder is worth opening."""

    @abstractmethod
    def add(self, path: Path) -> bool:
        """Take a file in. Return False for another format; raise `InputError` for a bad file."""

    @abstractmethod
    def traces(self, agent: str) -> Iterable[Imported]:
        """What the files hold, as trials of this agent."""

    def figures(self) -> Mapping[str, Mapping[str, Value]]:
        """Values that belong to no trace, such as a server's counters, by file."""
        return {}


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
