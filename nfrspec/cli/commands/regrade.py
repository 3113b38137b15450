"""`nfrspec regrade`"""

from pathlib import Path

import click

from nfrspec.base.terminal import say, show
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.finish import conclude
from nfrspec.record.store import exclusive
from nfrspec.running.regrade import regrade
from nfrspec.scoring.score import score


@click.command("regrade")
@click.argument("run", type=Path)
@click.option("--out", type=Path, metavar="DIR", required=True, help="A new folder for the result.")
@click.option("--spec", metavar="SPEC", help="Corrected scenarios. Default: the run's own spec.")
def command(run: Path, out: Path, spec: str | None) -> Exit:
    """Play RUN's recorded actions and answers again, under today's scenarios and engines.

    No agent runs, and no model is called.
    """
    with exclusive(out):
        result = regrade(run, out, spec)
        for trial, how in result.changed.items():
            show(f"{trial}: {how}")
        for trial, why in result.kept.items():
            say(f"{trial}: kept, as {why}")
        show(f"{result.summary}\n")
        return conclude(score([out]), out, None, None)
