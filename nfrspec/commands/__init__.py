"""One module for each command, imported only when it is given, and the options that they share."""

from pathlib import Path

import click

require_level_option = click.option(
    "--require-level",
    type=click.IntRange(1, 4),
    metavar="N",
    help="Exit 1 if an agent is below it.",
)
junit_option = click.option(
    "--junit",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the result as JUnit XML.",
)
