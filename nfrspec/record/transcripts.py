"""Transcripts: what was said in an attempt, whole, where the record has only excerpts.

Each is one gzipped JSON file, which scoring never opens. Every text stands once, in `texts`, and
every message once, in `messages`. All else refers to them by position.
"""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable
from pathlib import Path

from nfrspec.base.errors import InputError, Problem
from nfrspec.base.files import MEGABYTE, Json, read_bytes, replacing

FOLDER = "transcripts"
_LARGEST = 1024 * MEGABYTE


def _path(folder: Path, trial_id: str, attempt: int) -> Path:
    name = hashlib.sha256(trial_id.encode(errors="replace")).hexdigest()[:20]
    return folder / FOLDER / f"{name}-{attempt}.json.gz"


def write_transcript(folder: Path, trial_id: str, attempt: int, text: str) -> None:
    with replacing(_path(folder, trial_id, attempt)) as scratch:
        scratch.write_bytes(gzip.compress(text.encode(), compresslevel=2, mtime=0))


def read_transcript(folders: Iterable[Path], trial_id: str, attempt: int) -> Json | None:
    """From whichever of a run's shards has it. None if the record is all that there is."""
    for path in filter(Path.is_file, (_path(folder, trial_id, attempt) for folder in folders)):
        try:
            transcript: Json = json.loads(read_bytes(path, _LARGEST))
        except (ValueError, zlib.error) as error:
            raise InputError(Problem(f"damaged transcript: {error}", path)) from error
        return transcript
    return None
