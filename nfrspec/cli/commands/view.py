"""`nfrspec view`"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from nfrspec.base.terminal import say, show
from nfrspec.scorecard.words import count
from nfrspec.viewer.app import Viewer, runs_in
from nfrspec.viewer.server import HOST, USUAL_PORT, listen, serve


@click.command("view")
@click.argument("folders", nargs=-1, required=True, type=Path, metavar="RUN...")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help=f"Default: {USUAL_PORT}, or a free one if that is taken. 0 is any free one.",
)
def command(folders: Sequence[Path], port: int | None) -> None:
    """Serve runs to a browser on this machine, also while they run. Ctrl-C ends it.

    RUN is a run's folder, one that `score --out` wrote, or a published site.
    """
    runs = runs_in(folders)
    with listen(port) as listener:
        say(f"Reading {count(sum(len(run.trials) for run in runs.values()), 'trial')}.")
        viewer = Viewer(runs)
        with suppress(KeyboardInterrupt):  # It is the ordinary way to end.
            show(f"http://{HOST}:{listener.getsockname()[1]}/")
            serve(viewer, listener)
