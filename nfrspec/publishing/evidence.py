"""Copies runs for readers who must not see hidden answers or, as vendors, one another."""

import glob
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

from nfrspec.codec import encode
from nfrspec.conditions import BASELINE
from nfrspec.files import PACKAGE, Json, digest
from nfrspec.manifest import describe_metrics
from nfrspec.publishing.censor import Censor
from nfrspec.publishing.records import copy_measures, copy_record
from nfrspec.record import Engine, Event, Note
from nfrspec.runs import Run
from nfrspec.scorecard.model import sha256, suite_hash
from nfrspec.scorecard.words import count
from nfrspec.scoring import Scored, known_metrics
from nfrspec.store import RECORDS, WHOLE_RUN, create_run
from nfrspec.terminal import say

_NOT_WORDS = ("metric", "attested", "stat", "claim")  # keys of a rubric
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")


def copy_evidence(scored: Scored, folder: Path, vendor: str | None) -> None:
    """Write a run folder for each run, numbered from 1. A vendor gets its own trials alone."""
    censor = _censor(scored, vendor)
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


def _censor(scored: Scored, vendor: str | None) -> Censor:
    specs = [run.manifest.get("spec", {}) for run in scored.runs]
    # A message may name the host of an address without the rest.
    hosts = re.findall(r"\w://(?:[^/\s\"@]*@)?([\w.-]+)", json.dumps(specs))
    makes = {(t.agent, t.model, t.family) for run in scored.runs for t in run.trials.values()}
    own = {word for make in makes if vendor in (None, make[0]) for word in _spellings(*make)}
    everyone = _spellings(*chain(*makes, *map(_entered, specs))) if vendor else set()
    rivals = Censor(everyone, spared=own)
    criteria = (c.metric for d in scored.rubric.dimensions for c in d.criteria if c.attested)
    for name in (*scored.rubric.derived, *(d.id for d in scored.rubric.dimensions), *criteria):
        if rivals.names(name) != name:
            say(f"warning: '{name}' names another agent, and stays unless the rubric renames it")
    return Censor([*everyone, *hosts], spared=own)


def _spellings(*names: str) -> set[str]:
    """With "gpt-4o" for "openai/gpt-4o"."""
    return {*names, *(name.rpartition("/")[2] for name in names)}


def _entered(spec: Json) -> Iterator[str]:
    """A spec's agents and models, of which `--agent` may have left some out of the run."""
    yield from spec.get("agents", ())
    for backend in spec.get("backends", {}).values():
        models = backend.get("model", [])
        for model in models if isinstance(models, list) else [models]:
            yield str(model.get("name", "") if isinstance(model, dict) else model)


def program_hash() -> str:
    """Of nfrspec's code and templates, which may change while its version's number does not."""
    patterns = ("**/*.py", "reports/*")  # Path.glob would not follow the package's links.
    names = (glob.glob(p, root_dir=PACKAGE, recursive=True) for p in patterns)  # noqa: PTH207
    return digest({name: sha256(PACKAGE / name) for name in chain(*names)})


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
        "published": {"vendor": vendor, "program": program_hash()},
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
