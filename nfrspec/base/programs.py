"""Optional programs that plugins use."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Program:
    name: str
    enables: str  # what having it makes possible
    package: str | None = None  # its conda-forge package, if it has one
    by_default: bool = True  # `nfrspec tools install` fetches it without being given its name


def cache_folder(name: str) -> Path:
    """A folder in the user's cache. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "nfrspec", name)


def find_program(name: str) -> str | None:
    """The program on PATH, or else the one that `nfrspec tools install` fetched."""
    if found := shutil.which(name):
        return os.path.abspath(found)
    fetched = sorted(cache_folder("programs").absolute().glob("*/bin"))
    return shutil.which(name, path=os.pathsep.join(map(str, fetched)))
