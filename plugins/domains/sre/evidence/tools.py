"""The SRE tools. Every result is bounded, and says what was cut and what evidence is missing."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from nfrspec.api import Access, Json, Tool, ToolError, object_schema, unknown
from nfrspec.plugins.domains.sre.entities import WORKLOADS, Entity, parse_entity, spellings
from nfrspec.plugins.domains.sre.evidence import candidates, kubectl, signals
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.domains.sre.evidence.topology import Edge

MAX_CHARACTERS = 8000
DEFAULT_LIMIT, MAX_LIMIT = 20, 100
Rows = list[Json] | tuple[list[Json], int]  # all rows, or the first ones and how many there are
_GRAPH = ("objects", "spans")
_EVERYTHING = ("alerts", "objects", "events", "spans", "logs")
_VERBATIM = ("manifest", "from", "to")
_NODE = "An object, as namespace/Kind/name or just its name."


@dataclass(frozen=True)
class _Question:
    answer: Callable[..., Rows]
    reads: Sequence[str]
    required: Sequence[str]
    parameters: dict[str, str]


QUESTIONS: dict[str, _Question] = {}


def _tool(
    reads: Sequence[str], *required: str, **parameters: str
) -> Callable[[Callable[..., Rows]], None]:
    """Offer a function under its name, with its docstring as the description."""

    def register(answer: Callable[..., Rows]) -> None:
        QUESTIONS[answer.__name__] = _Question(answer, reads, required, parameters)

    return register


@_tool(["alerts"])
def get_alerts(snapshot: Snapshot, limit: int) -> Rows:
    """List the alerts that fire, then those that have stopped."""
    return snapshot.alerts


@_tool(
    ["objects", "events"],
    "nl_query",
    nl_query="Such as 'failing pods', 'changed objects', 'events of cart' or "
    "'kubectl describe deployment cart -n shop'.",
)
def nl2kubectl(snapshot: Snapshot, limit: int, nl_query: str) -> Rows:
    """Read Kubernetes objects and events, by a kubectl command or in plain words."""
    return kubectl.answer(snapshot, nl_query, limit)


@_tool(["logs"], "query", query='Words, or LogQL: {service="cart", level="error"} |= "timeout"')
def query_loki_logs(snapshot: Snapshot, limit: int, query: str) -> Rows:
    """Search the logs. Similar lines are counted as one, and errors come first."""
    return signals.logs(snapshot, query, limit)


@_tool(
    ["spans"],
    service="A service's name. Default: all.",
    operation="Part of an operation's name.",
    trace_id="Show the spans of this trace instead.",
)
def query_jaeger_traces(
    snapshot: Snapshot, limit: int, service: str = "", operation: str = "", trace_id: str = ""
) -> Rows:
    """Show the errors and latency of each operation, with a sample trace."""
    if trace_id:
        return signals.trace(snapshot, trace_id, limit)
    return signals.operations(snapshot, parse_entity(service).name, operation, limit)


@_tool(
    ["metrics"],
    name="A service, workload or Pod. Default: all.",
    metric="Part of a metric's name. Leave it out to list the metrics.",
)
def query_metrics(snapshot: Snapshot, limit: int, name: str = "", metric: str = "") -> Rows:
    """Show how a metric moved, minute by minute."""
    return signals.metrics(snapshot, parse_entity(name).name, metric)


@_tool(_GRAPH, kind="Only this kind.", namespace="Only this namespace.")
def get_topology_nodes(snapshot: Snapshot, limit: int, kind: str = "", namespace: str = "") -> Rows:
    """List the objects in the topology, the best connected first."""
    topology = snapshot.topology
    rows: list[Json] = [
        {"object": node, "neighbors": len(topology.around.get(node, ()))}
        for node in topology.nodes
        if _is(node, kind) and namespace in ("", node.namespace)
    ]
    return sorted(rows, key=lambda row: -row["neighbors"])


@_tool(_GRAPH, "node_name", node_name=_NODE)
def get_node_info_by_name(snapshot: Snapshot, limit: int, node_name: str) -> Rows:
    """Show an object's state, its changes over time, its events and its manifest."""
    return [kubectl.describe(snapshot, node, True) for node in _nodes(snapshot, node_name)]


@_tool(_GRAPH, "node_id", node_id=_NODE)
def get_neighbors(snapshot: Snapshot, limit: int, node_id: str) -> Rows:
    """List what an object calls, uses, owns or selects, and what does so to it."""
    return [edge._asdict() for edge in _edges(snapshot, node_id)]


@_tool(_GRAPH, "node_id1", "node_id2", node_id1=_NODE, node_id2=_NODE)
def check_directly_connected(snapshot: Snapshot, limit: int, node_id1: str, node_id2: str) -> Rows:
    """Tell whether one edge joins two objects."""
    one, other = set(_nodes(snapshot, node_id1)), set(_nodes(snapshot, node_id2))
    edges = [
        edge
        for edge in _edges(snapshot, node_id1)
        if (edge.source in one and edge.target in other)
        or (edge.target in one and edge.source in other)
    ]
    return [{"connected": bool(edges), "edges": [" ".join(map(str, edge)) for edge in edges]}]


