"""`nfrspec publish`"""

from pathlib import Path

import click

from nfrspec.base.terminal import say, show
from nfrspec.publishing.records import Audience
from nfrspec.publishing.signatures import signer_of
from nfrspec.publishing.site import PAGE, SIGNATURE, SUMS, fingerprint, publish
from nfrspec.scorecard.output import show_levels


@click.command("publish")
@click.argument("run", type=Path)
@click.option("--out", type=Path, metavar="DIR", required=True, help="The site's folder.")
@click.option("--vendor", metavar="AGENT", help="Publish this agent alone, for its maker.")
@click.option("--transcripts", is_flag=True, help="Add all that the agents were told and said.")
@click.option(
    "--sign",
    "key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="KEY",
    help="Sign the site with this OpenSSH key.",
)
def command(run: Path, out: Path, vendor: str | None, transcripts: bool, key: Path | None) -> None:
    """Write a static site of RUN's scorecard, with evidence that `verify` can check.

    RUN is a run's folder, or one that `score --out` wrote. The site uses the rubric under which
    it was last scored.
    """
    show_levels(publish(run, out, Audience(vendor, transcripts), key))
    if transcripts:
        say("warning: the transcripts of trials that passed give those scenarios' answers away")
    show(f"\n{out / PAGE}")
    if key:
        show(f"Signed with the {signer_of(out / SUMS, out / SIGNATURE, [])}")
    show(f"Fingerprint: {fingerprint(out)}")
