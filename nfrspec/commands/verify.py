"""`nfrspec verify`"""

from pathlib import Path

import click

from nfrspec.cli import Exit
from nfrspec.publishing.site import fingerprint
from nfrspec.publishing.verification import verify
from nfrspec.scorecard.output import show_levels
from nfrspec.terminal import say, show


@click.command("verify")
@click.argument("site", type=Path, metavar="DIR")
def command(site: Path) -> Exit:
    """Check a published site's hashes, and recompute its levels and pages from its evidence."""
    found = verify(site)
    if found.faults or found.card is None:
        for fault in found.faults:
            say(f"failed: {fault}")
        return Exit.CHECK_FAILED
    show_levels(found.card)
    if found.doubt:
        say(f"warning: the pages are not vouched for, since {found.doubt}; trust the levels above")
    shown = "levels" if found.doubt else "levels and pages"
    show(f"\nVerified: the hashes match, and the evidence gives these {shown}.")
    show(f"Fingerprint: {fingerprint(site)}")
    show("Compare it with the publisher's, to know that this is the site that they published.")
    return Exit.DONE
