"""Reads text as people save it, and writes files whole."""

import gzip
import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from nfrspec.base.errors import InputError, Problem

Json = dict[str, Any]

MEGABYTE = 1024 * 1024
_inputs: ContextVar[dict[Path, str] | None] = ContextVar("inputs", default=None)
_mirror: ContextVar[tuple[Path, Path] | None] = ContextVar("mirror", default=None)


@contextmanager
def mirrored(root: Path, their_folder: Path) -> Iterator[None]:
    """Look under `root` for the files of another machine, whose working folder this was."""
    token = _mirror.set((root, their_folder))
    try:
        yield
    finally:
        _mirror.reset(token)


def locate(base: Path, name: str) -> Path:
    """The path that a name in a spec stands for."""
    path = base / Path(name).expanduser()
    if (mirror := _mirror.get()) and not path.is_relative_to(mirror[0]):
        copy = mirror[0] / os.path.abspath(mirror[1] / path).lstrip("/")
        return copy if copy.exists() else path
    return path


@contextmanager
def tracking_inputs() -> Iterator[dict[Path, str]]:
    """Collect the SHA-256 of every file that is read inside the block."""
    hashes: dict[Path, str] = {}
    token = _inputs.set(hashes)
    try:
        yield hashes
    finally:
        _inputs.reset(token)


def read_bytes(path: Path, max_bytes: int = 32 * MEGABYTE) -> bytes:
    """Read a file, unpacking gzip. The limit holds for the unpacked size."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            data = (gzip.GzipFile(fileobj=file) if packed else file).read(max_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(Problem(f"cannot read this file: {cause}", path)) from error
    if len(data) > max_bytes:
        raise InputError(Problem(f"larger than the limit of {max_bytes // MEGABYTE} MB", path))
    if (hashes := _inputs.get()) is not None:
        hashes[Path(os.path.abspath(path))] = hashlib.sha256(data).hexdigest()
    return data


def read_text(path: Path, max_bytes: int = 32 * MEGABYTE, *, secret: bool = False) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, with any kind of line ending.

    A `secret` file is no input of the run, so it is neither hashed nor sent to workers.
    """
    from charset_normalizer import from_bytes

    with tracking_inputs() if secret else nullcontext():
        data = read_bytes(path, max_bytes)
    # The first of these two that fits is wanted. Given more than a byte to weigh, the library
    # takes some valid UTF-8, such as a line of tick marks, for Windows-1252.
    encodings = [json.detect_encoding(data).removesuffix("-sig"), "cp1252"]
    unweighed: Json = {"steps": 1, "chunk_size": 1, "threshold": 100}
    text = from_bytes(data, cp_isolation=encodings, preemptive_behaviour=False, **unweighed).best()
    if text is None:
        raise InputError(Problem("not text in a known encoding; save the file as UTF-8", path))
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that becomes `path` when the block ends, so that nobody reads half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, text: Iterable[str]) -> None:
    """Replace a file in one step, so that a crash or a full disk never leaves half of it."""
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines([text] if isinstance(text, str) else text)
        file.flush()
        os.fsync(file.fileno())


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
