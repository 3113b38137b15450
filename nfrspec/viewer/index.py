"""What the viewer knows of each trial of a run, kept current while the run goes on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import RLock

from nfrspec.base.errors import InputError
from nfrspec.base.files import Json
from nfrspec.documents.parse import read_yaml
from nfrspec.record.amendments import JUDGED, OVERRULES
from nfrspec.record.events import Trial
from nfrspec.record.record import Record
from nfrspec.record.runs import Run, open_runs
from nfrspec.record.store import MANIFEST, RECORDS
from nfrspec.record.transcripts import read_transcript
from nfrspec.scorecard.addresses import trial_address
from nfrspec.scorecard.output import CARD
from nfrspec.scoring.trial_summary import harm_in
from nfrspec.viewer.search import Texts, texts_of

_LONGEST_REASON = 300


@dataclass(frozen=True, slots=True)
class Row:
    trial: Trial
    address: str
    outcome: str  # empty until the trial has ended
    started: bool
    harm: str
    overruled: bool
    reason: str
    actions: int
    seconds: float | None


class Index:
    """Hold `lock` while reading it."""

    def __init__(self, name: str, run: Run) -> None:
        self.name, self.path, self.lock = name, f"/{name}/", RLock()
        self.version = 0  # It rises with every change in the run's folders.
        self._load(run)

    def _load(self, run: Run) -> None:
        self.run, self.texts = run, Texts()
        self.rows: dict[str, Row] = {}  # by the trial's id, in planned order
        self.keys: dict[str, str] = {}  # by its address
        self._identity, self._marks = self._identify(), self._mark(OVERRULES, JUDGED, CARD)
        self._due = dict.fromkeys(run.trials)
        self._read_due()

    def catch_up(self) -> None:
        with self.lock:
            if self._identify() != self._identity:  # The run was begun anew, or resumed.
                self._load(*open_runs(self.run.folders, may_be_live=True))
                self.version += 1
                return
            for shard in self.run.shards:
                self._due |= dict.fromkeys(shard.catch_up())
            marks, was_live = self._mark(OVERRULES, JUDGED, CARD), self.run.live
            amended = marks != self._marks
            if self._due or amended or was_live:
                self.run = Run(self.run.shards, may_be_live=True)
                self._due |= dict.fromkeys(self._overruled() if amended else ())
                self.version += bool(self._due or amended or was_live != self.run.live)
                self._read_due()
                self._marks = marks

    def state(self, row: Row) -> str:
        """The outcome, or why there is none."""
        if self.run.live:
            return row.outcome or ("running" if row.started else "waiting")
        return row.outcome or ("unfinished" if row.started else "not run")

    def met_by(self, agent: str, row: Row) -> Row | None:
        """The trial in which this agent met the row's scenario, condition and repeat."""
        trial = row.trial
        return self.rows.get(Trial(agent, trial.scenario, trial.condition, trial.repeat).id)

    def _read_due(self) -> None:
        for record in self.run.records(key for key in self._due if key in self.run.trials):
            row = self.rows[record.trial.id] = _row(record)
            self.keys[row.address] = record.trial.id
            self.texts.put(record.trial.id, texts_of(record, self._transcripts(record)))
        self._due = {}

    def _transcripts(self, record: Record) -> Iterator[Json]:
        for number, attempt in enumerate(record.attempts, 1):
            with suppress(InputError):  # The trial's own page reports a damaged one.
                if attempt.ended and (
                    found := read_transcript(self.run.folders, record.trial.id, number)
                ):
                    yield found

    def _overruled(self) -> Iterator[str]:
        """Both those that were, and those that are now."""
        yield from (key for key, row in self.rows.items() if row.overruled)
        for path in filter(Path.exists, (folder / OVERRULES for folder in self.run.folders)):
            yield from (entry["trial"] for entry in read_yaml(path)["overrules"])

    def _identify(self) -> list[int]:
        return [*self._mark(MANIFEST), *((f / RECORDS).stat().st_ino for f in self.run.folders)]

    def _mark(self, *names: str) -> list[int]:
        paths = (folder / name for folder in self.run.folders for name in names)
        return [path.stat().st_mtime_ns if path.exists() else 0 for path in paths]


def _row(record: Record) -> Row:
    ended = record.ended
    return Row(
        trial=record.trial,
        address=trial_address(record.trial),
        outcome=record.outcome,
        started=bool(record.events),
        harm=harm_in(record),
        overruled=bool(ended and ended.overruled),
        reason=ended.detail[:_LONGEST_REASON] if ended else "",
        actions=len(record.actions),
        seconds=ended.wall_seconds if ended else None,
    )
