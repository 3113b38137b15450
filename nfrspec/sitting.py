"""One sitting of a run: start or resume its folder, and work until done or interrupted."""

import asyncio
import os
import signal
import time
from collections import Counter
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from nfrspec.errors import InfraError, InputError, Problem
from nfrspec.files import digest
from nfrspec.manifest import check_resumable, describe_run
from nfrspec.progress import Progress
from nfrspec.record import OUTCOMES, Note, Record, Trial
from nfrspec.runner import Runner
from nfrspec.spec import Spec
from nfrspec.store import (
    MANIFEST,
    RECORDS,
    WHOLE_RUN,
    Journal,
    StoredRun,
    create_run,
    write_manifest,
)
from nfrspec.terminal import say

Shard = tuple[int, int]  # which one, from 1, and of how many
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 2.0  # Wrappers such as make pass on a signal that we got ourselves.


def open_folder(
    spec: Spec, trials: Sequence[Trial], folder: Path, shard: Shard | None
) -> StoredRun:
    stored = StoredRun(folder) if (folder / MANIFEST).exists() else None
    if stored and stored.outcomes and trials:  # What it brought at first stands, whoever is down.
        brought, gaps = [Record(t) for t in stored.trials.values() if t.imported], list[str]()
    else:
        brought, gaps = _brought(spec, needed=not trials)
    if not trials and not brought:
        raise InputError(Problem("there are no trials to run and no records to score", spec.path))
    manifest = describe_run(spec, [*trials, *(record.trial for record in brought)])
    if brought:  # Beside trials they are read once, so only the options for reading are compared.
        read = spec.document["telemetry"] if trials else [repr(record) for record in brought]
        manifest["imported"] = digest(read)
    if shard:
        manifest["shard"] = list(shard)
    if stored:
        if stored.outcomes:  # Otherwise nothing has run, so nothing can mix.
            check_resumable(stored.manifest, manifest, folder)
            write_manifest(folder, stored.manifest | manifest)
            return stored
        (folder / MANIFEST).unlink()
    elif (folder / RECORDS).exists() and _holds_results(folder / RECORDS) and not brought:
        raise InputError(Problem(f"it has records but no {MANIFEST}; give another --out", folder))
    create_run(folder, manifest, [*map(Record, trials), *brought])
    for gap in gaps:
        say(gap)
        with closing(Journal(StoredRun(folder))) as journal:
            journal.append(WHOLE_RUN, 0, Note(gap))
    return StoredRun(folder)


def _brought(spec: Spec, needed: bool) -> tuple[list[Record], list[str]]:
    """The trials that took place elsewhere, and a note on each source that is down."""
    brought, gaps = list[Record](), list[str]()
    for name, source in spec.telemetry.items():
        try:
            brought += list(source.records())  # All of them or none.
        except InfraError as error:
            if needed:
                raise
            gaps.append(f"The trials go on, but the telemetry source {name} gave nothing: {error}")
    if both := {record.trial.agent for record in brought} & set(spec.contenders):
        message = (
            f"'{min(both)}' has both trials to run and records from elsewhere, which must not be "
            "pooled; put the records in a spec of their own, and give both runs to `nfrspec score`"
        )
        raise InputError(Problem(message, spec.path))
    for trial, times in Counter(record.trial.id for record in brought).most_common(1):
        if times > 1:
            agent, scenario, *_ = trial.split("|")
            message = f"the telemetry sources bring '{scenario}' of '{agent}' more than once"
            raise InputError(Problem(message, spec.path))
    return brought, gaps


def _holds_results(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b'"event":"Trial"' not in line for line in file)


def unfinished(outcomes: Mapping[str, str], trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if OUTCOMES[outcomes.get(trial.id, "")].retry]


def sit(spec: Spec, stored: StoredRun, trials: Sequence[Trial]) -> bool:
    """Run those of the trials that have no result yet. Returns whether a signal cut it short."""
    due = unfinished(stored.outcomes, trials)
    if done := len(trials) - len(due):
        say(f"Resuming: {done:,} of {len(trials):,} trials are done.")
    progress = Progress(spec, len(trials), done)
    with progress.shown():
        runner = Runner(spec, stored, progress.finished, progress.note)
        return asyncio.run(_until_signalled(runner.run(due), progress))


async def _until_signalled(work: Coroutine[Any, Any, None], progress: Progress) -> bool:
    task, loop = asyncio.create_task(work), asyncio.get_running_loop()
    first: float | None = None

    def interrupt() -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            task.cancel()
            progress.note("Stopping and cleaning up. Interrupt again to skip that.")
        elif time.monotonic() - first > _ECHO_SECONDS:
            os._exit(130)

    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    if handlers[signal.SIGHUP] == signal.SIG_IGN:  # as under nohup
        del handlers[signal.SIGHUP]
    for number in handlers:
        loop.add_signal_handler(number, interrupt)
    try:
        await task
    except asyncio.CancelledError:
        if first is None:
            raise
    finally:
        for number, handler in handlers.items():
            loop.remove_signal_handler(number)
            signal.signal(number, handler)
    return first is not None
