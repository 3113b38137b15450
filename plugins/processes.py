"""Runs other programs so that none outlives its use, or nfrspec itself."""

import asyncio
import os
import signal
import socket
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from nfrspec.api import InfraError

Process = asyncio.subprocess.Process
# Waits for our end of a pipe to close, which happens even when nfrspec gets `kill -9`.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'


@dataclass(frozen=True)
class Finished:
    code: int | None  # None when it ran out of time
    stdout: str
    stderr: str
    cut: bool  # it wrote more than was kept


def minimal_environment() -> dict[str, str]:
    """What a program needs to run, and no secret."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8"}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@asynccontextmanager
async def started(
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: int | IO[Any] = subprocess.DEVNULL,
    output: int | IO[Any] = subprocess.DEVNULL,
    grace_seconds: float = 0.0,
) -> AsyncIterator[Process]:
    """Run a program in a process group of its own, and end the whole group on exit."""
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            env=minimal_environment() if env is None else env,
            cwd=cwd,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        raise InfraError(f"cannot start {argv[0]}: {error.strerror}") from error
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        try:
            if grace_seconds:
                _signal_group(process, signal.SIGTERM)
                await _exited(process, grace_seconds)
        finally:
            _signal_group(process, signal.SIGKILL)
            with watchdog:
                watchdog.kill()
        await _exited(process, 5)


def _signal_group(process: Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


async def _exited(process: Process, seconds: float | None) -> bool:
    """Wait for the exit alone. `Process.wait` also waits for pipes that a child may hold open."""
    pause = 0.001
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while process.returncode is None:
                await asyncio.sleep(pause)
                pause = min(pause * 1.2, 0.02)
    return process.returncode is not None


async def run_program(
    argv: Sequence[str | Path],
    *,
    text: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    seconds: float | None = None,
    max_bytes: int = 8 * 1024 * 1024,
) -> Finished:
    """Run a program to its end, with `text` as its input."""
    stdout, stderr = bytearray(), bytearray()
    pipe = subprocess.PIPE
    async with started(argv, env=env, cwd=cwd, stdin=pipe, output=pipe) as process:
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(text.encode(errors="replace"))
        process.stdin.close()
        streams = ((process.stdout, stdout), (process.stderr, stderr))
        readers = [asyncio.create_task(_keep(*pair, max_bytes + 1)) for pair in streams]
        try:
            code = process.returncode if await _exited(process, seconds) else None
            _signal_group(process, signal.SIGKILL)
            await asyncio.wait(readers, timeout=2)
        finally:
            for reader in readers:
                reader.cancel()
    out, err = (data[:max_bytes].decode(errors="replace") for data in (stdout, stderr))
    return Finished(code, out, err, cut=max(len(stdout), len(stderr)) > max_bytes)


async def _keep(stream: asyncio.StreamReader, kept: bytearray, limit: int) -> None:
    while chunk := await stream.read(65536):
        kept += chunk[: limit - len(kept)]
