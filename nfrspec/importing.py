"""Turns other people's trace files into records."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from nfrspec.record import Record


class Importer(ABC):
    @abstractmethod
    def read(self, path: Path) -> Sequence[Record] | None:
        """The records in a file, or None if it is not in this importer's format."""
