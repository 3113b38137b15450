"""Where an agent's program runs: on the host, or in a sandbox."""

import asyncio
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from nfrspec.api import InfraError, InputError, Json, Resources, find_program, path_at, problem_at
from nfrspec.plugins.agents.outside.base import Turn
from nfrspec.plugins.agents.outside.endpoints import addresses
from nfrspec.plugins.support.processes.run import Finished, run_program
from nfrspec.plugins.support.sandbox import bubblewrap, view

OnStart = Callable[[int], None]
OnStderr = Callable[[bytes], None]
_USUAL_PROGRAMS = ("kubectl", "helm", "jq", "opa", "node")
_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|(ba|da|z)?sh)[\d.]*")


class Launcher(Protocol):
    contains: bool
    directory: Path | None  # where the program runs, if not in the trial's folder

    async def prepare(self, path: str, resources: Resources) -> None:
        """Raise `InputError` if the program cannot run. `path` is where to look for it."""

    async def run(
        self, turn: Turn, env: Mapping[str, str], on_start: OnStart, on_stderr: OnStderr
    ) -> Finished: ...


def find(name: str, path: str, node: Json, key: str) -> Path:
    """The program that `node[key]` asks for."""
    if found := shutil.which(name, path=path):
        return Path(found).absolute()
    fault = "may not be executed" if Path(name).is_file() else "is not installed"
    raise InputError(problem_at(node, key, f"the program '{name}' {fault}"))


class Host:
    """With all the user's rights."""

    contains = False

    def __init__(self, options: Json, argv: Sequence[str], directory: Path | None = None) -> None:
        self._options, self._argv, self.directory = options, argv, directory

    async def prepare(self, path: str, resources: Resources) -> None:
        find(self._argv[0], path, self._options, "use")
        for name in self._options.get("programs", ()):
            find(name, path, self._options, "programs")

    async def run(
        self, turn: Turn, env: Mapping[str, str], on_start: OnStart, on_stderr: OnStderr
    ) -> Finished:
        return await run_program(
            self._argv,
            text=turn.session.goal,
            env=env,
            cwd=self.directory or turn.folder,
            on_start=on_start,
            on_stderr=on_stderr,
        )


class Bubblewrap:
    """With its own folder, system programs, `programs`, `mounts` and the trial's proxies."""

    contains = True
    directory: Path | None = None

    def __init__(self, options: Json, argv: Sequence[str]) -> None:
        self._options, self._argv = options, list(argv)
        listed = options.get("mounts", ())
        self._mounts = [Path(os.path.abspath(path_at(listed, i))) for i in range(len(listed))]
        for index, mount in enumerate(self._mounts):
            places = (Path.home(), tempfile.gettempdir(), "/run", "/proc", "/dev")
            if any(Path(place).resolve().is_relative_to(mount.resolve()) for place in places):
                message = f"'{listed[index]}' holds far more than an agent; name a folder in it"
                raise InputError(problem_at(listed, index, message))

    async def prepare(self, path: str, resources: Resources) -> None:
        await bubblewrap.require(
            "agents with `sandbox: bubblewrap`", "or take that out to run them with all your rights"
        )
        # A version manager's shims work only with the user's files.
        folders = [Path(os.path.abspath(f)) for f in path.split(":") if Path(f).name != "shims"]
        path = ":".join(map(str, folders))
        program = find(self._argv[0], path, self._options, "use")
        if not view.within(program, view.system()):
            program = view.entry(program)
        self._argv[0] = str(program)
        programs = {name: Path(found) for name in _USUAL_PROGRAMS if (found := find_program(name))}
        for name in self._options.get("programs", ()):
            programs[Path(name).name] = find(name, path, self._options, "programs")
        own = [program, *_script(self._argv), *self._mounts]
        shown = [needed for one in own for needed in view.installation(one) if needed.exists()]
        hidden = [*_of_the_spec(resources.private, own), *await asyncio.to_thread(self._strays)]
        self._view = [*view.arguments(programs, {path: path for path in shown}, hidden)]
        shown += [part for one in programs.values() for part in view.installation(view.entry(one))]
        visible = [str(folder) for folder in folders if view.within(folder, shown)]
        self._path = ":".join([*visible, view.PATH, f"{sys.base_prefix}/bin"])

    def _strays(self) -> list[Path]:
        """What the mounts hold and must not show: runs, a history of files, and ways out."""
        found, unread = [], [mount for mount in self._mounts if mount.is_dir()]
        for mount in self._mounts:
            if mount.is_socket() or mount.is_fifo() or (mount / "records.jsonl").exists():
                message = f"{mount} is a socket, a pipe or a run, which no sandbox may show"
                raise InputError(problem_at(self._options, "mounts", message))
        while unread:
            folder = unread.pop()
            entries = list(os.scandir(folder)) if os.access(folder, os.R_OK | os.X_OK) else []
            if folder.name == ".git" or any(entry.name == "records.jsonl" for entry in entries):
                found.append(folder)
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    unread.append(Path(entry))
                elif not entry.is_file(follow_symlinks=False) and not entry.is_symlink():
                    found.append(Path(entry))
        return found

    async def run(
        self, turn: Turn, env: Mapping[str, str], on_start: OnStart, on_stderr: OnStderr
    ) -> Finished:
        folder, commands = turn.folder, turn.commands
        return await bubblewrap.run_isolated(
            self._argv,
            folder,
            [*self._view, "--ro-bind", commands, commands, "--bind", folder, folder],
            {**env, "PATH": f"{commands}:{self._path}"},
            _ports({**turn.world, **turn.proxies}),
            text=turn.session.goal,
            on_start=on_start,
            on_stderr=on_stderr,
        )


def _script(argv: Sequence[str]) -> list[Path]:
    """The file that an interpreter is told to run. Other arguments give access to nothing."""
    if not _INTERPRETER.fullmatch(Path(argv[0]).name):
        return []
    first = next((word for word in argv[1:] if not word.startswith("-")), "")
    is_script = first.startswith("/") and os.path.isfile(first)  # noqa: PTH113 (never raises)
    return [Path(first)] if is_script else []


def _of_the_spec(files: Sequence[Path], own: Collection[Path]) -> Iterator[Path]:
    """The spec's files, each with its whole folder unless the agent has a part in that."""
    yield Path.cwd() / ".env"
    own = {path.resolve() for path in own}
    for file in map(Path.resolve, files):
        if file not in own:
            shared = any(path.is_relative_to(file.parent) for path in own)
            yield from (file, file.with_name(".env")) if shared else (file.parent,)


def _ports(variables: Mapping[str, str]) -> list[int]:
    """Those of the trial's servers. An agent must not fail for want of one that it cannot reach."""
    way_out = "which no sandbox reaches; run this scenario without `sandbox: bubblewrap`"
    if "ANSIBLE_INI" in variables:
        raise InfraError(f"the scenario is on a host of yours, {way_out}")
    ports = set()
    for name, address in addresses(variables).items():
        url = urlsplit(address.url)
        if url.hostname not in ("127.0.0.1", "localhost"):
            raise InfraError(f"the scenario's {name} leads to {url.hostname}, {way_out}")
        ports.add(url.port or (443 if url.scheme == "https" else 80))
    return sorted(ports)
