"""Drives the make targets of one folder of a checkout."""

import asyncio
import json
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nfrspec.api import InfraError, InputError, Json, Problem, read_text, redact
from nfrspec.plugins.processes import run_program, tool_path
from nfrspec.plugins.tables import read_json


@dataclass(frozen=True)
class Make:
    folder: Path
    variables: Mapping[str, str | Path]
    seconds: float

    async def __call__(self, target: str) -> str:
        # The recipes say `&>`, which any other shell takes for "run in the background".
        variables = {"SHELL": "bash", **self.variables}
        argv = ["make", "-s", target, *(f"{name}={value}" for name, value in variables.items())]
        # The checkout is the user's own, and needs their environment: Ansible, cloud sign-ins.
        env = {**os.environ, "PATH": tool_path(), "MAKEFLAGS": ""}
        done = await run_program(argv, env=env, cwd=self.folder, seconds=self.seconds)
        if done.code is None:
            raise InfraError(f"`make {target}` took more than {self.seconds:g} s")
        if done.code:
            ends = (redact(text).strip()[-600:] for text in (done.stdout, done.stderr))
            raise InfraError(f"`make {target}` failed: {' '.join(ends).strip()}")
        return done.stdout

    async def json(self, target: str, key: str) -> Json:
        """The object with this key that a target prints, among whatever else it prints."""
        text = await self(target)
        for start in reversed(list(re.finditer(r"^\{", text, re.MULTILINE))):
            with suppress(ValueError):
                if key in (found := json.JSONDecoder().raw_decode(text, start.start())[0]):
                    return dict(found)
        # What it did print may hold a kubeconfig.
        raise InfraError(f"`make {target}` printed no JSON object with '{key}'")


async def polls(seconds: float) -> AsyncIterator[None]:
    """Yield at once, then ever less often, and for the last time when the seconds are over."""
    deadline, pause = time.monotonic() + seconds, 0.05
    yield
    while (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(pause := min(pause * 2, 5, seconds / 10), left))
        yield


def targets_in(folder: Path) -> set[str]:
    rules = re.findall(r"^(\w[\w -]*):(?!=)", read_text(folder / "Makefile"), re.MULTILINE)
    return {target for rule in rules for target in rule.split()}


def read_object(path: Path) -> Json:
    match read_json(path):
        case [dict() as found]:
            return found
    raise InputError(Problem("expected a JSON object", path, 1))
