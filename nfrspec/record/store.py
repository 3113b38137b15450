"""A run's folder: its manifest and its append-only records."""

import fcntl
import json
import os
import re
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from nfrspec import __version__
from nfrspec.base.errors import InputError, Problem
from nfrspec.base.files import Json, read_text, write_whole
from nfrspec.base.secrets import redact
from nfrspec.record.codec import decode_line, decode_trial, encode, skim
from nfrspec.record.events import Engine, Event, Trial
from nfrspec.record.record import Record

FORMAT = 1
MANIFEST = "manifest.json"
RECORDS = "records.jsonl"
WHOLE_RUN = ""  # the trial id of events that belong to no trial
_NEW_ATTEMPT = -1  # among offsets
_LINE_BREAK = ord("\n")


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


def create_run(
    folder: Path, manifest: Json, records: Iterable[Record], events: Iterable[Event] = ()
) -> None:
    """Write a new run. A record without events is a planned trial; `events` belong to no trial."""
    whole_run = (encode(WHOLE_RUN, 0, event) for event in events)
    write_whole(folder / RECORDS, encoded(records) + "".join(whole_run))
    created = datetime.now(UTC).isoformat(timespec="seconds")
    stamp = {"format": FORMAT, "nfrspec": __version__, "created": created}
    write_manifest(folder, stamp | manifest)  # Last: it marks the folder as a run.


def encoded(records: Iterable[Record]) -> str:
    return "".join(line for record in records for line in _lines(record))


def _lines(record: Record) -> Iterator[str]:
    yield encode(record.trial.id, 0, record.trial)
    for number, attempt in enumerate(record.attempts, 1):
        yield from (encode(record.trial.id, number, event) for event in attempt.events)


def export(folder: Path, trial: Trial, files: Mapping[str, str]) -> None:
    """Write a trial's files for other tools. No name can lead out of the run's folder."""
    for name, text in files.items():
        parts = (re.sub(r"[^\w.@+-]|^\.|^$", "_", part) for part in (trial.agent, *name.split("/")))
        path = folder.joinpath("answers", *parts)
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
        # For each trial: the number of its last attempt, and then where each event's line starts.
        self._offsets: dict[str, array[int]] = {}
        self._actions: dict[str, dict[int, int]] = {}  # their places there, until the attempt ends
        self.catch_up()

    def catch_up(self) -> set[str]:
        """Read the lines that were appended since the last look. Returns their trials' ids."""
        touched = set()
        with self._open() as file:
            file.seek(self.size)
            for line in file:
                if line[-1] != _LINE_BREAK:
                    break  # Torn by a crash, or still being written, so it has not taken effect.
                try:
                    touched.add(self._index(line))
                except (ValueError, LookupError, TypeError, AttributeError) as error:
                    raise self._damaged(error, self.size) from error
                self.size += len(line)
        return touched

    def _index(self, line: bytes) -> str:
        head = skim(line)
        trial_id, kind = sys.intern(head.trial), head.event
        if kind == "Engine" or trial_id == WHOLE_RUN:
            if isinstance(event := decode_line(line), Engine):
                self.engines[event.name] = event.version
            else:
                self.events.append(event)
            return trial_id
        if kind == "Trial":
            self.trials[trial_id], self._offsets[trial_id] = decode_trial(line), array("q", [0])
            return trial_id
        offsets = self._offsets[trial_id]
        if head.attempt != offsets[0] or len(offsets) == 1:
            offsets[0], self.outcomes[trial_id], self._actions[trial_id] = head.attempt, "", {}
            offsets.append(_NEW_ATTEMPT)
        if kind == "Action":  # Its later entry takes the place of its earlier one.
            at = self._actions.setdefault(trial_id, {}).setdefault(head.id, len(offsets))
            if at < len(offsets):
                offsets[at] = self.size
                return trial_id
        elif kind == "Ended":
            self.outcomes[trial_id] = sys.intern(head.outcome)
            self._actions.pop(trial_id, None)
        offsets.append(self.size)
        self.cost += head.cost
        return trial_id

    def _open(self) -> BinaryIO:
        try:
            return (self.folder / RECORDS).open("rb", buffering=1 << 16)
        except OSError as error:
            message = f"cannot read this file: {error.strerror}"
            raise InputError(Problem(message, self.folder / RECORDS)) from error

    def _damaged(self, error: Exception, offset: int) -> InputError:
        with self._open() as file:
            line = file.read(offset).count(b"\n") + 1
        message = f"damaged record ({type(error).__name__}: {error}); restore the file from a copy"
        return InputError(Problem(message, self.folder / RECORDS, line))

    def attempts(self, trial_id: str) -> int:
        return self._offsets[trial_id][0]

    def records(self, trial_ids: Iterable[str] | None = None) -> Iterator[Record]:
        """The records of these trials, or of all in planned order."""
        with self._open() as file:
            for trial_id in self.trials if trial_ids is None else trial_ids:
                trial, tries = self.trials[trial_id], self._attempts_at(file, trial_id)
                earlier = tuple(Record(trial, tuple(events)) for events in tries[:-1])
                yield Record(trial, tuple(tries[-1]) if tries else (), earlier)

    def _attempts_at(self, file: BinaryIO, trial_id: str) -> list[list[Event]]:
        tries: list[list[Event]] = []
        for offset in self._offsets[trial_id][1:]:
            if offset == _NEW_ATTEMPT:
                tries.append([])
                continue
            file.seek(offset)
            try:
                tries[-1].append(decode_line(file.readline()))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise self._damaged(error, offset) from error
        return tries


class Journal:
    """Appends events, each handed to the system before the next step is taken."""

    def __init__(self, folder: Path, size: int) -> None:
        self._descriptor = os.open(folder / RECORDS, os.O_WRONLY | os.O_APPEND)
        os.ftruncate(self._descriptor, size)  # What follows was torn by a crash.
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
