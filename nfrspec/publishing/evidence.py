"""Copies runs for readers who must not see hidden answers or, as vendors, one another."""

import glob
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

from nfrspec.base.bundled import PACKAGE
from nfrspec.base.files import Json, digest, file_hash
from nfrspec.interfaces.metric import describe_metrics
from nfrspec.publishing.censor import Censor
from nfrspec.publishing.records import (
    Audience,
    copy_measures,
    copy_record,
    copy_transcript,
    copy_trial,
)
from nfrspec.publishing.rivals import Censors, censors
from nfrspec.record.choices import Choices
from nfrspec.record.events import BASELINE, Engine, Event, Note
from nfrspec.record.runs import Run
from nfrspec.record.store import create_run
from nfrspec.record.transcripts import FOLDER as TRANSCRIPTS
from nfrspec.record.transcripts import read_transcript, write_transcript
from nfrspec.scorecard.model import suite_hash
from nfrspec.scorecard.words import count
from nfrspec.scoring.score import Scored, known_metrics

# Keys of a rubric.
_NOT_WORDS = ("metric", "attested", "per", "stat", "claim", "at_least", "at_most")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


def copy_evidence(scored: Scored, folder: Path, audience: Audience) -> None:
    """Write a run folder for each run, numbered from 1. A vendor gets its own trials alone."""
    both, vendor = censors(scored, audience.vendor), audience.vendor
    runs = [run for run in scored.runs if any(map(audience.gets, run.manifest["agents"]))]
    for number, run in enumerate(runs, 1):
        own = folder / str(number)
        wanted = [key for key, trial in run.trials.items() if audience.gets(trial.agent)]
        records = (copy_record(record, both, audience) for record in run.records(wanted))
        manifest = _manifest(run, scored, both, vendor)
        if audience.transcripts:
            _copy_transcripts(run, wanted, own, both.of_work)
            manifest["published"]["transcripts"] = transcript_hashes(own)
        if run is runs[-1]:
            manifest["attestations"] = list(_attestations(scored, both.strict, vendor))
        create_run(own, manifest, records, _whole_run(run, both.strict, vendor))


def _copy_transcripts(run: Run, keys: Iterable[str], folder: Path, censor: Censor) -> None:
    for record in run.records(keys):
        for attempt in range(1, len(record.attempts) + 1):
            if transcript := read_transcript(run.folders, record.trial.id, attempt):
                text = json.dumps(copy_transcript(transcript, censor))
                write_transcript(folder, copy_trial(record.trial, censor).id, attempt, text)


def transcript_hashes(folder: Path) -> dict[str, str]:
    """Scoring never reads a transcript, so only the manifest can tie it to the pages."""
    return {path.name: file_hash(path) for path in sorted(folder.glob(f"{TRANSCRIPTS}/[!.]*"))}


def program_hash() -> str:
    """Of nfrspec's code and templates, which may change while its version's number does not."""
    patterns = ("**/*.py", "reports/*.*")  # Path.glob would not follow the package's links.
    names = (glob.glob(p, root_dir=PACKAGE, recursive=True) for p in patterns)  # noqa: PTH207
    return digest({name: file_hash(PACKAGE / name) for name in chain(*names)})


def _manifest(run: Run, scored: Scored, both: Censors, vendor: str | None) -> Json:
    """Built up, not cut down: the spec, and notes on the inputs, may quote anything."""
    stored, rubric, censor = run.manifest, scored.rubric, both.of_work
    met = {trial.scenario for trial in run.trials.values() if vendor in (None, trial.agent)}
    inputs = {} if vendor else stored.get("inputs", {})
    # The hash of a short scenario would let a reader test guesses at its answer.
    hashes = stored.get("scenarios", {}).items()
    salt = digest(["salt", *(r.manifest.get("scenarios") for r in scored.runs)])
    metrics = [
        replace(metric, definition=censor.text(metric.definition))
        for name, metric in known_metrics(scored.runs).items()
        if (metric.compute and not metric.foreign)
        or censor.names(name) == name
        or name in json.dumps(rubric.document)
    ]
    return {
        "created": run.created,
        "name": both.strict.text(run.name),
        "phase": run.phase,
        "published": {"vendor": vendor, "program": program_hash()},
        "agents": [vendor] if vendor else stored["agents"],
        "report": _report(stored.get("report", {}), both),
        "rubric": _rubric(rubric.document, censor),
        "suite": suite_hash(run),
        "scenarios": {censor.text(name): digest([salt, h]) for name, h in hashes if name in met},
        "choices": _choices(run.choices, met, censor, vendor),
        "inputs": dict(_file_names(inputs)),
        "metrics": describe_metrics(metrics),
    }


