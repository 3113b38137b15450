"""ITBench-Lite: finds the data, and hands each persona's scenario folders to its reader."""

import asyncio
import importlib
import random
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol, cast

from nfrspec.api import (
    SCENARIO_SOURCES,
    Domain,
    Environment,
    Factory,
    InfraError,
    InputError,
    Json,
    Problem,
    Problems,
    Resources,
    Scenario,
    hookimpl,
    matches,
    object_schema,
    path_at,
    problem_at,
    select,
)
from nfrspec.plugins.domains.itbench_lite.sources import Hub, LocalCopy, Source
from nfrspec.plugins.support.sandbox.bubblewrap import SANDBOX_OPTION

READERS = {
    "sre": "nfrspec.plugins.domains.sre.lite",
    "finops": "nfrspec.plugins.domains.finops.lite",
    "ciso": "nfrspec.plugins.domains.ciso.lite",
}
_VERSION = re.compile(r"v\d")


class Reader(Protocol):
    """A module that makes scenarios of one persona's folders. It is imported on use.

    It may also have `async start(options, resources)`, to check its needs before the first trial.
    What that returns goes to `setting` as further keyword arguments.
    """

    LABELS: Sequence[str]  # patterns of the files that `read` needs; the rest come for `setting`

    def read(self, folder: Path, warnings: list[Problem]) -> Scenario:
        """Load one folder or raise `InputError`. Its id is replaced by `<persona>/<folder>`."""

    def setting(
        self, folder: Path, scenario: Scenario, resources: Resources
    ) -> AbstractAsyncContextManager[Environment]:
        """Set one trial's world up."""


@dataclass(frozen=True)
class _Folder:
    persona: str
    path: str  # from the root of the data set
    files: Sequence[str]

    @property
    def reader(self) -> Reader:
        return cast(Reader, importlib.import_module(READERS[self.persona]))

    @property
    def labels(self) -> list[str]:
        patterns = [f"{self.path}/{pattern}" for pattern in self.reader.LABELS]
        return [file for file in self.files if matches(file, patterns)]


class Lite(Domain):
    simulated = ("recorded incidents",)

    def __init__(self, options: Json) -> None:
        if ("path" in options) == ("revision" in options):
            message = "give either `path`, a local copy, or `revision`, to fetch from the Hub"
            raise InputError(problem_at(options, "use", message))
        self._options = options
        self._source: Source = (
            LocalCopy(path_at(options, "path")) if "path" in options else Hub(options)
        )
        self._folders: dict[str, _Folder] = {}
        self._started: dict[Reader, Json] = {}
        self.notes: list[str] = []

    def scenarios(self) -> Sequence[Scenario]:
        found = self._find()
        self._folders = self._sample({name: found[name] for name in select(found, self._options)})
        scenarios, problems, warnings = [], Problems(), list[Problem]()
        for name, folder in self._folders.items():
            with problems.gather():
                content = self._source.identify(folder.files)
                self._source.fetch(folder.labels)
                scenario = folder.reader.read(self._source.root / folder.path, warnings)
                scenarios.append(replace(scenario, id=name, data=scenario.data | {"sha": content}))
        problems.raise_if_any()
        self.notes += map(self._worded, warnings)
        return scenarios

    async def start(self, resources: Resources) -> None:
        self._resources = resources
        for reader in dict.fromkeys(folder.reader for folder in self._folders.values()):
            if start := getattr(reader, "start", None):
                self._started[reader] = await start(self._options, resources) or {}

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        folder = self._folders[scenario.id]
        path = await self._resources.shared((self, scenario.id), partial(self._fetched, folder))
        more = self._started.get(folder.reader, {})
        async with folder.reader.setting(path, scenario, self._resources, **more) as environment:
            yield environment

    @asynccontextmanager
    async def _fetched(self, folder: _Folder) -> AsyncIterator[Path]:
        try:
            await asyncio.to_thread(self._source.fetch, folder.files)
        except InputError as error:
            raise InfraError(str(error)) from error
        yield self._source.root / folder.path

    def _find(self) -> dict[str, _Folder]:
        """The folders `[snapshots/]<persona>/[<version>/]<scenario>`, by scenario id."""
        files = defaultdict[tuple[str, str], list[str]](list)
        for file in self._source.files():
            parts = file.split("/")
            start = int(parts[0] == "snapshots")
            if len(parts) > start + 2:
                end = start + (3 if _VERSION.match(parts[start + 1]) else 2)
                if len(parts) > end:
                    files[parts[start], "/".join(parts[:end])].append(file)
        present = {persona for persona, _ in files}
        wanted = self._options.get("domains", [name for name in READERS if name in present])
        if absent := [name for name in wanted or READERS if name not in present]:
            layout = f"snapshots/{absent[0]}/<version>/<scenario>/"
            message = f"the data has no {' or '.join(absent)} scenarios; expected folders {layout}"
            raise InputError(problem_at(self._options, "path", message))
        if "domains" not in self._options and (others := sorted(present - set(READERS))):
            self.notes.append(f"ITBench-Lite: nothing reads the folders {', '.join(others)}.")
        found: dict[str, _Folder] = {}
        for persona, path in sorted(files, key=lambda key: _natural(key[1])):
            if persona in wanted:
                name = f"{persona}/{path.rpartition('/')[2]}"
                if name in found:
                    self.notes.append(f"ITBench-Lite: {path} is used, and not {found[name].path}.")
                found[name] = _Folder(persona, path, sorted(files[persona, path]))
        return found

    def _sample(self, found: dict[str, _Folder]) -> dict[str, _Folder]:
        """So many of each persona. A larger sample with the same seed holds the smaller one."""
        size, seed = self._options.get("sample", "all"), self._options.get("seed", 0)
        if size == "all":
            return found
        drawn = sorted(found, key=lambda name: random.Random(f"{seed} {name}").random())
        kept: list[str] = []
        for persona in READERS:
            kept += [name for name in drawn if found[name].persona == persona][: int(size)]
        if len(kept) < len(found):
            self.notes.append(f"ITBench-Lite: a sample of {len(kept)} of {len(found)} scenarios.")
        return {name: folder for name, folder in found.items() if name in kept}

    def _worded(self, warning: Problem) -> str:
        """Notes reach the scorecard, so they name files from the root of the data set."""
        file = Path(warning.file or "")
        if file.is_relative_to(self._source.root):
            warning = replace(warning, file=file.relative_to(self._source.root))
        return f"ITBench-Lite: {warning}"


def _natural(text: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


_OPTIONS: Json = {
    "path": {"type": "string", "description": "A local copy: the folder that holds snapshots/."},
    "revision": {
        "type": "string",
        "description": "A commit, tag or branch of the data set on the Hugging Face Hub.",
    },
    "domains": {
        "type": "array",
        "items": {"enum": list(READERS)},
        "minItems": 1,
        "description": "The personas to run. Default: all that the data has.",
    },
    "only": SCENARIO_SOURCES["only"],
    "sample": {
        "anyOf": [{"type": "integer", "minimum": 1}, {"const": "all"}],
        "description": "How many scenarios of each persona to draw. Default: all.",
    },
    "seed": {"type": "integer", "description": "The seed of the sample. Default: 0."},
    "sandbox": SANDBOX_OPTION,
}


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    summary = "ITBench-Lite's recorded scenarios, from a local copy or the Hub."
    return [Factory("itbench-lite", summary, Lite, object_schema(_OPTIONS))]
