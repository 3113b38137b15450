"""An agent that is a program, started anew for each trial."""

import os
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from nfrspec.api import (
    AgentError,
    InputError,
    Json,
    Resources,
    folder_of,
    path_at,
    read_text,
    redact,
)
from nfrspec.plugins.agents.outside import base
from nfrspec.plugins.agents.outside.base import OutsideAgent, Turn
from nfrspec.plugins.agents.outside.cpu import cpu_seconds
from nfrspec.plugins.agents.outside.launchers import Launcher, find
from nfrspec.plugins.support.processes.run import run_program

ARGV = {"type": "array", "items": {"type": "string"}, "minItems": 1}
OPTIONS = base.OPTIONS | {
    "cleanup": {**ARGV, "description": "A command to run after each trial, however that ends."},
}
_CLEANUP_SECONDS = 60
_LOG_BYTES = 16_000


class ProgramAgent(OutsideAgent):
    def __init__(self, options: Json, launcher: Launcher, env: Mapping[str, str]) -> None:
        self.contained = self.model_free = launcher.contains  # It can reach no other model.
        super().__init__(options, env)
        self._launcher = launcher
        self._cleanup = words_at(options, "cleanup") if "cleanup" in options else None

    async def start(self, resources: Resources) -> None:
        await super().start(resources)
        path = self.env.get("PATH", self.path)
        if self._cleanup:
            find(self._cleanup[0], path, self.options, "cleanup")
        await self._launcher.prepare(path, resources)

    async def work(self, turn: Turn, teardown: AsyncExitStack) -> str:
        env, log = self.variables(turn), bytearray()
        teardown.push_async_callback(self._clean_up, env, turn)

        def start_watch(process: int) -> None:
            turn.watch.start(partial(cpu_seconds, process))

        def keep_end(chunk: bytes) -> None:
            log[:] = (log + chunk)[-2 * _LOG_BYTES :]

        try:
            finished = await self._launcher.run(turn, env, start_watch, keep_end)
        finally:
            said = redact(log.decode(errors="replace")).strip()[-_LOG_BYTES:]
            if said:
                turn.session.note(f"standard error: {said}")
        if finished.code:
            unseen = self.contained and finished.code == 127
            hint = " (a sandbox shows only system programs, `programs` and `mounts`)" * unseen
            raise AgentError(f"the program exited with status {finished.code}: {said[-500:]}{hint}")
        return finished.stdout.strip()

    async def _clean_up(self, env: Mapping[str, str], turn: Turn) -> None:
        if not self._cleanup:
            return
        if self.contained:  # It runs outside, so it must read no settings that the agent wrote.
            env = {**env, "HOME": str(turn.commands)}
        cwd = self._launcher.directory or turn.folder
        finished = await run_program(self._cleanup, env=env, cwd=cwd, seconds=_CLEANUP_SECONDS)
        if finished.code != 0:
            how = "ran out of time" if finished.code is None else f"exited with {finished.code}"
            self.resources.note(f"The clean-up command {self._cleanup[0]} {how}.")


def words_at(options: Json, key: str) -> list[str]:
    """A command line of the spec, with its paths made absolute: it runs in another folder."""
    words, base = list(options[key]), folder_of(options, key)
    for index, word in enumerate(words):
        marked = word.startswith(("./", "../")) and len(word.split()) == 1
        plausible = ("." in word or "/" in word) and not Path(word).is_absolute()
        if marked or (plausible and os.path.isfile(base / word)):  # noqa: PTH113 (never raises)
            words[index] = os.path.abspath(path_at(options[key], index))
            if index < 2:  # The program or its script: a run must not resume with another one.
                with suppress(InputError):
                    read_text(Path(words[index]))
    if words[0].endswith(".py") and Path(words[0]).is_file() and not os.access(words[0], os.X_OK):
        return [sys.executable, *words]
    return words
