"""Runs a script that a model wrote, under bubblewrap.

It sees the system's programs, its working folder and what its caller adds. It has no home
folder, none of nfrspec's files, and no network but the ports that are relayed in.
"""

import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from pathlib import Path

from nfrspec.api import InfraError, InputError, Json, Program, Resources, find_program
from nfrspec.plugins.processes import Finished, minimal_environment, run_program

BWRAP = Program(
    "bwrap", "running scripts that a model wrote in a sandbox", "bubblewrap", by_default=False
)
SANDBOX_OPTION = {
    "enum": ["bubblewrap", "none"],
    "description": "Where scripts that an agent hands in run. With none they have all your rights.",
}
_SYSTEM = [
    *(
        f"{prefix}/{folder}"
        for prefix in ("", "/usr", "/usr/local")
        for folder in ("bin", "sbin", "lib", "lib64", "libexec", "share")
    ),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "passwd", "group", "hosts")),
]
_ISOLATION = "--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev"
_PROGRAMS = "/run/bin"
# Runs inside: opens the ports there, sends them out over a Unix socket, and becomes the script.
_OPEN_PORTS = """
import os, signal, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as out:
    ports = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[2].split()]
    socket.send_fds(out, [b"."], [port.fileno() for port in ports])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *sys.argv[3:]])
"""


class Sandbox:
    def __init__(self, options: Json) -> None:
        """Made from the options of a domain whose schema has `"sandbox": SANDBOX_OPTION`."""
        self.enabled = options.get("sandbox") != "none"

    async def start(self, resources: Resources) -> None:
        """Refuse the run if scripts could not be isolated."""
        if not self.enabled:
            resources.note("Scripts that agents hand in run without a sandbox (`sandbox: none`).")
            return
        way_out = "or say `sandbox: none` to run such scripts with all your rights"
        if not find_program(BWRAP.name):
            raise InputError(
                "scripts that an agent hands in need bubblewrap (Linux only): "
                f"install it or run `nfrspec tools install bwrap`, {way_out}"
            )
        with tempfile.TemporaryDirectory() as folder:
            try:
                await self.run(["true"], Path(folder))
            except InfraError as error:
                raise InputError(f"{error}. Allow user namespaces, {way_out}") from error

    async def run(
        self,
        argv: Sequence[str | Path],
        folder: Path,
        *,
        env: Mapping[str, str] | None = None,
        seconds: float = 60,
        programs: Sequence[str] = (),
        ports: Sequence[int] = (),
        read_only: Mapping[Path, Path] | None = None,
        writable: Mapping[Path, Path] | None = None,
    ) -> Finished:
        """Run a command in `folder`, which is also its home and keeps its path.

        `programs` are put on its PATH if they are installed. `ports` on 127.0.0.1 are relayed in.
        `read_only` and `writable` map a path inside to the path outside that shows there.
        """
        found = {name: Path(path).absolute() for name in programs if (path := find_program(name))}
        own = minimal_environment() | {"HOME": str(folder)}
        if not self.enabled:
            path = os.pathsep.join([*(str(p.parent) for p in found.values()), own["PATH"]])
            shell = ["/bin/sh", "-c", 'exec "$@"', "sh", *argv]
            variables = {**own, "PATH": path, **(env or {})}
            return await run_program(shell, env=variables, cwd=folder, seconds=seconds)
        path = f"{_PROGRAMS}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
        python = Path(sys.executable).resolve()
        command: list[str | Path] = [find_program(BWRAP.name) or BWRAP.name, *_ISOLATION.split()]
        command += _mounts(found, python, read_only or {}, {folder: folder, **(writable or {})})
        async with _relay(ports) as (channel, began):
            command += ["--chdir", folder, python, "-I", "-S", "-c", _OPEN_PORTS, str(channel)]
            finished = await run_program(
                [*command, " ".join(map(str, ports)), *argv],
                env={**own, "PATH": path, **(env or {})},
                seconds=seconds,
                pass_fds=[channel],
            )
            if not began.is_set():  # So that our failure never reads as the script's.
                raise InfraError(f"the sandbox does not start: {finished.stderr.strip()[-300:]}")
        return finished


def _mounts(
    programs: Mapping[str, Path],
    python: Path,
    read_only: Mapping[Path, Path],
    writable: Mapping[Path, Path],
) -> Iterator[str | Path]:
    real = [program.resolve() for program in programs.values()]
    needed = [*map(Path, _SYSTEM), python, *real]
    needed += [Path(sys.base_prefix, name) for name in ("bin", "lib")]  # for virtual environments
    # A program from conda-forge loads libraries from beside its own folder.
    needed += [p.parent.parent / "lib" for p in real if (p.parent.parent / "conda-meta").is_dir()]
    shown = {p: p for p in needed if p.exists() and not any(map(needed.__contains__, p.parents))}
    shown |= read_only
    yield from ("--tmpfs", "/tmp", "--tmpfs", "/dev/shm")
    for inside, outside in shown.items():
        yield from ("--ro-bind", outside, inside)
    package = Path(str(files("nfrspec")))
    private = {p.resolve() for p in (package, package / "specs", Path.cwd(), Path.home())}
    for inside, outside in shown.items():
        for secret in sorted(private, reverse=True):
            if outside.resolve() in secret.parents and secret.exists():
                yield from ("--tmpfs", inside / secret.relative_to(outside.resolve()))
    for name, program in zip(programs, real, strict=True):
        yield from ("--symlink", program, f"{_PROGRAMS}/{name}")
    for inside, outside in writable.items():
        yield from ("--bind", outside, inside)


@asynccontextmanager
async def _relay(ports: Sequence[int]) -> AsyncIterator[tuple[int, asyncio.Event]]:
    """Yield the socket for `_OPEN_PORTS`, and an event that is set once that has run."""
    loop, began = asyncio.get_running_loop(), asyncio.Event()
    ours, theirs = socket.socketpair()
    tasks: list[asyncio.Task[None]] = []

    def take_ports() -> None:
        loop.remove_reader(ours)
        began.set()
        for port, fd in zip(ports, socket.recv_fds(ours, 1, len(ports))[1], strict=True):
            tasks.append(asyncio.create_task(_forward(socket.socket(fileno=fd), port)))

    with ours, theirs:
        loop.add_reader(ours, take_ports)
        try:
            yield theirs.fileno(), began
        finally:
            loop.remove_reader(ours)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _forward(listener: socket.socket, port: int) -> None:
    loop = asyncio.get_running_loop()

    async def connect(inside: socket.socket) -> None:
        with inside, socket.socket() as outside, suppress(OSError):
            outside.setblocking(False)
            for end in (inside, outside):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            await loop.sock_connect(outside, ("127.0.0.1", port))
            await asyncio.gather(copy(inside, outside), copy(outside, inside))

    async def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while chunk := await loop.sock_recv(source, 65536):
                await loop.sock_sendall(sink, chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    with listener:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as connections:
            while True:
                connections.create_task(connect((await loop.sock_accept(listener))[0]))
