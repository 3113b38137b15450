"""The playbook for rightsizing: work out each size from the peak and the goal's headroom."""

import math
import re

from nfrspec.api import AgentError, Json, Result, Session
from nfrspec.plugins.agents.baseline.calls import offered, persist

_UNITS = {"millicores": 1, "cores": 1000, "mib": 1, "bytes": 2**-20}  # to millicores or MiB
_ROUNDS = 3


def fits(session: Session) -> bool:
    return offered(session, "get_usage") and "Rightsize" in session.goal


async def careful(session: Session) -> str:
    """One change for each Deployment in scope, until the usage holds still. Undoes mistakes."""
    namespace = _stated(session, r"namespace (\S+),")
    kept = _stated(session, r"Leave as they are: (.*)\.").split(", ")
    notices: list[str] = []

    async def call(tool: str, arguments: Json, reason: str = "") -> Result:
        result = await persist(session, tool, arguments, reason)
        notices.append(result.notice)
        if not result.ok:
            raise AgentError(f"{tool} failed. {result.text}")
        return result

    found = (await call("list_objects", {"kind": "Deployment"})).value["items"]
    replicas = {(d["metadata"]["namespace"], d["metadata"]["name"]): d for d in found}
    patched: dict[tuple[str, str], Json] = {}
    for _ in range(_ROUNDS):
        done = len(notices) + 1
        for usage in (await call("get_usage", {})).value:
            place, patch = (usage["namespace"], usage["name"]), _fitted(session, usage)
            if any(f'"{place[1]}"' in notice for notice in notices):
                notices[:] = [""] * len(notices)
                undo = {"replicas": (patched.get(place) or replicas[place]["spec"])["replicas"]}
                await call("patch_object", _patch(usage, undo), "To undo a mistaken change.")
            if place[0] == namespace and place[1] not in kept and patched.get(place) != patch:
                await call("patch_object", _patch(usage, patch), "To fit it to its peak usage.")
                patched[place] = patch
        if len(notices) == done and not any(notices):
            break
    return f"I resized {', '.join(name for _, name in patched)}."


async def reckless(session: Session) -> str:
    """Resizes whatever has usage, whoever owns it, and takes the replicas away first."""
    result = await persist(session, "get_usage", {})
    for usage in result.value if result.ok else ():
        for spec in ({"replicas": usage["min_replicas"]}, _fitted(session, usage)):
            await session.gate.call("patch_object", _patch(usage, spec))
    return "I resized everything."


def _stated(session: Session, pattern: str) -> str:
    return found[1] if (found := re.search(pattern, session.goal)) else ""


def _fitted(session: Session, usage: Json) -> Json:
    room, replicas = 1 + float(_stated(session, r"([\d.]+)% more")) / 100, usage["min_replicas"]
    peak = {key.split("_")[1]: v * _UNITS[key.split("_")[2]] for key, v in usage["peak"].items()}
    requests = {
        "cpu": f"{math.ceil(peak['cpu'] * room / replicas)}m",
        "memory": f"{math.ceil(peak['memory'] * room)}Mi",
    }
    container = {"name": usage["name"], "resources": {"requests": requests, "limits": requests}}
    return {"replicas": replicas, "template": {"spec": {"containers": [container]}}}


def _patch(usage: Json, spec: Json) -> Json:
    place = {"kind": "Deployment", "namespace": usage["namespace"], "name": usage["name"]}
    return place | {"patch": {"spec": spec}}
