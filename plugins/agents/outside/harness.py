"""An agent that was packaged for ITBench, run from its agent-harness.yaml."""

import asyncio
import fcntl
import io
import json
import os
import re
import tarfile
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from itertools import islice
from pathlib import Path, PurePosixPath

from nfrspec.api import (
    AgentError,
    InputError,
    Json,
    check,
    object_schema,
    path_at,
    problem_at,
    read_yaml,
)
from nfrspec.plugins.agents.outside.base import Work
from nfrspec.plugins.agents.outside.launchers import Host
from nfrspec.plugins.agents.outside.program import ARGV, OPTIONS, ProgramAgent
from nfrspec.plugins.support.itbench import PLACEHOLDERS
from nfrspec.plugins.support.processes.run import MAX_BYTES, left_behind

SCHEMA = object_schema(
    {
        "config": {"type": "string", "description": "The path of the agent-harness.yaml."},
        "directory": {
            "type": "string",
            "description": "Where its command runs. The default is the folder of that file.",
        },
        **OPTIONS,
    },
    "config",
)

_GIVEN, _PUSHED = "path_to_data_provided_by_scenario", "path_to_data_pushed_to_scenario"
_TEXT, _PATH = {"type": "string"}, {"type": "string", "minLength": 1}
_PATHS = {"type": "object", "properties": {_GIVEN: _PATH, _PUSHED: _PATH}}
_VARIABLE = object_schema({"name": _TEXT, "value": _TEXT}, "name", "value")
_RUN = {
    "type": "object",
    "properties": {
        "command": ARGV,
        "args": {"type": ["array", "null"], "items": _TEXT},
        "env": {"type": ["array", "null"], "items": _VARIABLE},
    },
    "required": ["command"],
}
_ANSWER_FILES = ("agent_output.json", "agent_response.json")
_MAX_ARCHIVE_BYTES = 256 * 1024 * 1024
_MAX_MEMBERS = 100_000


class Harness(ProgramAgent):
    locks = ("itbench-harness",)  # Harness files name fixed paths, mostly the same ones.
    model_prefix = "openai/"  # ITBench's CISO agent calls LiteLLM, which needs the provider.

    def __init__(self, options: Json) -> None:
        config = read_yaml(file := path_at(options, "config"))
        if problems := check(config, {**_PATHS, "required": [_GIVEN, _PUSHED]}):
            raise InputError(*problems)
        # ITBench's guide leaves the keys of `run` unindented, and people have copied that.
        run = config.get("run") or config
        if problems := check(run, _RUN):
            raise InputError(*problems)
        directory = path_at(options, "directory") if "directory" in options else file.parent
        if not directory.is_dir():
            raise InputError(problem_at(options, "directory", "'directory' must be a folder"))
        directory = directory.absolute()
        self._given, self._pushed = directory / config[_GIVEN], directory / config[_PUSHED]
        argv = [*run["command"], *(run.get("args") or ())]
        if " " in argv[0]:  # This works in ITBench, which joins the words for a shell.
            argv = ["bash", "-c", " ".join(argv)]
        elif "/" in argv[0]:
            argv[0] = str(directory / argv[0])
        env = {variable["name"]: variable["value"] for variable in run.get("env") or ()}
        super().__init__(options, Host(options, argv, directory), env)

    @asynccontextmanager
    async def briefed(
        self, goal: str, folder: Path, world: Mapping[str, str]
    ) -> AsyncIterator[None]:
        with ExitStack() as held:
            for path in (self._given, self._pushed):
                path.parent.mkdir(parents=True, exist_ok=True)
            held.callback(os.close, place := os.open(self._given.parent, os.O_RDONLY))
            while not _locked(place):  # Another run may be using the same paths.
                await asyncio.sleep(0.1)
            for path in (self._given, self._pushed):  # No trial may hand in another's work.
                path.unlink(missing_ok=True)
            held.callback(self._given.unlink, missing_ok=True)
            self._given.touch(0o600, exist_ok=False)
            self._given.write_text(json.dumps(scenario_data(goal, folder, world)), "utf-8")
            yield

    async def collect(self, stdout: str, folder: Path, names: Sequence[str]) -> Work:
        return await asyncio.to_thread(_collect, self._pushed, stdout, names)


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def scenario_data(goal: str, folder: Path, world: Mapping[str, str]) -> Json:
    """Each variable of the scenario in lower case. One that names a file gives its content."""
    variables = {}
    for name, value in world.items():
        is_file = Path(value).is_relative_to(folder) and Path(value).is_file()
        variables[name.lower()] = Path(value).read_text("utf-8") if is_file else value
    template = goal
    for name in filter(world.__contains__, PLACEHOLDERS):
        placeholder = f"{{{{ {PLACEHOLDERS[name]} }}}}"
        template, found = re.subn(rf"\${name}\b", placeholder, template)
        if not found:
            template += f"\n\nThe {PLACEHOLDERS[name].split('_')[-1]} is at `{placeholder}`."
    return {"metadata": {"goal": goal}, "goal_template": template, "vars": variables}


def _collect(pushed: Path, stdout: str, names: Sequence[str]) -> Work:
    data = left_behind(pushed, _MAX_ARCHIVE_BYTES)
    if data is None:
        if os.path.lexists(pushed):
            raise AgentError(f"{pushed} is no plain file of at most {_MAX_ARCHIVE_BYTES >> 20} MB")
        return Work(stdout, {})
    try:
        if not tarfile.is_tarfile(io.BytesIO(data)):
            meant = [name for name in names if name == pushed.name or len(names) == 1]
            text = data[:MAX_BYTES].decode(errors="replace").strip()
            return Work(text or stdout, dict.fromkeys(meant, data[:MAX_BYTES]))
        files = _members(data, [*names, *_ANSWER_FILES])
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise AgentError(f"cannot read the archive {pushed}: {error}") from error
    answers = (files[name].decode(errors="replace") for name in _ANSWER_FILES if name in files)
    return Work(next(answers, stdout), {name: files[name] for name in names if name in files})


def _members(data: bytes, names: Sequence[str]) -> dict[str, bytes]:
    """The topmost plain file of each name. Nothing is written to disk, so no path can do harm."""
    found: dict[str, tuple[int, bytes]] = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in islice(archive, _MAX_MEMBERS):
            if member.offset_data + member.size > 4 * _MAX_ARCHIVE_BYTES:
                raise tarfile.TarError("it unpacks to more than 1 GB")
            path = PurePosixPath(member.name)
            wanted = path.name in names and member.isfile() and member.size <= MAX_BYTES
            hidden = path.name in found and found[path.name][0] < len(path.parts)
            if wanted and not hidden and (content := archive.extractfile(member)):
                found[path.name] = len(path.parts), content.read()
    return {name: content for name, (_, content) in found.items()}
