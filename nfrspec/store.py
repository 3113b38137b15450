"""A run's folder: its manifest and its append-only records."""

import fcntl
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from nfrspec import __version__
from nfrspec.codec import decode, encode, parse, skim
from nfrspec.errors import InputError, Problem
from nfrspec.files import Json, read_text, write_whole
from nfrspec.record import Engine, Event, Record, Trial
from nfrspec.secrets import redact, redact_all

FORMAT = 1
MANIFEST = "manifest.json"
RECORDS = "records.jsonl"
WHOLE_RUN = ""  # the trial id of events that belong to no trial


def read_manifest(folder: Path) -> Json:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(Problem(f"not a run folder: it has no {MANIFEST}", folder))
    try:
        manifest: Json = json.loads(read_text(path))
        newer = manifest["format"] > FORMAT
    except (ValueError, LookupError, TypeError) as error:
        line = getattr(error, "lineno", None)
        raise InputError(Problem(f"not a run's manifest: {error}", path, line)) from error
    if newer:
        message = (
            f"this run has format {manifest['format']}, and nfrspec {__version__} reads up to "
            f"format {FORMAT}; upgrade nfrspec"
        )
        raise InputError(Problem(message, path))
    return manifest


def write_manifest(folder: Path, manifest: Json) -> None:
    write_whole(folder / MANIFEST, json.dumps(manifest, indent=2) + "\n")


def create_run(folder: Path, manifest: Json, records: Iterable[Record]) -> None:
    """Write a new run. A record without events is a planned trial."""
    folder.mkdir(parents=True, exist_ok=True)
    write_whole(folder / RECORDS, "".join(line for r in records for line in _lines(r)))
    created = datetime.now(UTC).isoformat(timespec="seconds")
    stamp = {"format": FORMAT, "nfrspec": __version__, "created": created}
    write_manifest(folder, stamp | redact_all(manifest))  # Last: it marks the folder as a run.


def _lines(record: Record) -> Iterator[str]:
    yield encode(record.trial.id, 0, record.trial)
    for number, attempt in enumerate(record.attempts, 1):
        yield from (encode(record.trial.id, number, event) for event in attempt.events)


def export(folder: Path, trial: Trial, files: Mapping[str, str]) -> None:
    """Write a trial's files for other tools. No name can lead out of the run's folder."""
    for name, text in files.items():
        parts = (re.sub(r"[^\w.@+-]|^\.|^$", "_", part) for part in (trial.agent, *name.split("/")))
        path = folder.joinpath("answers", *parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, redact(text))


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the folder against other writers. The system frees the lock if this process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(Problem(f"cannot make this folder: {error.strerror}", folder)) from error
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(Problem("another nfrspec is writing to this folder", folder)) from None
        yield
    finally:
        os.close(descriptor)


class StoredRun:
    """An index of a run folder. Records are read one at a time, so that memory stays small."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.trials: dict[str, Trial] = {}
        self.events: list[Event] = []  # of the whole run
        self.engines: dict[str, str] = {}
        self.outcomes: dict[str, str] = {}  # of each started trial's last attempt
        self.cost = 0.0  # of every attempt
        self.size = 0  # up to the end of the last whole line
        self._offsets: dict[str, dict[int, dict[int, int]]] = {}
        with self._open() as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    break  # Torn by a crash, so it never took effect.
                try:
                    self._index(skim(line))
                except (ValueError, LookupError, TypeError) as error:
                    raise self._damaged(error, number) from error
                self.size += len(line)

    def _index(self, entry: Json) -> None:
        trial_id, kind = entry["trial"], entry["event"]
        if kind == "Engine" or trial_id == WHOLE_RUN:
            event: Any = decode(entry)
            if isinstance(event, Engine):
                self.engines[event.name] = event.version
            else:
                self.events.append(event)
        elif kind == "Trial":
            trial: Any = decode(entry)
            self.trials[trial_id], self._offsets[trial_id] = trial, {}
        else:
            attempts = self._offsets[trial_id]
            if kind == "Ended" or entry["attempt"] not in attempts:
                self.outcomes[trial_id] = entry.get("outcome", "")
            # An action's later entry takes the place of its earlier one.
            slot = -entry["id"] if kind == "Action" else self.size
            attempts.setdefault(entry["attempt"], {})[slot] = self.size
            self.cost += entry.get("cost", 0.0)

    def _open(self) -> BinaryIO:
        try:
            return (self.folder / RECORDS).open("rb")
        except OSError as error:
            message = f"cannot read this file: {error.strerror}"
            raise InputError(Problem(message, self.folder / RECORDS)) from error

    def _damaged(self, error: Exception, line: int | None = None) -> InputError:
        message = f"damaged record ({type(error).__name__}: {error}); restore the file from a copy"
        return InputError(Problem(message, self.folder / RECORDS, line))

    def attempts(self, trial_id: str) -> int:
        return max(self._offsets[trial_id], default=0)

    def records(self, trial_ids: Iterable[str] | None = None) -> Iterator[Record]:
        """The records of these trials, or of all in planned order."""
        with self._open() as file:
            for trial_id in self.trials if trial_ids is None else trial_ids:
                trial = self.trials[trial_id]
                tries = [
                    tuple(self._event_at(file, offset) for offset in offsets.values())
                    for offsets in self._offsets[trial_id].values()
                ]
                earlier = tuple(Record(trial, events) for events in tries[:-1])
                yield Record(trial, tries[-1] if tries else (), earlier)

    def _event_at(self, file: BinaryIO, offset: int) -> Any:
        file.seek(offset)
        try:
            return decode(parse(file.readline()))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            file.seek(0)
            raise self._damaged(error, file.read(offset).count(b"\n") + 1) from error


class Journal:
    """Appends events, each handed to the system before the next step is taken."""

    def __init__(self, run: StoredRun) -> None:
        self._descriptor = os.open(run.folder / RECORDS, os.O_WRONLY | os.O_APPEND)
        os.ftruncate(self._descriptor, run.size)
        self.failure: OSError | None = None

    def append(self, trial_id: str, attempt: int, event: Event) -> None:
        """After one failed write nothing more is written, so only the last line can be torn."""
        if self.failure:
            raise self.failure
        data = encode(trial_id, attempt, event).encode()
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self.failure = error
            raise

    def close(self) -> None:
        try:
            os.fsync(self._descriptor)
        finally:
            os.close(self._descriptor)
