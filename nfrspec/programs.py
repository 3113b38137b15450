"""Optional programs that plugins use."""

import shutil
from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    name: str
    enables: str  # what having it makes possible
    package: str | None = None  # its conda-forge package, if it has one


def find_program(name: str) -> str | None:
    return shutil.which(name)
