"""Writes files of the cache whole, and hashes the content that names them."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nfrspec.api import cache_folder, digest

_WORTH_REMEMBERING = 4 * 1024 * 1024  # bytes


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` when the block ends, so no process reads half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def sha256(path: Path) -> str:
    """A large file is read again only when its size or times have changed."""
    stat = path.stat()
    if stat.st_size < _WORTH_REMEMBERING:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    key = digest([path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    known = cache_folder("hashes") / key
    if known.exists():
        return known.read_text()
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(OSError), writing(known) as scratch:
        scratch.write_text(found)
    return found
