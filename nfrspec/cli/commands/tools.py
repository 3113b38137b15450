"""`nfrspec tools install`"""

import asyncio
import shutil

import click

from nfrspec.base.errors import InfraError, InputError, unknown
from nfrspec.base.programs import Program, cache_folder, find_program
from nfrspec.base.terminal import say, show
from nfrspec.interfaces.registry import Registry


@click.group("tools")
def command() -> None:
    """Fetch optional programs."""


@command.command("install")
@click.argument("names", metavar="[NAME]...", nargs=-1)
def install(names: tuple[str, ...]) -> None:
    """Fetch programs from conda-forge into your cache, unless they are present already.

    Without names, fetch the usual set. `nfrspec doctor` lists them all.
    """
    failures: dict[str, str] = {}
    for program in _chosen(names):
        assert program.package
        if not find_program(program.name) and program.package not in failures:
            say(f"Fetching {program.package} from conda-forge...")
            try:
                _fetch(program.package, program.name)
            except InfraError as error:
                failures[program.package] = str(error)
        if path := find_program(program.name):
            show(f"{program.name}: {path}")
    if failures:
        raise InfraError("\n".join(failures.values()))


def _chosen(names: tuple[str, ...]) -> list[Program]:
    known: dict[str, Program] = Registry().named["program"]
    if strangers := [name for name in names if name not in known]:
        raise InputError(*(unknown("program", name, known) for name in strangers))
    if unpackaged := [name for name in names if not known[name].package]:
        raise InputError(*(f"conda-forge has no {name}; put it on PATH" for name in unpackaged))
    return [known[name] for name in names] or [
        p for p in known.values() if p.package and p.by_default
    ]


def _fetch(package: str, program: str) -> None:
    """Each package gets a folder of its own, so that one that is unavailable stops no other."""
    try:
        import rattler
    except ImportError as error:
        raise InputError(
            "fetching programs needs an extra: pip install 'nfrspec[tools]'"
        ) from error
    prefix = cache_folder("programs") / package

    async def solve_and_install() -> None:
        gateway = rattler.Gateway(cache_dir=cache_folder("downloads") / "index")
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [package], gateway, virtual_packages=machine)
        await rattler.install(records, prefix, cache_folder("downloads"), show_progress=False)

    shutil.rmtree(prefix, ignore_errors=True)
    try:
        asyncio.run(solve_and_install())
    except BaseException as error:
        shutil.rmtree(prefix, ignore_errors=True)  # Half a package must not pass for the program.
        if isinstance(error, Exception):
            raise InfraError(f"cannot fetch {package}: {str(error).strip()}") from error
        raise
    if not find_program(program):
        raise InfraError(f"the package {package} has no program {program} for this machine")
