"""Checks a site: its files against their hashes, and what they say against its evidence."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nfrspec.base.errors import InputError, Problem, describe
from nfrspec.base.files import Json, file_hash
from nfrspec.publishing.evidence import program_hash, transcript_hashes
from nfrspec.publishing.signatures import BadSignature, signer_of
from nfrspec.publishing.site import (
    EVIDENCE,
    RUBRIC,
    SIGNATURE,
    SUMS,
    files_of,
    listed_in,
    pages_of,
    score_site,
)
from nfrspec.record.store import MANIFEST, RECORDS
from nfrspec.record.transcripts import FOLDER as TRANSCRIPTS
from nfrspec.scorecard.model import build
from nfrspec.scorecard.output import CARD
from nfrspec.scoring.score import Scored

Faults = Iterator[tuple[str, str]]  # each with the name of its file
_UNFOUNDED = "is not what the evidence gives"


@dataclass(frozen=True)
class Verification:
    faults: list[str]
    card: Json | None = None  # the one that the evidence gives
    doubt: str = ""  # why the pages may show something else, although nothing failed
    signer: str = ""  # the key whose signature the site bears


def verify(site: Path, keys: list[str]) -> Verification:
    """Given `keys`, the site must be signed with one of them."""
    if not (site / SUMS).is_file() and not (site / EVIDENCE).is_dir():
        raise InputError(Problem(f"not a published site: it has no {SUMS}", site))
    files = files_of(site)
    faults = dict(_against_hashes(files, listed_in(site)))
    card, doubt, signer = None, "", ""
    if files.pop(SIGNATURE, None) and SUMS in files:
        try:
            signer = signer_of(site / SUMS, site / SIGNATURE, keys)
        except BadSignature as error:
            faults[SIGNATURE] = str(error)
    elif keys:
        faults[SIGNATURE] = "is missing: the site is not signed"
    try:
        scored = score_site(site)
        card, manifest = build(scored, site), scored.runs[-1].manifest
        faults = dict(_against_manifests(site, scored)) | faults
        if manifest["published"].get("program") != program_hash():
            doubt = f"another build of nfrspec ({manifest['nfrspec']}) drew them"
            faults = dict(_against_levels(site, card, manifest)) | faults
        else:
            if own := ", ".join(card["templates"]):
                doubt = f"the site's own templates ({own}) can show anything"
            faults = dict(_against_pages(files, card, scored)) | faults
    except Exception as error:  # Altered evidence may break in any way, and each is a finding.
        faults[EVIDENCE] = f"cannot be scored: {describe(error)}"
    found = [f"{name} {fault}" for name, fault in sorted(faults.items())]
    return Verification(found, card, doubt, signer)


def _against_hashes(files: dict[str, Path], listed: dict[str, str]) -> Faults:
    if SUMS not in files:
        yield SUMS, "is missing"
        return
    yield from ((name, "was added") for name in files.keys() - listed.keys() - {SUMS, SIGNATURE})
    for name, sha in listed.items():
        if name not in files:
            yield name, "is missing"
        elif file_hash(files[name]) != sha:
            yield name, "does not match its hash"


def _against_manifests(site: Path, scored: Scored) -> Faults:
    for run in scored.runs:
        folder = run.folders[0]
        listed, found = run.manifest["published"].get("transcripts", {}), transcript_hashes(folder)
        for name, _ in listed.items() ^ found.items():
            path = (folder / TRANSCRIPTS / name).relative_to(site)
            yield path.as_posix(), "is not as the run's manifest has it"


def _against_pages(files: dict[str, Path], card: Json, scored: Scored) -> Faults:
    pages = dict(pages_of(card, scored))
    evidence = {f"{run['folders'][0]}/{n}" for run in card["runs"] for n in (MANIFEST, RECORDS)}
    for run, stored in zip(card["runs"], scored.runs, strict=True):
        names = stored.manifest["published"].get("transcripts", ())
        evidence |= {f"{run['folders'][0]}/{TRANSCRIPTS}/{name}" for name in names}
    yield from ((name, "was added") for name in files.keys() - {SUMS, *pages, *evidence})
    for name, text in pages.items():
        if name not in files:
            yield name, "is missing"
        elif not _same(files[name], text):
            yield name, _UNFOUNDED


def _same(file: Path, text: str) -> bool:
    def parsed(data: str | bytes) -> Any:
        # The last digits of a bound differ between machines. Pairs keep a repeated key in sight.
        return json.loads(data, parse_float=lambda s: f"{float(s):.8g}", object_pairs_hook=list)

    found = file.read_bytes()
    return found == text.encode(errors="backslashreplace") or (
        file.name == CARD and _reads_as(parsed(text), lambda: parsed(found))
    )


def _against_levels(site: Path, card: Json, manifest: Json) -> Faults:
    """What every build must agree on, whatever its words and drawings."""
    by_kind = "choices" in manifest  # The first builds gave no level for each kind of work.
    stored = site / CARD
    if not _reads_as(
        _claims(card, by_kind), lambda: _claims(json.loads(stored.read_bytes()), by_kind)
    ):
        yield CARD, f"{_UNFOUNDED} here; it names nfrspec {manifest['nfrspec']}"
    if not _reads_as(manifest["rubric"], lambda: yaml.safe_load((site / RUBRIC).read_bytes())):
        yield RUBRIC, _UNFOUNDED


def _claims(card: Json, by_kind: bool) -> list[Any]:
    claims = [run["sha256"][name] for run in card["runs"] for name in (MANIFEST, RECORDS)]
    for name, agent in card["agents"].items():
        claims += [name, agent["level"], agent["measured_level"]]
        kinds = agent["tasks"].items() if by_kind else ()
        claims += [(kind, work["level"], work["measured_level"]) for kind, work in kinds]
        for key, dimension in agent["dimensions"].items():
            statuses = [(c["level"], c["metric"], c["status"]) for c in dimension["criteria"]]
            claims += [key, dimension["level"], statuses]
    return claims


def _reads_as(wanted: Any, read: Callable[[], Any]) -> bool:
    try:
        return bool(read() == wanted)
    except Exception:  # An altered file may break in any way.
        return False
