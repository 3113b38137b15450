"""The two places that hold the data set. Files are named by their paths from its root."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Protocol

from nfrspec.api import (
    InputError,
    Json,
    Problem,
    Problems,
    cache_folder,
    digest,
    problem_at,
    read_text,
    replacing,
)
from nfrspec.plugins.support.file_cache import cached_hash

REPOSITORY = "ibm-research/ITBench-Lite"
_CHECKSUM = re.compile(r"([0-9a-fA-F]{64}) [ *]?(?:\./)?(.+)")


class Source(Protocol):
    @property
    def root(self) -> Path:
        """The folder in which fetched files lie."""

    def files(self) -> Sequence[str]: ...

    def identify(self, files: Sequence[str]) -> str:
        """A digest that changes with the content of these files."""

    def fetch(self, files: Sequence[str]) -> None: ...


class LocalCopy:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._list = root / "CHECKSUMS.sha256"

    def files(self) -> Sequence[str]:
        """Files that the checksums list are included, so that a lost one is noticed."""
        found = set(self._checksums)
        for folder, folders, names in os.walk(self.root, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith(".")]
            found |= {Path(folder, name).relative_to(self.root).as_posix() for name in names}
        return [file for file in found if not re.search(r"(^|/)(\.|__MACOSX)", file)]

    def identify(self, files: Sequence[str]) -> str:
        problems, hashes = Problems(), []
        with ThreadPoolExecutor(4) as pool:
            for job in [pool.submit(self._checked, file) for file in files]:
                with problems.gather():
                    hashes.append(job.result())
        problems.raise_if_any()
        return digest(hashes)

    def fetch(self, files: Sequence[str]) -> None:
        """They are here already."""

    def _checked(self, file: str) -> tuple[str, str]:
        path = self.root / file
        try:
            found = cached_hash(path)
        except OSError as error:
            raise InputError(Problem(f"cannot read this file: {error.strerror}", path)) from error
        if self._checksums and (listed := self._checksums.get(file)) != found:
            fault = "differs from its checksum in" if listed else "is not listed in"
            raise InputError(Problem(f"this file {fault} {self._list.name}", path))
        return path.name, found

    @cached_property
    def _checksums(self) -> dict[str, str]:
        sums = {}
        lines = read_text(self._list).split("\n") if self._list.exists() else []
        for number, line in enumerate(lines, 1):
            if entry := _CHECKSUM.fullmatch(line.strip()):
                sums[entry[2]] = entry[1].lower()
            elif line.strip() and not line.startswith("#"):
                raise InputError(Problem("expected a SHA-256 and a path", self._list, number))
        return sums


class Hub:
    """A commit never changes, so whatever was fetched of it once is never asked for again."""

    def __init__(self, options: Json) -> None:
        self._options = options
        self._cache = cache_folder("itbench-lite")

    @property
    def root(self) -> Path:
        return self._cache / self._commit

    def files(self) -> Sequence[str]:
        listed: list[str] = json.loads(self._listing(self._commit).read_text())
        return [file for file in listed if ".." not in file.split("/")]

    def identify(self, files: Sequence[str]) -> str:
        return digest([self._commit, files])

    def fetch(self, files: Sequence[str]) -> None:
        if absent := [file for file in files if not (self.root / file).exists()]:
            with self._client() as hub, ThreadPoolExecutor(4) as pool:
                place = {"repo_type": "dataset", "revision": self._commit, "local_dir": self.root}
                list(pool.map(lambda file: hub.hf_hub_download(REPOSITORY, file, **place), absent))

    def _listing(self, commit: str) -> Path:
        return self._cache / f"{commit}.json"

    @cached_property
    def _commit(self) -> str:
        revision: str = self._options["revision"]
        if re.fullmatch("[0-9a-f]{40}", revision) and self._listing(revision).exists():
            return revision
        with self._client() as hub:
            found = hub.dataset_info(REPOSITORY, revision=revision, timeout=60)
            with replacing(self._listing(found.sha)) as scratch:
                scratch.write_text(json.dumps([file.rfilename for file in found.siblings]))
        return str(found.sha)

    @contextmanager
    def _client(self) -> Iterator[ModuleType]:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        try:
            import huggingface_hub
        except ImportError as error:
            message = "`revision` needs the extra `hub`: pip install 'nfrspec[hub]'"
            raise InputError(problem_at(self._options, "revision", message)) from error
        try:
            yield huggingface_hub
        except Exception as error:  # Its errors, and its HTTP library's, share no base.
            cause = " ".join(str(error).split())[:300]
            message = f"cannot fetch {REPOSITORY} at '{self._options['revision']}': {cause}"
            raise InputError(problem_at(self._options, "revision", message)) from error
