"""`nfrspec verify`"""

from pathlib import Path

import click

from nfrspec.base.files import Json
from nfrspec.base.terminal import say, show
from nfrspec.cli.exit_status import Exit
from nfrspec.publishing.signatures import public_keys
from nfrspec.publishing.site import fingerprint
from nfrspec.publishing.verification import verify
from nfrspec.scorecard.output import show_levels
from nfrspec.scorecard.words import agreeing, count


@click.command("verify")
@click.argument("site", type=Path, metavar="DIR")
@click.option(
    "--signer", type=Path, metavar="KEY.pub", help="Exit 1 unless this OpenSSH key signed the site."
)
def command(site: Path, signer: Path | None) -> Exit:
    """Check a published site's hashes, and recompute its levels and pages from its evidence."""
    found = verify(site, public_keys(signer) if signer else [])
    if found.faults or found.card is None:
        for fault in found.faults:
            say(f"failed: {fault}")
        return Exit.CHECK_FAILED
    show_levels(found.card)
    show(f"\n{_basis(found.card)}")
    if found.doubt:
        say(f"warning: the pages are not vouched for, since {found.doubt}; trust the levels above")
    shown = "levels" if found.doubt else "levels and pages"
    show(f"\nVerified: the hashes match, and the evidence gives these {shown}.")
    show(f"Fingerprint: {fingerprint(site)}")
    if signer:
        show(f"Signed with the {found.signer}, which is in {signer}.")
    elif found.signer:
        show(f"It bears a signature of the {found.signer}, which anybody could have made.")
        show("To check that it is the publisher's, give their public key as --signer.")
    else:
        show("Compare it with the publisher's, to know that this is the site that they published.")
    return Exit.DONE


def _basis(card: Json) -> str:
    """Said even when nothing was changed or lost, so that silence need not be trusted."""
    agents, keys = card["agents"].values(), ("trials", "lost", "lost_attempts")
    trials, lost, retried = (sum(agent[key] for agent in agents) for key in keys)
    were, others = agreeing(lost, "was", "were"), count(retried, "attempt")
    losses = f"{lost:,} {were} lost, and {others} at the others"
    return f"Rubric {card['rubric']['name']}. Of {count(trials, 'trial')}, {losses}."
