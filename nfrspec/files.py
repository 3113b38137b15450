"""Reads text as people save it, writes files whole, and finds the bundled ones."""

import codecs
import gzip
import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import resources
from pathlib import Path
from typing import Any

from nfrspec.errors import InputError, Problem, unknown

Json = dict[str, Any]

MEGABYTE = 1024 * 1024
PACKAGE = Path(str(resources.files("nfrspec")))
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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


def read_text(path: Path, max_bytes: int = 32 * MEGABYTE) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, with any kind of line ending."""
    data = read_bytes(path, max_bytes)
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # Valid multi-byte sequences elsewhere mean damaged UTF-8, not a Windows code page.
        if encoding != "utf-8" or not data.decode("utf-8", "ignore").isascii():
            line = data.count(b"\n", 0, error.start) + 1
            message = f"not valid {encoding.upper()} text; save the file as UTF-8"
            raise InputError(Problem(message, path, line)) from error
        text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data[:2]:
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8"


def write_whole(path: Path, text: str) -> None:
    """Replace a file in one step, so that a crash or a full disk never leaves half of it."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def bundled(folder: str) -> dict[str, Path]:
    """The YAML files that ship in one of the package's folders, by name."""
    return {path.stem: path for path in sorted((PACKAGE / folder).resolve().glob("*.yaml"))}


def find_file(name: str, folder: str, what: str, base: Path = Path()) -> Path:
    """Take a name as a path from `base`, or else as one of the bundled files."""
    path, shipped = locate(base, name), bundled(folder)
    if path.is_file():
        return path
    if name in shipped:
        return shipped[name]
    nearby = [str(Path(name).parent / file.name) for file in path.parent.glob("*.y*ml")]
    raise InputError(unknown(what, name, [*shipped, *nearby]))
