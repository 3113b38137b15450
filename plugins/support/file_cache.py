"""Remembers the hashes of large files, which name their entries in the cache."""

from contextlib import suppress
from pathlib import Path

from nfrspec.api import cache_folder, digest, file_hash, replacing

_WORTH_REMEMBERING = 4 * 1024 * 1024  # bytes


def cached_hash(path: Path) -> str:
    """A large file is read again only when its size or times have changed."""
    stat = path.stat()
    if stat.st_size < _WORTH_REMEMBERING:
        return file_hash(path)
    key = digest([path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    known = cache_folder("hashes") / key
    if known.exists():
        return known.read_text()
    found = file_hash(path)
    with suppress(OSError), replacing(known) as scratch:
        scratch.write_text(found)
    return found
