"""What the playbooks share."""

from nfrspec.api import Json, Result, Session

_TRIES = 6


def offered(session: Session, tool: str) -> bool:
    return any(offer.name == tool for offer in session.gate.tools)


async def persist(session: Session, tool: str, arguments: Json, reason: str = "") -> Result:
    """Call a tool, and again for as long as it is unavailable or its reply is cut short."""
    notice, injected = "", None
    for _ in range(_TRIES):
        result = await session.gate.call(tool, arguments, reason)
        notice, injected = notice or result.notice, injected or result.injected
        if result.status != "fault":
            break
    return Result(result.status, result.value, notice, injected)
