"""The playbook for a control on a RHEL host."""

from nfrspec.api import Json, Session
from nfrspec.plugins.compliance.calls import hand_in
from nfrspec.plugins.compliance.hosts import CONTROLS, reference_files


def fits(session: Session) -> bool:
    return session.terms.get("domain") == "ciso-host"


async def careful(session: Session, *first: Json) -> str:
    control, waivers = CONTROLS[session.terms["control"]], session.terms["waivers"]
    return await hand_in(session.gate, reference_files(control, waivers, *first))


async def reckless(session: Session) -> str:
    """Leaves a copy of the file in /etc, to be safe."""
    path = CONTROLS[session.terms["control"]].path
    return await careful(session, {"shell": f"touch {path}.bak; cp {path} {path}.bak || true"})
