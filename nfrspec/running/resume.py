"""Starts a run's folder, or takes it up where it stopped."""

import hashlib
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from nfrspec.base.errors import InfraError, InputError, Problem
from nfrspec.base.files import Json, digest, file_hash
from nfrspec.base.secrets import redact
from nfrspec.base.terminal import say
from nfrspec.documents.storable import as_stored_now
from nfrspec.interfaces.metric import describe_metrics
from nfrspec.planning.plan import MAX_TRIALS, evenly
from nfrspec.planning.spec import Spec
from nfrspec.record.choices import kind_of, twins_among
from nfrspec.record.events import OUTCOMES, Note, Trial
from nfrspec.record.manifest import check_resumable
from nfrspec.record.record import Record
from nfrspec.record.sources import describe_source, short_name
from nfrspec.record.store import (
    MANIFEST,
    RECORDS,
    StoredRun,
    create_run,
    encoded,
    read_manifest,
    write_manifest,
)

Shard = tuple[int, int]  # which one, from 1, and of how many


def with_stored_seed(spec: Spec, folder: Path | None) -> Spec:
    """A random seed is drawn once for a run, however often that is resumed."""
    if not (spec.random_seed and folder and (folder / MANIFEST).exists()):
        return spec
    return replace(spec, seed=read_manifest(folder).get("seed", spec.seed))


def open_folder(
    spec: Spec,
    trials: Sequence[Trial],
    folder: Path,
    shard: Shard | None,
    until_settled: bool = False,
) -> StoredRun:
    stored = StoredRun(folder) if (folder / MANIFEST).exists() else None
    if stored and stored.outcomes and trials:  # What it brought at first stands, whoever is down.
        brought, gaps = [Record(t) for t in stored.trials.values() if t.imported], list[str]()
    else:
        brought, gaps = brought_records(spec, needed=not trials)
    if not trials and not brought:
        raise InputError(Problem("there are no trials to run and no records to score", spec.path))
    manifest = describe_run(spec, [*trials, *(record.trial for record in brought)])
    manifest["source"] = describe_source(spec.path, spec.settings, folder)
    if brought and trials:  # They are read once, so only the options for reading are compared.
        manifest["imported"] = digest(spec.document["telemetry"])
    elif brought:
        manifest["imported"] = _digest_of(brought, stored)
    if shard:
        manifest["shard"] = list(shard)
    if until_settled and trials:
        manifest["until_settled"], trials = True, evenly(trials, spec.seed)
    if stored:
        if stored.outcomes:  # Otherwise nothing has run, so nothing can mix.
            if "until_settled" in manifest.keys() - stored.manifest.keys():
                message = "this run began without --until-settled; leave that out to resume"
                raise InputError(Problem(message, folder))
            before = {"variables": spec.fingerprints} | stored.manifest
            before["spec"] = as_stored_now(before.get("spec", {}), spec.resolved, spec.document)
            if not trials and _was_read_by_an_earlier_version(stored, manifest, brought):
                before["imported"] = manifest["imported"]
            check_resumable(before, manifest, folder)
            write_manifest(folder, stored.manifest | manifest)
            return stored
        (folder / MANIFEST).unlink()
    elif (folder / RECORDS).exists() and _holds_results(folder / RECORDS) and not brought:
        raise InputError(Problem(f"it has records but no {MANIFEST}; give another --out", folder))
    create_run(folder, manifest, [*map(Record, trials), *brought], map(Note, gaps))
    for gap in gaps:
        say(gap)
    return StoredRun(folder)


def _digest_of(records: Sequence[Record], stored: StoredRun | None) -> str:
    """A folder that holds these very lines keeps its digest, however that was worked out."""
    lines = hashlib.sha256(encoded(records).encode()).hexdigest()
    unchanged = stored and file_hash(stored.folder / RECORDS) == lines
    return str(stored.manifest.get("imported")) if stored and unchanged else lines


def _was_read_by_an_earlier_version(
    stored: StoredRun, manifest: Json, brought: Sequence[Record]
) -> bool:
    """The first version kept a log's repeated rows, so the same files gave it other records.

    That the files are the same is checked as for any run.
    """
    before = stored.manifest
    same = manifest["trial_inputs"] and before["spec"] == manifest["spec"]
    known = all(record.trial.id in stored.trials for record in brought)
    return bool("offered" not in before and same and known)


def brought_records(spec: Spec, needed: bool) -> tuple[list[Record], list[str]]:
    """The trials that took place elsewhere, and a note on each source that is down."""
    brought, gaps = list[Record](), list[str]()
    for name, source in spec.telemetry.items():
        try:
            brought += list(source.records())  # All of them or none.
        except InfraError as error:
            if needed:
                raise
            gaps.append(f"The trials go on, but the telemetry source {name} gave nothing: {error}")
    if len(brought) > MAX_TRIALS:
        message = f"the sources bring {len(brought):,} trials, past the limit of {MAX_TRIALS:,}"
        raise InputError(Problem(message, spec.path))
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


def describe_run(spec: Spec, trials: Sequence[Trial]) -> Json:
    scenarios = dict.fromkeys(trial.scenario for trial in trials if not trial.imported)
    inputs = {short_name(path, spec.path.parent): sha for path, sha in spec.inputs.items()}
    unbound = {Path(os.path.abspath(file)) for file in (spec.path, *spec.scoring_files)}
    kinds = (kind_of(case.domain_name, case.scenario.task) for case in spec.cases.values())
    return {
        "name": spec.name,
        "phase": spec.phase,
        "seed": spec.seed,
        "spec": spec.document,
        "variables": spec.fingerprints,
        "rubric": spec.rubric.document,
        "attestations": spec.attestations,
        "report": spec.report,
        "agents": list(dict.fromkeys(trial.agent for trial in trials)),
        "scenarios": {name: digest(spec.cases[name].scenario.data) for name in scenarios},
        "offered": dict(Counter(kinds)),
        "left_out": len(spec.left_out),
        "twins": twins_among((name, spec.cases[name].scenario.data) for name in scenarios),
        "inputs": inputs,
        "trial_inputs": [short_name(p, spec.path.parent) for p in spec.inputs if p not in unbound],
        "metrics": describe_metrics(spec.metrics.values()),
        "notes": list(map(redact, spec.notes)),
    }
