"""Options that several commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from nfrspec.base.patterns import matches

Required = Mapping[str, int]  # by the pattern of a kind of work; "" is the overall level


def _parse_levels(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> Required:
    parts = [text.rpartition("=") for text in texts]
    if any(level.strip() not in ("1", "2", "3", "4") for _, _, level in parts):
        raise click.BadParameter("expected a level from 1 to 4, or KIND=N, as in sre/diagnose=3")
    return {kind.strip(): int(level) for kind, _, level in parts}


def names_kind(pattern: str, kind: str) -> bool:
    """`sre/diagnose`, a glob, a domain for all of its tasks, or a task in any domain."""
    return kind == pattern or matches(kind, [pattern, f"{pattern}/*", f"*/{pattern}"])


require_level_option = click.option(
    "--require-level",
    multiple=True,
    callback=_parse_levels,
    metavar="[KIND=]N",
    help="Exit 1 if an agent is below it, overall or for a kind of work.",
)
junit_option = click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the result as JUnit XML.",
)
