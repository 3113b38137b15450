"""Which of this machine's files show in a sandbox."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path

from nfrspec.api import cache_folder

PACKAGE = Path(str(files("nfrspec")))
_PROGRAMS = "/run/bin"
PATH = f"{_PROGRAMS}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_SYSTEM = [
    *(
        f"{prefix}/{folder}"
        for prefix in ("", "/usr", "/usr/local")
        for folder in ("bin", "sbin", "lib", "lib64", "libexec", "share")
    ),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "passwd", "group", "hosts")),
    "/etc/ssl/certs",  # Some HTTP clients do not start without them.
]


def system() -> list[Path]:
    """What every sandbox shows: the system's programs, and the Python that opens its ports."""
    python = [Path(sys.base_prefix, name) for name in ("bin", "lib")]
    return [*map(Path, _SYSTEM), *python, Path(sys.executable).resolve()]


def entry(program: Path) -> Path:
    """Where a program's links lead, but no further than into a virtual environment."""
    while program.is_symlink() and not _is_venv(program.parent.parent):
        program = program.parent.resolve() / program.readlink()
    return Path(os.path.abspath(program))


def installation(path: Path) -> list[Path]:
    """A program or folder, with what it needs if it belongs to Python, conda or npm."""
    prefix = path if path.is_dir() else path.parent.parent
    if _is_venv(prefix):
        python = prefix / "bin" / "python"
        while python.is_symlink() and python.is_relative_to(prefix):
            python = Path(os.path.abspath(python.parent / python.readlink()))
        bases = {python.parent.parent, python.resolve().parent.parent}
        return [prefix, *(base / name for base in bases for name in ("bin", "lib"))]
    if (prefix / "bin" / "python3").exists():
        return [path, prefix / "bin", prefix / "lib"]
    if (prefix / "conda-meta").is_dir():
        return [path, prefix / "lib"]
    return [path, *[parent for parent in path.parents if parent.name == "node_modules"][-1:]]


def _is_venv(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file()


def arguments(
    programs: Mapping[str, Path], read_only: Mapping[Path, Path], hidden: Iterable[Path]
) -> Iterator[str | Path]:
    """What makes bubblewrap show the system, the programs and `read_only`, but nothing hidden.

    `read_only` maps a path inside to the path outside that shows there. The user's folders and
    nfrspec's scenarios are always hidden, unless they are asked for themselves.
    """
    entries = {name: entry(program) for name, program in programs.items()}
    needed = [*system(), *(path for program in entries.values() for path in installation(program))]
    shown = {path: path for path in needed if path.exists()} | dict(read_only)
    own = (PACKAGE / "specs", PACKAGE / "plugins", cache_folder(""), Path.cwd(), Path.home())
    private = {path.resolve() for path in (*own, *hidden) if path.exists()}
    real = {inside: outside.resolve() for inside, outside in shown.items()}
    masks = {
        inside / secret.relative_to(outside): secret
        for inside, outside in real.items()
        for secret in private
        if outside in secret.parents
    }
    yield from ("--tmpfs", "/tmp", "--tmpfs", "/dev/shm")
    laid: dict[Path, bool] = {}  # Each mount, and whether it shows the machine's files.
    for path in sorted({*shown, *masks}):  # Folders come before what is in them.
        visible = next((laid[parent] for parent in path.parents if parent in laid), False)
        if path in shown and not (visible and shown[path] == path):
            laid[path] = True
            yield from ("--ro-bind", shown[path], path)
        elif path not in shown and visible:
            laid[path] = False
            yield from (
                ("--tmpfs", path) if masks[path].is_dir() else ("--ro-bind", os.devnull, path)
            )
    for name, program in entries.items():
        yield from ("--symlink", program, f"{_PROGRAMS}/{name}")


def within(path: Path, shown: Collection[Path]) -> bool:
    return any(path.is_relative_to(root) for root in shown)
