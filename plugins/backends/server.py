"""Starts a model server that the spec names, waits until it answers, and stops it."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from nfrspec.api import InfraError, Json, TransientError
from nfrspec.plugins.backends.endpoint import Endpoint
from nfrspec.plugins.support.polling import polls
from nfrspec.plugins.support.processes.run import started

_GRACE_SECONDS = 15.0  # to free a GPU


@asynccontextmanager
async def running(
    server: Json, model: str, folder: Path, endpoint: Endpoint, probe: str
) -> AsyncIterator[None]:
    argv = [word.replace("{model}", model) for word in server["command"]]
    if await _status(endpoint, probe) is not None:
        raise InfraError(f"another server already answers at {endpoint}; stop it first")
    patience = server.get("startup_seconds", 600)
    env = os.environ | server.get("env", {})
    with tempfile.TemporaryFile("a+b") as log:
        async with started(
            argv, env=env, cwd=folder, output=log, grace_seconds=_GRACE_SECONDS
        ) as process:
            async for _ in polls(patience):
                if 0 < (await _status(endpoint, probe) or 0) < 500:  # 503 while it loads
                    break
                if process.returncode is not None:
                    raise InfraError(f"{argv[0]} ended with {process.returncode}{_tail(log)}")
            else:
                late = f"{argv[0]} did not answer at {endpoint} within {patience:g} s"
                raise InfraError(late + _tail(log))
            yield


async def _status(endpoint: Endpoint, probe: str) -> int | None:
    try:
        return (await endpoint.ask(probe))[0]
    except TransientError:
        return None


def _tail(log: IO[bytes]) -> str:
    """Whole lines only, so that a secret in them is recognised and masked."""
    start = log.seek(max(log.seek(0, os.SEEK_END) - 1500, 0))
    lines = log.read().decode(errors="replace").strip().splitlines()[bool(start) :]
    return f"; it last wrote: {' | '.join(lines[-5:])}" if lines else ""
