"""`nfrspec score`"""

from collections.abc import Sequence
from pathlib import Path

import click

from nfrspec.base.errors import InputError, Problem
from nfrspec.base.terminal import say
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.finish import conclude
from nfrspec.cli.options import Required, junit_option, require_level_option
from nfrspec.record.sources import changed_files
from nfrspec.record.store import MANIFEST, exclusive, read_manifest
from nfrspec.scoring.score import score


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
    require_level: Required,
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
    scored, folder = score(runs, rubric, attestations, may_be_live=True), out or runs[0]
    for note in dict.fromkeys(note for run in scored.runs for note in run.notes):
        say(note)
    if any(
        folder.samefile(own)
        for run in scored.runs
        if run.live
        for own in run.folders
        if folder.exists()
    ):
        raise InputError(
            Problem("the run is live; to score it so far, give --out a new folder", folder)
        )
    for run in runs:
        if changed := list(changed_files(read_manifest(run), run)):
            say(
                f"warning: {', '.join(changed[:5])} changed since {run} was made, and its verdicts "
                f"have not. To apply corrected scenarios: nfrspec regrade {run} --out DIR"
            )
    with exclusive(folder):
        return conclude(scored, folder, require_level, junit)