@_tool(
    _GRAPH,
    "start_id",
    "target_node_type",
    start_id=_NODE,
    start_node_type="Its kind, if only its name is given.",
    target_node_type="The kind to look for.",
)
def walk_path(
    snapshot: Snapshot, limit: int, start_id: str, target_node_type: str, start_node_type: str = ""
) -> Rows:
    """List the objects of a kind that can be reached from an object, with the way to each."""
    start = _nodes(snapshot, start_id, start_node_type)[0]
    return [
        {"object": node, "path": [" ".join(map(str, edge)) for edge in way]}
        for node, way in snapshot.topology.paths(start).items()
        if way and _is(node, target_node_type)
    ]


@_tool(_EVERYTHING)
def summarize_sre_candidates(snapshot: Snapshot, limit: int) -> Rows:
    """List the objects with alerts, changes, warnings, bad states or errors."""
    return candidates.summarize(snapshot)


@_tool(_EVERYTHING)
def rank_sre_root_cause_candidates(snapshot: Snapshot, limit: int) -> Rows:
    """Rank objects by how well they explain the alerts. It is a heuristic, so check its choice."""
    return candidates.rank(snapshot)


def _is(node: Entity, kind: str) -> bool:
    return not kind or kind.lower() in spellings(node.kind)


def _nodes(snapshot: Snapshot, text: str, kind: str = "") -> list[Entity]:
    """The objects that a name may mean, workloads first."""
    wanted, nodes = parse_entity(text), snapshot.topology.nodes
    placed = [
        node
        for node in nodes
        if _is(node, wanted.kind or kind) and wanted.namespace in ("", node.namespace)
    ]
    name = wanted.name.lower()
    found = [n for n in placed if n.name.lower() == name] or [n for n in placed if name in n.stems]
    if not found:
        raise ToolError(unknown("object", text[:200], map(str, nodes)))
    return sorted(found, key=lambda node: node.kind not in WORKLOADS)


def _edges(snapshot: Snapshot, text: str) -> list[Edge]:
    around = snapshot.topology.around
    return sorted({edge for node in _nodes(snapshot, text) for edge in around.get(node, ())})


def ask(snapshot: Snapshot, name: str, arguments: Json) -> Json:
    question = QUESTIONS[name]
    limit = min(int(arguments.get("limit", DEFAULT_LIMIT)), MAX_LIMIT)
    gaps = snapshot.gaps(*question.reads)
    notes = [
        str(replace(g, file=Path(g.file or "").relative_to(snapshot.folder))) for g in gaps[:5]
    ]
    words = {k: v.encode(errors="replace").decode() for k, v in arguments.items() if k != "limit"}
    try:
        found = question.answer(snapshot, limit, **words)
    except ToolError as error:
        if not gaps:
            raise
        found, notes = [], [*notes, str(error)]
    rows, total = found if isinstance(found, tuple) else (found, len(found))
    shown, room = list[Json](), MAX_CHARACTERS
    for row in map(_plain, rows[:limit]):
        if len(json.dumps(row)) > room and not shown:
            row = _shortened(row, room)
            notes.append("long values are cut, where they end in [cut]")
        if (room := room - len(json.dumps(row)) - 2) < 0 and shown:
            break
        shown.append(row)
    if len(shown) < total:
        notes.append(f"cut to the first {len(shown)} of {total} results; narrow the question")
    if not shown and not notes:
        notes.append("nothing matches")
    return {"results": shown} | ({"notes": notes} if notes else {})


def _plain(value: Any) -> Any:
    """As JSON, without the empty cells of a row."""
    if isinstance(value, Entity | datetime):
        return str(value) if isinstance(value, Entity) else f"{value:%Y-%m-%dT%H:%M:%S}"
    if isinstance(value, dict):
        return {
            key: item if key in _VERBATIM else _plain(item)
            for key, item in value.items()
            if item is not None and (key in _VERBATIM or item not in ("", []))
        }
    return list(map(_plain, value)) if isinstance(value, list) else value


def _shortened(row: Json, room: int) -> Json:
    """Cut the longest value until the row fits."""
    row = dict(row)
    while len(json.dumps(row)) > room:
        key = max(row, key=lambda key: len(json.dumps(row[key])))
        text = row[key] if isinstance(row[key], str) else json.dumps(row[key])
        row[key] = text[: min(len(text) * 3 // 4 - 6, room)] + "[cut]"
    return row


def evidence_tools(run: Callable[[str, Json], Awaitable[Json]]) -> list[Tool]:
    """`run` puts a tool's name and arguments to `ask`, off the event loop."""
    tools = []
    for name, question in QUESTIONS.items():
        properties: Json = {
            key: {"type": "string", "maxLength": 1000, "description": text}
            for key, text in question.parameters.items()
        }
        properties["limit"] = {"type": "integer", "minimum": 1, "description": "Most results."}
        schema = object_schema(properties, *question.required)
        access = Access("get", "telemetry")
        tools.append(Tool(name, question.answer.__doc__ or "", schema, partial(run, name), access))
    return tools
