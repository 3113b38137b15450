"""Copies runs for readers who must not see hidden answers or, as vendors, one another."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from nfrspec.codec import encode
from nfrspec.conditions import BASELINE
from nfrspec.files import Json, digest
from nfrspec.manifest import describe_metrics
from nfrspec.publishing.censor import Censor
from nfrspec.publishing.records import copy_measures, copy_record
from nfrspec.record import (
    Engine,
    Event,
    Note,
)
from nfrspec.runs import Run
from nfrspec.scorecard.model import suite_hash
from nfrspec.scorecard.words import count
from nfrspec.scoring import Scored, known_metrics
from nfrspec.store import RECORDS, WHOLE_RUN, create_run

_NOT_WORDS = ("metric", "attested", "stat", "claim")  # keys of a rubric
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


def copy_evidence(scored: Scored, folder: Path, vendor: str | None) -> None:
    """Write a run folder for each run, numbered from 1. A vendor gets its own trials alone."""
    trials = [trial for run in scored.runs for trial in run.trials.values()]
    own = {word for t in trials if vendor in (None, t.agent) for word in (t.agent, t.model)}
    specs = [run.manifest.get("spec", {}) for run in scored.runs]
    rivals = {word for t in trials for word in (t.agent, t.model)} - own
    # A spec may name agents that `--agent` left out of the run.
    rivals |= {name for spec in specs for name in spec.get("agents", ()) if vendor} - own
    censor = Censor([*rivals, *_hosts(specs)], spared=own)
    runs = [run for run in scored.runs if vendor in (None, *run.manifest["agents"])]
    for number, run in enumerate(runs, 1):
        wanted = (key for key, trial in run.trials.items() if vendor in (None, trial.agent))
        records = (copy_record(record, censor, vendor) for record in run.records(wanted))
        manifest = _manifest(run, scored, censor, vendor)
        if run is runs[-1]:
            manifest["attestations"] = list(_attestations(scored, censor, vendor))
        create_run(folder / str(number), manifest, records)
        with (folder / str(number) / RECORDS).open("a", encoding="utf-8") as file:
            file.writelines(encode(WHOLE_RUN, 0, e) for e in _whole_run(run, censor, vendor))


def _hosts(specs: Sequence[Json]) -> list[str]:
    """The hosts of the specs' addresses, which a message may name without the rest."""
    return re.findall(r"\w://(?:[^/\s\"@]*@)?([\w.-]+)", json.dumps(specs))


def _manifest(run: Run, scored: Scored, censor: Censor, vendor: str | None) -> Json:
    """Built up, not cut down: the spec, and notes on the inputs, may quote anything."""
    stored, rubric = run.manifest, scored.rubric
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
        "name": censor.text(run.name),
        "phase": run.phase,
        "published": {"vendor": vendor},
        "agents": [vendor] if vendor else stored["agents"],
        "report": _report(stored.get("report", {}), censor),
        "rubric": _rubric(rubric.document, censor),
        "suite": suite_hash(run),
        "scenarios": {censor.text(name): digest([salt, h]) for name, h in hashes if name in met},
        "inputs": dict(_file_names(inputs)),
        "metrics": describe_metrics(metrics),
    }


def _file_names(inputs: Json) -> Iterator[tuple[str, str]]:
    names = [name if name.startswith("nfrspec:") else PurePath(name).name for name in inputs]
    repeated = {name for name, times in Counter(names).items() if times > 1}
    for name, sha in zip(names, inputs.values(), strict=True):
        yield f"{name} ({sha[:8]})" if name in repeated else name, sha


def _report(report: Json, censor: Censor) -> Json:
    words = {key: censor.names(report[key]) for key in ("title", "organisation") if key in report}
    templates = {name: censor.names(text) for name, text in report.get("templates", {}).items()}
    return report | words | ({"templates": templates} if templates else {})


def _rubric(node: Any, censor: Censor, key: str = "") -> Any:
    """A rubric's words and quoted texts are censored. Its names are what it runs on."""

    def expression(text: str) -> str:
        return _QUOTED.sub(lambda match: censor.text(match[0]), text)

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
    """What belongs to no trial. In a run that a vendor shared, some of it is about the others."""
    shared = bool(vendor) and run.manifest["agents"] != [vendor]
    servers = Censor(_backend_words(run, vendor) if shared else ())

    def fits(text: str) -> bool:
        return not shared or servers.names(censor.names(text)) == text

    for name, version in run.engines.items():
        if fits(f"{name} {version}"):
            yield censor.all(Engine(name, version))
    # A note on the inputs may quote an answer, unless the run has only imported evidence.
    on_inputs = run.manifest.get("notes", ()) if run.manifest.get("scenarios") else ()
    yield from (Note(censor.text(n)) for n in run.notes if n not in on_inputs and fits(n))
    if on_inputs and not shared:
        yield Note(f"Withheld from this copy: {count(len(on_inputs), 'note')} on the inputs.")
    for values in () if shared else run.measures:
        yield copy_measures(values, censor)


def _backend_words(run: Run, vendor: str | None) -> Iterator[str]:
    spec = run.manifest.get("spec", {})
    own = spec.get("agents", {}).get(vendor, {}).get("backend")
    for name, backend in spec.get("backends", {}).items():
        if name != own:
            yield from (name, backend["use"])
