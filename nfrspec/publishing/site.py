"""Writes a site. Every page is derived from the site's own evidence, so that others can too."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from nfrspec.base.errors import InputError, Problem, unknown
from nfrspec.base.files import Json, file_hash, read_text, write_whole
from nfrspec.publishing.evidence import copy_evidence
from nfrspec.publishing.records import Audience
from nfrspec.publishing.signatures import sign
from nfrspec.record.runs import open_runs
from nfrspec.record.store import MANIFEST, exclusive
from nfrspec.rubric.load import parse_rubric
from nfrspec.scorecard.model import build
from nfrspec.scorecard.output import as_last_scored, scorecard_files
from nfrspec.scoring.score import Scored, known_metrics, score_runs

SUMS = "SHA256SUMS"
SIGNATURE = f"{SUMS}.sig"
PAGE = "index.html"
RUBRIC = "rubric.yaml"
EVIDENCE = "evidence"


def publish(source: Path, out: Path, audience: Audience, key: Path | None = None) -> Json:
    """Publish the scorecard in `source`. An earlier site in `out` is replaced whole."""
    original = as_last_scored(source)
    if audience.vendor is not None and audience.vendor not in original.agents:
        raise InputError(unknown("agent", audience.vendor, original.agents))
    with exclusive(out):
        earlier, listed = files_of(out), listed_in(out)
        # A folder of downloads may have a list of hashes too.
        ours = {SUMS, SIGNATURE, *listed} if f"{EVIDENCE}/1/{MANIFEST}" in listed else set()
        if earlier.keys() - ours:
            raise InputError(Problem("this folder holds other files; give an empty one", out))
        with TemporaryDirectory(prefix=".partial-", dir=out) as name:
            card = _write(original, Path(name), audience)
            if key:
                sign(Path(name, SUMS), key)
            for file in earlier.values():
                file.unlink()
            for folder in sorted(out.glob(f"{EVIDENCE}/**/"), reverse=True):
                if not any(folder.iterdir()):
                    folder.rmdir()
            for path, file in files_of(Path(name)).items():
                (out / path).parent.mkdir(parents=True, exist_ok=True)
                file.replace(out / path)
    return card


def _write(original: Scored, site: Path, audience: Audience) -> Json:
    copy_evidence(original, site / EVIDENCE, audience)
    scored = score_site(site)
    for agent, standing in scored.agents.items():
        before = original.agents[agent].assessment.findings
        for was, now in zip(before, standing.assessment.findings, strict=True):
            if repr((was.status, was.estimate)) != repr((now.status, now.estimate)):
                raise InputError(
                    f"cannot publish: '{was.criterion.title}' of {agent} depends on something "
                    "that a site withholds, so that `verify` could not recompute it"
                )
    card = build(scored, site)
    for name, text in pages_of(card, scored):
        write_whole(site / name, text)
    write_whole(site / SUMS, "".join(f"{file_hash(f)}  {n}\n" for n, f in files_of(site).items()))
    return card


def score_site(site: Path) -> Scored:
    """With the same metrics on every machine, whatever plugins it has."""
    folders = [path.parent for path in site.glob(f"{EVIDENCE}/*/{MANIFEST}")]
    if not folders:
        raise InputError(f"there is no run under {EVIDENCE}/")
    runs = open_runs(sorted(folders, key=lambda folder: folder.name.zfill(9)))
    manifest, known = runs[-1].manifest, known_metrics(runs)
    metrics = {
        name: replace(known[name], compute=None) if known[name].foreign else known[name]
        for name in manifest["metrics"]
    }
    answers = [entry for run in runs for entry in run.manifest.get("attestations", ())]
    return score_runs(runs, parse_rubric(manifest["rubric"], metrics), answers)


def pages_of(card: Json, scored: Scored) -> Iterator[tuple[str, str]]:
    for name, text in scorecard_files(card, scored):
        yield PAGE if name == "scorecard.html" else name, "".join(text)
    yield RUBRIC, yaml.safe_dump(scored.rubric.document, sort_keys=False, allow_unicode=True)


def files_of(site: Path) -> dict[str, Path]:
    """Without hidden ones, which version control and file managers add."""
    found = {file.relative_to(site).as_posix(): file for file in sorted(site.rglob("*"))}
    return {name: f for name, f in found.items() if f.is_file() and "/." not in f"/{name}"}


def listed_in(site: Path) -> dict[str, str]:
    text = read_text(site / SUMS) if (site / SUMS).is_file() else ""
    return {name: sha for sha, name in re.findall(r"(?m)^([\da-f]{64}) [ *](?:\./)?(.+)$", text)}


def fingerprint(site: Path) -> str:
    """One hash that stands for every file of the site."""
    return file_hash(site / SUMS)
