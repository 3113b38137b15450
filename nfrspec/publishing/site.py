"""Writes a site, and checks one. Both derive every page from the site's own evidence."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from nfrspec import __version__
from nfrspec.errors import InputError, Problem, describe, unknown
from nfrspec.files import Json, read_text, write_whole
from nfrspec.publishing.evidence import copy_evidence
from nfrspec.rubric import parse_rubric
from nfrspec.runs import open_runs
from nfrspec.scorecard.model import build, sha256
from nfrspec.scorecard.output import CARD, scorecard_files
from nfrspec.scoring import Scored, known_metrics, score, score_runs
from nfrspec.store import MANIFEST, RECORDS, exclusive

SUMS = "SHA256SUMS"
PAGE = "index.html"
_EVIDENCE = "evidence"


def publish(source: Path, out: Path, vendor: str | None) -> Json:
    """Publish the scorecard in `source`. An earlier site in `out` is replaced whole."""
    original = _as_last_scored(source)
    if vendor is not None and vendor not in original.agents:
        raise InputError(unknown("agent", vendor, original.agents))
    with exclusive(out):
        earlier = _files(out)
        if set(earlier) - {SUMS, *_listed(out)}:
            raise InputError(Problem("this folder holds other files; give an empty one", out))
        with TemporaryDirectory(prefix=".partial-", dir=out) as name:
            card = _write(original, Path(name), vendor)
            for file in earlier.values():
                file.unlink()
            for folder in sorted(out.glob(f"{_EVIDENCE}/**/"), reverse=True):
                if not any(folder.iterdir()):
                    folder.rmdir()
            for path, file in _files(Path(name)).items():
                (out / path).parent.mkdir(parents=True, exist_ok=True)
                file.replace(out / path)
    return card


def _as_last_scored(folder: Path) -> Scored:
    """With the runs, rubric and attestations that the folder's scorecard names, if it has one."""
    if not (folder / CARD).is_file():
        return score([folder])
    try:
        card = json.loads(read_text(folder / CARD, max_bytes=1 << 30))
        folders = [folder / each for run in card["runs"] for each in run["folders"]]
        document, attestations = card["rubric"]["document"], card["attestations"]
    except (ValueError, LookupError, TypeError) as error:
        message = f"not a scorecard ({describe(error)}); `nfrspec score` writes it anew"
        raise InputError(Problem(message, folder / CARD)) from error
    runs = open_runs(folders)
    return score_runs(runs, parse_rubric(document, known_metrics(runs)), attestations)


def _write(original: Scored, site: Path, vendor: str | None) -> Json:
    copy_evidence(original, site / _EVIDENCE, vendor)
    scored = _score(site)
    for agent, standing in scored.agents.items():
        before = original.agents[agent].assessment.findings
        for was, now in zip(before, standing.assessment.findings, strict=True):
            if repr((was.status, was.estimate)) != repr((now.status, now.estimate)):
                raise InputError(
                    f"cannot publish: '{was.criterion.title}' of {agent} depends on something "
                    "that a site withholds, so that `verify` could not recompute it"
                )
    card = build(scored, site)
    for name, text in _pages(card, scored):
        write_whole(site / name, text)
    write_whole(site / SUMS, "".join(f"{sha256(f)}  {n}\n" for n, f in _files(site).items()))
    return card


def _score(site: Path) -> Scored:
    """With the same metrics on every machine, whatever plugins it has."""
    folders = [path.parent for path in site.glob(f"{_EVIDENCE}/*/{MANIFEST}")]
    if not folders:
        raise InputError(f"there is no run under {_EVIDENCE}/")
    runs = open_runs(sorted(folders, key=lambda folder: folder.name.zfill(9)))
    manifest, known = runs[-1].manifest, known_metrics(runs)
    metrics = {
        name: replace(known[name], compute=None) if known[name].foreign else known[name]
        for name in manifest["metrics"]
    }
    answers = [entry for run in runs for entry in run.manifest.get("attestations", ())]
    return score_runs(runs, parse_rubric(manifest["rubric"], metrics), answers)


def _pages(card: Json, scored: Scored) -> Iterator[tuple[str, str]]:
    for name, text in scorecard_files(card, scored):
        yield PAGE if name == "scorecard.html" else name, text
    yield "rubric.yaml", yaml.safe_dump(scored.rubric.document, sort_keys=False, allow_unicode=True)


def _files(site: Path) -> dict[str, Path]:
    """Without hidden ones, which version control and file managers add."""
    found = {file.relative_to(site).as_posix(): file for file in sorted(site.rglob("*"))}
    return {name: f for name, f in found.items() if f.is_file() and "/." not in f"/{name}"}


def _listed(site: Path) -> dict[str, str]:
    text = read_text(site / SUMS) if (site / SUMS).is_file() else ""
    return {name: sha for sha, name in re.findall(r"(?m)^([\da-f]{64}) [ *](?:\./)?(.+)$", text)}


def verify(site: Path) -> tuple[Json | None, list[str]]:
    """The scorecard that the evidence gives, and all that is wrong with the site."""
    if not (site / SUMS).is_file() and not (site / _EVIDENCE).is_dir():
        raise InputError(Problem(f"not a published site: it has no {SUMS}", site))
    files, listed = _files(site), _listed(site)
    faults = {SUMS: "is missing"} if files.pop(SUMS, None) is None else {}
    for name in listed | files if not faults else ():
        if name not in files or name not in listed:
            faults[name] = "is missing" if name in listed else "was added"
        elif sha256(files[name]) != listed[name]:
            faults[name] = "does not match its hash"
    try:
        scored = _score(site)
        card = build(scored, site)
        pages = dict(_pages(card, scored))
    except Exception as error:  # Altered evidence may break in any way, and each is a finding.
        return None, _worded({_EVIDENCE: f"cannot be scored: {describe(error)}"} | faults)
    evidence = {f"{run['folders'][0]}/{n}" for run in card["runs"] for n in (MANIFEST, RECORDS)}
    differing = dict.fromkeys(files.keys() - pages.keys() - evidence, "was added")
    for name, text in pages.items():
        if name not in files:
            differing[name] = "is missing"
        elif not _same(files[name], text):
            differing[name] = "is not what the evidence gives"
    made_by = scored.runs[-1].manifest["nfrspec"]
    if differing and not faults and made_by != __version__:
        differing["The site"] = f"names nfrspec {made_by}; verify it with that version"
    return card, _worded(differing | faults)


def _worded(faults: dict[str, str]) -> list[str]:
    return [f"{name} {fault}" for name, fault in sorted(faults.items())]


def _same(file: Path, text: str) -> bool:
    def parsed(data: str | bytes) -> Any:
        # The last digits of a bound differ between machines. Pairs keep a repeated key in sight.
        return json.loads(data, parse_float=lambda s: f"{float(s):.8g}", object_pairs_hook=list)

    found = file.read_bytes()
    try:
        return found == text.encode(errors="backslashreplace") or (
            file.name == CARD and parsed(found) == parsed(text)
        )
    except (ValueError, RecursionError):
        return False


def fingerprint(site: Path) -> str:
    """One hash that stands for every file of the site."""
    return sha256(site / SUMS)
