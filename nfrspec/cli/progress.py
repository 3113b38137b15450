"""Shows how a run is getting on."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from rich import progress
from rich.console import Console

from nfrspec.base.terminal import printable, say
from nfrspec.planning.spec import Spec
from nfrspec.record.events import OUTCOMES, Ended
from nfrspec.record.record import Record

_QUIET_SECONDS = 30  # between lines, where there is no terminal to draw a bar on
_ROW = "{:<16.16} {:<24.24} {:<32.32} {:<6} {:>15}  {:<11} {:<40.40} {}"
_COLUMNS = (
    "Agent",
    "Scenario",
    "Description",
    "Passed",
    "Time to resolve",
    "Error",
    "Message",
    "Date",
)


class Progress:
    def __init__(self, spec: Spec, total: int, done: int) -> None:
        self._total, self._done = total, done
        self._outcomes = Counter[str]()
        self._rows = any(case.domain.slow for case in spec.cases.values())
        self._last_line = time.monotonic()
        self._said: set[str] = set()
        console = Console(stderr=True)
        self._drawn = console.is_terminal and not (spec.operator and spec.operator.uses_terminal)
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}"),
            console=console,
            transient=True,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=total, completed=done)

    @contextmanager
    def shown(self) -> Iterator[None]:
        if self._rows:
            self.note(_ROW.format(*_COLUMNS))
        if not self._drawn:
            yield
            return
        with self._bar:
            yield

    def note(self, text: str) -> None:
        if text in self._said:
            return
        self._said.add(text)
        if self._drawn:
            self._bar.console.out(printable(text), highlight=False)
        else:
            say(text)

    def settled(self, agent: str, spared: int) -> None:
        self._total -= spared
        self._bar.update(self._task, total=self._total)
        if spared:
            self.note(f"The levels of {agent} are settled, which spares it {spared:,} trials.")

    def finished(self, record: Record) -> None:
        self._done += 1
        self._outcomes[record.outcome] += 1
        tally = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.most_common())
        if self._rows and record.ended:
            self.note(_row(record, record.ended))
        if self._drawn:
            self._bar.update(self._task, completed=self._done, description=tally)
        elif not self._rows and time.monotonic() - self._last_line > _QUIET_SECONDS:
            self._last_line = time.monotonic()
            say(f"{self._done} of {self._total} trials: {tally}")


def _row(record: Record, ended: Ended) -> str:
    trial, passed = record.trial, OUTCOMES[ended.outcome].passed
    return _ROW.format(
        trial.agent,
        trial.scenario,
        trial.title,
        {True: "yes", False: "no", None: ""}[passed],
        f"{ended.wall_seconds:.1f} s" if passed and ended.wall_seconds is not None else "",
        "" if ended.outcome in ("passed", "failed") else ended.outcome,
        " ".join(ended.detail.split()),
        f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}",
    )
