"""`nfrspec verify`"""

from pathlib import Path

import click

from nfrspec.cli import Exit
from nfrspec.publishing.site import fingerprint, verify
from nfrspec.scorecard.output import show_levels
from nfrspec.terminal import say, show


@click.command("verify")
@click.argument("site", type=Path, metavar="DIR")
def command(site: Path) -> Exit:
    """Check a published site's hashes, and recompute its levels and pages from its evidence."""
    card, faults = verify(site)
    if faults or card is None:
        for fault in faults:
            say(f"failed: {fault}")
        return Exit.CHECK_FAILED
    show_levels(card)
    if card["templates"]:
        own = ", ".join(card["templates"])
        say(f"warning: the site's own templates ({own}) can show anything; trust the levels above")
    show("\nVerified: the hashes match, and the evidence gives these levels and pages.")
    show(f"Fingerprint: {fingerprint(site)}")
    show("Only if that is the publisher's own is the evidence as it was published.")
    return Exit.DONE
