"""Drives the make targets of one folder of a checkout."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nfrspec.api import InfraError, InputError, Json, Problem, read_text, redact
from nfrspec.plugins.support.processes.run import run_program, tool_path
from nfrspec.plugins.support.tables.read import read_json

PAUSE = 5  # the most seconds between two looks at a status or at the alerts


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


def targets_in(folder: Path) -> set[str]:
    rules = re.findall(r"^(\w[\w -]*):(?!=)", read_text(folder / "Makefile"), re.MULTILINE)
    return {target for rule in rules for target in rule.split()}


def read_object(path: Path) -> Json:
    match read_json(path):
        case [dict() as found]:
            return found
    raise InputError(Problem("expected a JSON object", path, 1))
