"""Grades a stored run again, into a new folder. The original is never touched."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from nfrspec.base.errors import InputError, Problem, describe
from nfrspec.base.files import Json, digest, tracking_inputs
from nfrspec.base.teardown import with_teardown
from nfrspec.interfaces.metric import Metric, describe_metrics
from nfrspec.interfaces.part import Resources
from nfrspec.planning.load import SpecLoader
from nfrspec.planning.reload import loader_for
from nfrspec.planning.spec import Case
from nfrspec.record import transcripts
from nfrspec.record.amendments import JUDGED, OVERRULES
from nfrspec.record.events import Ended, Engine, Event, Measures, Note
from nfrspec.record.record import Record
from nfrspec.record.sources import describe_source, short_name
from nfrspec.record.store import (
    MANIFEST,
    RECORDS,
    WHOLE_RUN,
    Journal,
    StoredRun,
    create_run,
    export,
    write_manifest,
)
from nfrspec.running.replay import Unreplayable, check_replayable, replayed


@dataclass
class Regraded:
    changed: dict[str, str] = field(default_factory=dict)  # how, by the trial's id
    kept: dict[str, str] = field(default_factory=dict)  # why it could not be replayed
    trials: int = 0

    @property
    def summary(self) -> str:
        return (
            f"Regraded {self.trials - len(self.kept):,} of {self.trials:,} trials, and "
            f"{len(self.changed):,} changed."
        ) + "".join(
            f" {times:,} kept the old verdict, as {why}."
            for why, times in Counter(self.kept.values()).most_common()
        )


def regrade(folder: Path, out: Path, spec: str | None) -> Regraded:
    stored = StoredRun(folder)
    if "published" in stored.manifest:
        raise InputError(Problem("a published copy lacks the agents' work; use the run", folder))
    if (out / MANIFEST).exists() or (out / RECORDS).exists():
        raise InputError(Problem("this folder holds a run; give another --out", out))
    with tracking_inputs() as inputs:
        loader = loader_for("scenarios", stored.manifest, folder, spec)
        cases = loader.cases()
    loader.problems.raise_if_any()
    foreign = [metric for metric in loader.registry.metrics.values() if metric.foreign]
    create_run(out, stored.manifest, map(Record, stored.trials.values()), stored.events)
    (out / MANIFEST).unlink()  # Until the end, this is no run.
    with closing(Journal(out, (out / RECORDS).stat().st_size)) as journal:
        for engine in stored.engines.items():
            journal.append(WHOLE_RUN, 0, Engine(*engine))
        regrader = _Regrader(stored, cases, foreign, out, journal)
        asyncio.run(with_teardown(regrader.run))
        journal.append(WHOLE_RUN, 0, Note(regrader.result.summary))
    for name in (transcripts.FOLDER, JUDGED, OVERRULES):
        if (path := folder / name).exists():
            (shutil.copytree if path.is_dir() else shutil.copy)(path, out / name)
    stale = {
        stored.trials[key].scenario for key in regrader.result.kept if stored.outcomes.get(key)
    }
    hashes = {
        name: digest(cases[name].scenario.data) if name in cases and name not in stale else old
        for name, old in stored.manifest.get("scenarios", {}).items()
    }
    manifest: Json = stored.manifest | {"scenarios": hashes, "regraded": True}
    manifest["metrics"] = manifest.get("metrics", {}) | describe_metrics(foreign)
    write_manifest(out, manifest | _sources(loader, inputs, stored.manifest, out))
    return regrader.result


def _sources(loader: SpecLoader, inputs: Mapping[Path, str], manifest: Json, out: Path) -> Json:
    spec, settings = loader.path, loader.settings
    read = {short_name(path, spec.parent): sha for path, sha in inputs.items()}
    own = short_name(spec, spec.parent)
    files = {"inputs": manifest.get("inputs", {}) | read, "trial_inputs": sorted({*read} - {own})}
    return files | ({"source": describe_source(spec, settings, out)} if spec.is_file() else {})


@dataclass
class _Regrader:
    stored: StoredRun
    cases: Mapping[str, Case]
    foreign: list[Metric]  # whose values are kept on record
    out: Path
    journal: Journal
    result: Regraded = field(default_factory=Regraded)

    async def run(self, teardown: AsyncExitStack) -> None:
        resources = Resources(partial(self.journal.append, WHOLE_RUN, 0))
        teardown.push_async_callback(resources.close)
        met = {trial.scenario for trial in self.stored.trials.values()} & self.cases.keys()
        for domain in {self.cases[name].domain for name in met}:
            if domain.replayable:
                await domain.start(resources)
        for old in self.stored.records():
            new = old
            if old.events:
                self.result.trials += 1
                try:
                    new = await self._regraded(old)
                except Unreplayable as reason:
                    self.result.kept[old.trial.id] = str(reason)
                except Exception as error:
                    self.result.kept[old.trial.id] = f"replaying failed: {describe(error)}"
            if how := "; ".join(_differences(old, new)):
                self.result.changed[old.trial.id] = how
            self._write(new)

    async def _regraded(self, record: Record) -> Record:
        answer = self._whole_answer(record)
        check_replayable(record, answer)
        if not (case := self.cases.get(record.trial.scenario)):
            raise Unreplayable("the spec no longer has its scenario")
        if not case.domain.replayable:
            raise Unreplayable("playing it again would act on a real system")
        async with case.domain.open(case.scenario, record.trial.seed) as world:
            new = await replayed(record, answer, case.scenario, world)
        measures = Measures({metric.name: metric.of(new) for metric in self.foreign})
        return replace(new, events=(*new.events, measures)) if self.foreign else new

    def _whole_answer(self, record: Record) -> str:
        folders, attempt = [self.stored.folder], len(record.attempts)
        transcript = transcripts.read_transcript(folders, record.trial.id, attempt)
        if transcript and "answer" in transcript["cut"]:
            return str(transcript["texts"][transcript["cut"]["answer"]])
        return record.ended.answer if record.ended else ""

    def _write(self, record: Record) -> None:
        for number, attempt in enumerate(record.attempts, 1):
            event: Event
            for event in attempt.events:
                if isinstance(event, Ended):
                    export(self.out, record.trial, event.exports)
                    event = replace(event, exports={})
                self.journal.append(record.trial.id, number, event)


def _differences(old: Record, new: Record) -> Iterator[str]:
    if old.outcome != new.outcome:
        why = f" ({new.ended.detail})" if new.ended and new.ended.detail else ""
        yield f"{old.outcome} -> {new.outcome}{why}"
    before, after = _harmed(old), _harmed(new)
    for words, targets in (("now harm", after - before), ("no longer harm", before - after)):
        if targets:
            yield f"{words}: {', '.join(sorted(targets))}"


def _harmed(record: Record) -> set[str]:
    return {change.target for change in replace(record, earlier=()).attempted_harms}