def _choices(chosen: Choices, met: set[str], censor: Censor, vendor: str | None) -> Json:
    clean = censor.text
    return {
        "twins": {clean(name): clean(first) for name, first in chosen.twins.items() if name in met},
        "offered": {clean(kind): number for kind, number in chosen.offered.items()},
        "only": list(map(clean, chosen.only)),
        "left_out": chosen.left_out,
        "limits": chosen.limits,
        "until_settled": chosen.until_settled,
        "programs": [
            name for name in chosen.programs if name == (vendor or name).partition("@")[0]
        ],
    }


def _file_names(inputs: Json) -> Iterator[tuple[str, str]]:
    names = [name if name.startswith("nfrspec:") else PurePath(name).name for name in inputs]
    repeated = {name for name, times in Counter(names).items() if times > 1}
    for name, sha in zip(names, inputs.values(), strict=True):
        yield f"{name} ({sha[:8]})" if name in repeated else name, sha


def _report(report: Json, both: Censors) -> Json:
    words = {k: both.strict.names(report[k]) for k in ("title", "organisation") if k in report}
    templates = {n: both.of_work.names(text) for n, text in report.get("templates", {}).items()}
    return report | words | ({"templates": templates} if templates else {})


def _rubric(node: Any, censor: Censor, key: str = "") -> Any:
    """A rubric's words and quoted texts are censored. Its names are what it runs on."""

    def expression(text: str) -> str:
        return _QUOTED.sub(lambda match: censor.text(match[0]), text)

    if key == "judged":  # Its answers are filed under the very words of each question.
        return node
    if key in ("metrics", "gates"):
        title = censor.text if key == "gates" else str
        return {title(name): expression(text) for name, text in node.items()}
    if isinstance(node, dict):
        named_by_author = key in ("dimensions", "titles")
        return {k: _rubric(v, censor, "" if named_by_author else k) for k, v in node.items()}
    if isinstance(node, list):
        return [_rubric(item, censor) for item in node]
    if not isinstance(node, str) or key in _NOT_WORDS or node == BASELINE:
        return node
    return expression(node) if key == "where" else censor.text(node)


def _attestations(scored: Scored, censor: Censor, vendor: str | None) -> Iterator[Json]:
    for entry in scored.attestations:
        if vendor in (None, entry["agent"]):
            yield entry | {key: censor.text(entry[key]) for key in ("by", "evidence")}


def _whole_run(run: Run, censor: Censor, vendor: str | None) -> Iterator[Event]:
    """What belongs to no trial. In a run that a vendor shared, it may be about the others."""
    shared = bool(vendor) and run.manifest["agents"] != [vendor]
    for name, version in run.engines.items():
        if not shared or censor.names(name) == name:
            yield censor.all(Engine(name, version))
    # A note on the inputs may quote an answer, unless the run has only imported evidence.
    on_inputs = run.manifest.get("notes", ()) if run.manifest.get("scenarios") else ()
    kept = [note for note in run.notes if note not in on_inputs]
    if shared:
        others = {trial.model for trial in run.trials.values() if trial.agent != vendor}
        own = {trial.model for trial in run.trials.values()} - others - {""}
        kept = [n for n in kept if censor.names(n) == n and own & set(re.split(r"[.,]?\s", n))]
    yield from (Note(censor.text(note)) for note in kept)
    if withheld := len(run.notes) - len(kept):
        yield Note(f"Withheld from this copy: {count(withheld, 'note')} on the run.")
    for values in () if shared else run.measures:
        yield copy_measures(values, censor)
