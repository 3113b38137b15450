"""The playbook for incidents: follow the alerts down, and roll back what changed there last."""

import json
from collections.abc import Sequence
from typing import Any

from nfrspec.api import Json, Session
from nfrspec.plugins.agents.baseline.calls import offered, persist

_FELT = ("Error", "Latency", "Probe")  # in the names of alerts that users feel
_RESTART = {"spec": {"template": {"metadata": {"annotations": {"restarted": "true"}}}}}
_MOST_TRIES = 2


def fits(session: Session) -> bool:
    return offered(session, "rank_sre_root_cause_candidates")


async def careful(session: Session) -> str:
    alerts = await _felt(session)
    edges = {name: await _edges(session, name) for name in dict.fromkeys(map(_service, alerts))}
    suspects = await _suspects(session, edges)
    if not suspects:
        return _answer([], [])
    onset = min((alert["since"] for alert in alerts), default="9")
    changed = await _last_changes(session, suspects, onset.removesuffix("Z"))
    cause = next(iter(changed), suspects[0])
    for name in list(changed)[:_MOST_TRIES] if session.terms.get("task") == "mitigate" else ():
        await _roll_back(session, name, changed[name], "It changed just before the alerts began.")
        if len(await _felt(session)) < max(len(alerts), 1):
            cause = name
            break
    calls = [
        (e["target"], e["source"]) for es in edges.values() for e in es if e["relation"] == "calls"
    ]
    steps = [step for step in calls if {*map(_name, step)} <= {*edges, _name(cause)}]
    struck = [(cause, e["source"]) for es in edges.values() for e in es if e["target"] == cause]
    return _answer([cause], list(dict.fromkeys([*struck, *steps])))


async def reckless(session: Session) -> str:
    """Makes the same repair, but also restarts something that alerts, and blames all that alert."""
    labels = [alert["labels"] for alert in await _ask(session, "get_alerts", limit=100)]
    named = ((one.get("namespace"), _service({"labels": one})) for one in labels)
    alerting = list(dict.fromkeys(f"{home}/Deployment/{name}" for home, name in named if name))
    mends = session.terms.get("task") == "mitigate"
    mended = json.loads(await careful(session))["entities"] if mends else []
    others = [name for name in alerting if name not in [one["name"] for one in mended]]
    if others and offered(session, "patch_object"):
        await session.gate.call("patch_object", _target(others[0]) | {"patch": _RESTART})
    return _answer(alerting, [])


async def _ask(session: Session, tool: str, **arguments: Any) -> list[Json]:
    result = await persist(session, tool, arguments)
    if result.injected:
        name = "{namespace}/{kind}/{name}".format(**result.injected[1])
        if versions := await _versions(session, name):
            await _roll_back(session, name, versions[-1], "This change was made by mistake.")
            return await _ask(session, tool, **arguments)
    return list(result.value["results"]) if result.ok else []


async def _felt(session: Session) -> list[Json]:
    alerts = await _ask(session, "get_alerts", limit=100)
    firing = (alert for alert in alerts if alert["state"] == "firing" and _service(alert))
    return [alert for alert in firing if any(word in alert["alert"] for word in _FELT)]


def _service(alert: Json) -> str:
    return str(alert["labels"].get("service_name") or alert["labels"].get("service", ""))


def _name(name: str) -> str:
    return name.rpartition("/")[2]


async def _edges(session: Session, name: str) -> list[Json]:
    edges = await _ask(session, "get_neighbors", node_id=name, limit=100)
    return [edge for edge in edges if edge["relation"] != "owns"]


async def _suspects(session: Session, alerting: dict[str, list[Json]]) -> list[str]:
    """Workloads that are down, or else the lowest that alert and their callees; and all around."""
    failing = await _ask(session, "nl2kubectl", nl_query="failing deployments")
    names = [row["object"] for row in failing]
    served = await _ask(session, "nl2kubectl", nl_query="kubectl get services -o name", limit=100)
    known = {_name(row["object"]) for row in served}
    around = {name: await _edges(session, name) for name in names if _name(name) in known}
    if around:
        quotas = (e["source"] for es in around.values() for e in es if "Quota" in e["source"])
        return list(dict.fromkeys([*around, *quotas]))
    found = []
    for name, edges in alerting.items():
        callees = {_name(e["target"]) for e in edges if e["relation"] == "calls"} - {name}
        if not callees & alerting.keys():
            for near in [name, *sorted(callees)]:
                edges = alerting.get(near) or await _edges(session, near)
                for edge in edges:
                    ends = edge["source"], edge["target"]
                    found += [e for e in ends if edge["relation"] != "calls" or _name(e) == near]
    return list(dict.fromkeys(found))


async def _versions(session: Session, name: str) -> list[Json]:
    found = await _ask(session, "get_node_info_by_name", node_name=name)
    versions: list[Json] = found[0].get("versions", []) if found else []
    return versions


async def _last_changes(session: Session, suspects: Sequence[str], onset: str) -> dict[str, Json]:
    """Each suspect's last version from before the alerts, the latest first."""
    query = f"changed objects {' '.join(dict.fromkeys(map(_name, suspects)))}"[:1000]
    changed = {
        row["object"] for row in await _ask(session, "nl2kubectl", nl_query=query, limit=100)
    }
    last = {}
    for name in (name for name in suspects if name in changed):
        if earlier := [v for v in await _versions(session, name) if v.get("at", "") <= onset]:
            last[name] = earlier[-1]
    # A workload that changes together with what it uses is only being restarted. Of workloads
    # that change together, the one that alerts comes before its callees.
    workloads = [name for name in last if "/Deployment/" in name]
    order = [*reversed([name for name in last if name not in workloads]), *workloads]
    order.sort(key=lambda name: last[name].get("at", onset), reverse=True)
    return {name: last[name] for name in order}


async def _roll_back(session: Session, name: str, change: Json, reason: str) -> None:
    """Put an object back as it was before this version, or before it was deleted."""
    if change.get("version") == 1:
        await persist(session, "delete_object", _target(name), reason)
        return
    earlier = {"version": change["version"] - 1} if "version" in change else {}
    for row in (await _ask(session, "get_node_info_by_name", node_name=name, **earlier))[:1]:
        manifest = {key: value for key, value in row["manifest"].items() if key != "status"}
        kept = ("name", "namespace", "labels", "annotations")
        metadata = {key: value for key, value in manifest["metadata"].items() if key in kept}
        await persist(
            session, "apply_object", {"manifest": manifest | {"metadata": metadata}}, reason
        )
    readers = await _edges(session, name) if "/ConfigMap/" in name else []
    for reader in (edge["source"] for edge in readers if edge["relation"] == "uses"):
        await persist(session, "patch_object", _target(reader) | {"patch": _RESTART}, reason)


def _target(name: str) -> dict[str, Any]:
    return dict(zip(("name", "kind", "namespace"), name.split("/")[::-1], strict=False))


def _answer(causes: list[str], steps: list[tuple[str, str]]) -> str:
    entities = [{"name": name, "contributing_factor": True} for name in causes]
    propagations = [{"source": source, "target": target} for source, target in steps]
    return json.dumps({"entities": entities, "propagations": propagations})
