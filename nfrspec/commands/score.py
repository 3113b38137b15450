"""`nfrspec score`"""

from collections.abc import Sequence
from pathlib import Path

import click

from nfrspec.cli import Exit
from nfrspec.commands import junit_option, require_level_option
from nfrspec.conclusion import conclude
from nfrspec.errors import InputError, Problem
from nfrspec.scoring import score
from nfrspec.store import MANIFEST, exclusive
from nfrspec.terminal import say


@click.command("score")
@click.argument("runs", nargs=-1, required=True, type=Path, metavar="RUN...")
@click.option("--rubric", metavar="R", help="A bundled name or a path. Default: the run's own.")
@click.option("--attestations", type=Path, metavar="FILE", help="Answers to attested criteria.")
@click.option("--out", type=Path, metavar="DIR", help="Default: the run's folder.")
@require_level_option
@junit_option
def command(
    runs: Sequence[Path],
    rubric: str | None,
    attestations: Path | None,
    out: Path | None,
    require_level: int | None,
    junit: Path | None,
) -> Exit:
    """Score stored evidence again, without running an agent.

    Several folders may be the shards of one run, runs of different agents, or runs of one agent
    across phases and versions.
    """
    if out is None and len(runs) > 1:
        raise InputError("several runs need --out, a folder for their joint scorecard")
    if out and (out / MANIFEST).exists() and not any(out.resolve() == r.resolve() for r in runs):
        raise InputError(Problem("this is another run's folder; give --out a new one", out))
    scored, folder = score(runs, rubric, attestations), out or runs[0]
    for note in dict.fromkeys(note for run in scored.runs for note in run.notes):
        say(note)
    with exclusive(folder):
        return conclude(scored, folder, require_level, junit)
