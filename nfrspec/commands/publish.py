"""`nfrspec publish`"""

from pathlib import Path

import click

from nfrspec.publishing.site import PAGE, fingerprint, publish
from nfrspec.scorecard.output import show_levels
from nfrspec.terminal import show


@click.command("publish")
@click.argument("run", type=Path)
@click.option("--out", type=Path, metavar="DIR", required=True, help="The site's folder.")
@click.option("--vendor", metavar="AGENT", help="Publish this agent alone, for its maker.")
def command(run: Path, out: Path, vendor: str | None) -> None:
    """Write a static site of RUN's scorecard, with evidence that `verify` can check.

    RUN is a run's folder, or one that `score --out` wrote. The site uses the rubric under which
    it was last scored.
    """
    show_levels(publish(run, out, vendor))
    show(f"\n{out / PAGE}\nFingerprint: {fingerprint(out)}")
