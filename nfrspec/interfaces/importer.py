"""What an importer provides: other people's trace files, as records."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nfrspec.interfaces.metric import Metric
from nfrspec.record.events import Value
from nfrspec.record.record import Record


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
