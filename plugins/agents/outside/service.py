"""A hosted agent's own process, if nfrspec is to start and stop it."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import IO

import httpx

from nfrspec.api import InfraError, InputError, Json, problem_at, redact
from nfrspec.plugins.agents.outside.cpu import cpu_seconds
from nfrspec.plugins.agents.outside.launchers import find
from nfrspec.plugins.agents.outside.program import words_at
from nfrspec.plugins.backends.network import httpx_settings
from nfrspec.plugins.support.polling import polls
from nfrspec.plugins.support.processes.run import Process, scratch_folder, started

_GRACE_SECONDS = 10
_STARTING = (502, 503)


class Service:
    def __init__(self, options: Json, url: httpx.URL) -> None:
        self._options, self._url, self._argv = options, url, words_at(options, "start")
        self._running = AsyncExitStack()
        self._changing = asyncio.Lock()
        self._process: Process | None = None
        self._env: Mapping[str, str] | None = None  # with which it runs and is ready
        self._hopeless = ""  # why it never came up

    def check(self, path: str) -> None:
        find(self._argv[0], path, self._options, "start")

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Surrounds the run. The first trial starts the service, which may list its tools."""
        client = httpx.AsyncClient(**httpx_settings(str(self._url)))
        async with client as self._probe, self._running:
            if await self._status():  # We would measure some other program under this name.
                message = f"something answers at {self._url} already; stop it, or take out `start`"
                raise InputError(problem_at(self._options, "start", message))
            yield

    async def ensure(self, env: Mapping[str, str]) -> None:
        """Have it ready, with these variables."""
        async with self._changing:
            if self._hopeless:
                raise InfraError(self._hopeless)
            if self._env == env and self._process and self._process.returncode is None:
                return
            self.outdate()
            await self._running.aclose()
            folder = self._running.enter_context(scratch_folder())
            log = self._running.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._process = await self._running.enter_async_context(
                started(
                    self._argv,
                    env={"HOME": str(folder), **env},
                    cwd=folder,
                    output=log,
                    grace_seconds=_GRACE_SECONDS,
                )
            )
            if fault := await self._until_ready(self._process):
                self._hopeless = f"the agent's service {fault}: {_last_words(log)}"
                raise InfraError(self._hopeless)
            self._env = env

    def outdate(self) -> None:
        """Have the next trial start it anew."""
        self._env = None

    def cpu_seconds(self) -> float:
        return cpu_seconds(self._process.pid) if self._process else 0.0

    async def _until_ready(self, process: Process) -> str:
        seconds = self._options.get("start_seconds", 120)
        async for _ in polls(seconds):
            if process.returncode is not None:
                return f"exited with status {process.returncode} before it answered"
            if await self._status() not in (None, *_STARTING):
                return ""
        return f"did not answer at {self._url} within {seconds:g} s (`start_seconds`)"

    async def _status(self) -> int | None:
        with suppress(httpx.HTTPError):
            async with self._probe.stream("GET", self._url) as response:
                return response.status_code
        return None


def _last_words(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    end = os.pread(log.fileno(), 2000, max(size - 2000, 0))
    return redact(end.decode(errors="replace")).strip()[-500:] or "it printed nothing"
