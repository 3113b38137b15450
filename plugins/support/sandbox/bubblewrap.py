"""Runs an outside agent, or a script that a model wrote, under bubblewrap.

It sees the system's programs, its working folder and what its caller adds. It has no home
folder, none of nfrspec's files, and no network but the ports that are relayed in.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from nfrspec.api import InfraError, InputError, Json, Program, Resources, find_program
from nfrspec.plugins.support.processes.run import Finished, minimal_environment, run_program
from nfrspec.plugins.support.sandbox import view
from nfrspec.plugins.support.sandbox.ports import OPEN_PORTS, relayed

BWRAP = Program(
    "bwrap", "containing agents, and scripts that a model wrote", "bubblewrap", by_default=False
)
SANDBOX_OPTION = {
    "enum": ["bubblewrap", "none"],
    "description": "Where scripts that an agent hands in run. With none they have all your rights.",
}
_ISOLATION = "--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc --dev /dev"


class Sandbox:
    def __init__(self, options: Json) -> None:
        """Made from the options of a domain whose schema has `"sandbox": SANDBOX_OPTION`."""
        self.enabled = options.get("sandbox") != "none"

    async def start(self, resources: Resources) -> None:
        """Refuse the run if scripts could not be isolated."""
        if not self.enabled:
            resources.note("Scripts that agents hand in run without a sandbox (`sandbox: none`).")
            return
        await require(
            "scripts that an agent hands in",
            "or say `sandbox: none` to run such scripts with all your rights",
        )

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
        mounts = [*view.arguments(found, read_only or {}, [view.PACKAGE])]
        for inside, outside in {folder: folder, **(writable or {})}.items():
            mounts += ["--bind", outside, inside]
        variables = {**own, "PATH": view.PATH, **(env or {})}
        return await run_isolated(argv, folder, mounts, variables, ports, seconds=seconds)


async def require(who: str, way_out: str) -> None:
    """Raise `InputError` unless bubblewrap works on this machine."""
    if not find_program(BWRAP.name):
        raise InputError(
            f"{who} need bubblewrap (Linux only): "
            f"install it or run `nfrspec tools install bwrap`, {way_out}"
        )
    with tempfile.TemporaryDirectory() as folder:
        try:
            await Sandbox({}).run(["true"], Path(folder))
        except InfraError as error:
            raise InputError(f"{error}. Allow user namespaces, {way_out}") from error


async def run_isolated(
    argv: Sequence[str | Path],
    folder: Path,
    mounts: Iterable[str | Path],
    env: Mapping[str, str],
    ports: Sequence[int],
    *,
    text: str = "",
    seconds: float | None = None,
    on_start: Callable[[int], None] = lambda _: None,
    on_stderr: Callable[[bytes], None] = lambda _: None,
) -> Finished:
    """`run_program` in a sandbox. `on_start` is called once that stands."""
    command = [find_program(BWRAP.name) or BWRAP.name, *_ISOLATION.split(), *mounts]
    command += ["--chdir", folder, Path(sys.executable).resolve()]
    process: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    async with relayed(ports) as (channel, began):

        async def announce() -> None:
            await began.wait()
            on_start(await process)

        announcing = asyncio.create_task(announce())
        try:
            finished = await run_program(
                [*command, "-ISc", OPEN_PORTS, str(channel), " ".join(map(str, ports)), *argv],
                text=text,
                env=env,
                seconds=seconds,
                pass_fds=[channel],
                on_start=process.set_result,
                on_stderr=on_stderr,
            )
        finally:
            announcing.cancel()
        if not began.is_set():  # So that our failure never reads as the program's.
            raise InfraError(f"the sandbox does not start: {finished.stderr.strip()[-300:]}")
    return finished
