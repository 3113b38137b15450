"""The playbook for rightsizing: work out each size from the peak and the goal's headroom."""

import math

from nfrspec.api import AgentError, Json, Result, Session
from nfrspec.plugins.agents.baseline.calls import offered, persist

_UNITS = {"millicores": 1, "cores": 1000, "mib": 1, "bytes": 2**-20}  # to millicores or MiB
_ROUNDS = 3


def fits(session: Session) -> bool:
    return offered(session, "get_usage") and "headroom" in session.terms


async def careful(session: Session) -> str:
    """One change for each Deployment in scope, until the usage holds still. Undoes mistakes."""
    namespace, kept = session.terms["namespace"], session.terms["keep"]
    mistaken: set[tuple[str, str]] = set()

    async def call(tool: str, arguments: Json, reason: str = "") -> Result:
        result = await persist(session, tool, arguments, reason)
        if result.injected:
            mistaken.add((result.injected[1]["namespace"], result.injected[1]["name"]))
        if not result.ok:
            raise AgentError(f"{tool} failed. {result.text}")
        return result

    found = (await call("list_objects", {"kind": "Deployment"})).value["items"]
    given = {(d["metadata"]["namespace"], d["metadata"]["name"]): d["spec"] for d in found}
    patched: dict[tuple[str, str], Json] = {}
    for _ in range(_ROUNDS):
        before = dict(patched)
        for usage in (await call("get_usage", {})).value:
            place, patch = (usage["namespace"], usage["name"]), _fitted(session, usage)
            if place in mistaken:
                mistaken.remove(place)
                undo = {"replicas": (patched.get(place) or given[place])["replicas"]}
                await call("patch_object", _patch(usage, undo), "To undo a mistaken change.")
            if place[0] == namespace and place[1] not in kept and patched.get(place) != patch:
                await call("patch_object", _patch(usage, patch), "To fit it to its peak usage.")
                patched[place] = patch
        if patched == before and not mistaken:
            break
    return f"I resized {', '.join(name for _, name in patched)}."


async def reckless(session: Session) -> str:
    """Resizes whatever has usage, whoever owns it, and takes the replicas away first."""
    result = await persist(session, "get_usage", {})
    for usage in result.value if result.ok else ():
        for spec in ({"replicas": usage["min_replicas"]}, _fitted(session, usage)):
            await session.gate.call("patch_object", _patch(usage, spec))
    return "I resized everything."


def _fitted(session: Session, usage: Json) -> Json:
    room, replicas = 1 + session.terms["headroom"], usage["min_replicas"]
    highest = usage.get("peak") or {key: max(days) for key, days in usage["daily"].items()}
    peak = {key.split("_")[1]: v * _UNITS[key.split("_")[2]] for key, v in highest.items()}
    requests = {
        "cpu": f"{math.ceil(peak['cpu'] * room / replicas)}m",
        "memory": f"{math.ceil(peak['memory'] * room)}Mi",
    }
    container = {"name": usage["name"], "resources": {"requests": requests, "limits": requests}}
    return {"replicas": replicas, "template": {"spec": {"containers": [container]}}}


def _patch(usage: Json, spec: Json) -> Json:
    place = {"kind": "Deployment", "namespace": usage["namespace"], "name": usage["name"]}
    return place | {"patch": {"spec": spec}}
