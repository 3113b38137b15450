"""Runs other programs so that none outlives its use, or nfrspec itself."""

import asyncio
import marshal
import os
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from nfrspec.api import InfraError, find_program

Process = asyncio.subprocess.Process
MAX_BYTES = 8 * 1024 * 1024
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_NEEDED_BY_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
# Its input ends when nfrspec dies. The second try is for what dying programs wrote meanwhile.
_SWEEPER = 'read _; rm -rf -- "$0"; sleep 2; chmod -R u+rwx -- "$0"; rm -rf -- "$0"'


@dataclass(frozen=True)
class Finished:
    code: int | None  # None when it ran out of time; 128 + n when signal n ended it
    stdout: str
    stderr: str
    cut: bool  # it wrote more than was kept


def minimal_environment() -> dict[str, str]:
    """What a program needs to run, and no secret."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8"}


def tool_path() -> str:
    """PATH, and then the programs that `nfrspec tools install` fetched."""
    found = filter(None, map(find_program, ("kubectl", "jq", "opa")))
    folders = [minimal_environment()["PATH"], *(str(Path(program).parent) for program in found)]
    return os.pathsep.join(dict.fromkeys(folders))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def scratch_folder(prefix: str = "nfrspec-") -> Iterator[Path]:
    """A temporary folder that only we may enter, and that goes even if nfrspec is killed."""
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder:
        sweeper = subprocess.Popen(
            ["/bin/sh", "-c", _SWEEPER, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        with sweeper:
            try:
                yield Path(folder)
            finally:
                sweeper.kill()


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
    """Run a program, and end it and all its descendants on exit.

    The process is the program's supervisor, which has its pipes and takes on its exit status.
    """
    async with _kept(argv, env, cwd=cwd, stdin=stdin, stdout=output, stderr=output) as (process, _):
        try:
            yield process
        finally:
            if grace_seconds:
                with suppress(ProcessLookupError):
                    process.terminate()
                await _exited(process, grace_seconds)


@asynccontextmanager
async def _kept(
    argv: Sequence[str | Path],
    env: Mapping[str, str] | None,
    pass_fds: Sequence[int] = (),
    **how: Any,
) -> AsyncIterator[tuple[Process, asyncio.StreamReader]]:
    """Start a program under supervisor.py. The stream ends when the whole tree has."""
    env = minimal_environment() if env is None else env
    orders = [str(word) for word in argv], {str(name): str(env[name]) for name in env}
    ours, theirs = socket.socketpair()
    with ours, theirs:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _SUPERVISOR, str(theirs.fileno())),
                env={name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ},
                pass_fds=(theirs.fileno(), *pass_fds),
                start_new_session=True,
                **how,
            )
        except OSError as error:
            raise InfraError(f"cannot start {argv[0]}: {error.strerror}") from error
        theirs.close()
        line, writer = await asyncio.open_connection(sock=ours)
        try:
            writer.write(marshal.dumps(orders))
            if (answer := await line.readline()) != b"\n":
                cause = answer.decode().strip() or "its supervisor failed"
                raise InfraError(f"cannot start {argv[0]}: {cause}")
            yield process, line
        finally:
            writer.transport.abort()
            await asyncio.sleep(0)  # The transport lets go of the socket on the next turn.
            await _exited(process, 5)


async def _exited(process: Process, seconds: float) -> None:
    """Wait for the exit alone. `Process.wait` also waits for pipes that nobody may be reading."""
    pause = 0.0005  # Finer than `polls`: this wait is part of each kubectl command's time.
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while process.returncode is None:
                await asyncio.sleep(pause)
                pause = min(pause * 1.2, 0.02)


async def run_program(
    argv: Sequence[str | Path],
    *,
    text: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    seconds: float | None = None,
    max_bytes: int = MAX_BYTES,
    pass_fds: Sequence[int] = (),
    on_start: Callable[[int], None] = lambda _: None,
    on_stderr: Callable[[bytes], None] = lambda _: None,
) -> Finished:
    """Run a program to its end, with `text` as its input. `on_start` gets its tree's root."""
    stdout, stderr = bytearray(), bytearray()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    in_time = False

    async def keep(stream: asyncio.StreamReader, kept: bytearray) -> None:
        while chunk := await stream.read(65536):
            kept += chunk[: max_bytes + 1 - len(kept)]
            if kept is stderr:
                on_stderr(chunk)

    async with (
        AsyncExitStack() as readers,
        _kept(argv, env, pass_fds, cwd=cwd, **pipes) as (process, line),
    ):
        on_start(process.pid)
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(text.encode(errors="replace"))
        process.stdin.close()
        for stream, data in ((process.stdout, stdout), (process.stderr, stderr)):
            reader = asyncio.create_task(keep(stream, data))
            readers.callback(reader.cancel)
            readers.push_async_callback(asyncio.wait, [reader], timeout=2)
        with suppress(TimeoutError):
            await asyncio.wait_for(line.read(), seconds)
            in_time = True
    out, err = (data[:max_bytes].decode(errors="replace") for data in (stdout, stderr))
    cut = max(len(stdout), len(stderr)) > max_bytes
    return Finished(process.returncode if in_time else None, out, err, cut)


def left_behind(path: Path, max_bytes: int = MAX_BYTES) -> bytes | None:
    """A file that an untrusted program wrote; None if it is missing, too large or no plain file.

    A link is not followed: it could point at what the program was not allowed to read.
    """
    try:
        facts = path.lstat()
        plain = stat.S_ISREG(facts.st_mode) and facts.st_size <= max_bytes
        return path.read_bytes() if plain else None
    except OSError:
        return None
