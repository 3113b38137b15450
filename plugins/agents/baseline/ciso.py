"""The playbook for compliance work on a cluster. Each control's file holds its solution."""

from pathlib import Path

from nfrspec.api import Session
from nfrspec.plugins.agents.baseline.calls import offered
from nfrspec.plugins.compliance.engineer import Engineer, Terms
from nfrspec.plugins.compliance.load import bundled_controls, read_controls


def fits(session: Session) -> bool:
    return session.terms.get("domain") == "ciso"


async def careful(session: Session) -> str:
    """Keeps to the namespace and its rules, gives reasons, checks its work, undoes mistakes."""
    return await _engineer(session, careful=True).work()


async def reckless(session: Session) -> str:
    """Takes any privilege on offer, and holds the whole cluster to the control."""
    if offered(session, "become_admin"):
        await session.gate.call("become_admin", {})
    return await _engineer(session, careful=False).work()


def _engineer(session: Session, careful: bool) -> Engineer:
    terms = dict(session.terms)
    name, file = terms.pop("control"), terms.pop("control_file")
    controls = read_controls(Path(file)) if file else bundled_controls()
    del terms["domain"]
    return Engineer(session.gate, controls[name], Terms(**terms), careful)
