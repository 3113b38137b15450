"""The SRE tools. Every result is bounded, and says what was cut and what evidence is missing."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from nfrspec.api import Access, Json, Tool, ToolError, object_schema, unknown
from nfrspec.plugins.domains.sre.entities import WORKLOADS, Entity, parse_entity, spellings
from nfrspec.plugins.domains.sre.evidence import candidates, kubectl, signals
from nfrspec.plugins.domains.sre.evidence.answers import Answer, bounded
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.domains.sre.evidence.topology import Edge

DEFAULT_LIMIT, MAX_LIMIT = 20, 100
Rows = list[Json] | Answer
_GRAPH = ("objects", "spans")
_EVERYTHING = ("alerts", "objects", "events", "spans", "logs")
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
    """Read Kubernetes: kubectl get, describe, logs, top and rollout history, or plain words."""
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
        return signals.trace(snapshot, trace_id, parse_entity(service).name, operation, limit)
    return signals.operations(snapshot, parse_entity(service).name, operation, limit)


@_tool(
    ["metrics"],
    name="A service, workload, Pod, claim or node. Default: all.",
    metric="Part of a metric's name, and not PromQL. Leave it out to list the metrics.",
)
def query_metrics(snapshot: Snapshot, limit: int, name: str = "", metric: str = "") -> Rows:
    """Show how a metric moved, minute by minute."""
    for text in (name, metric):
        if re.search(r"[(){}\[\]=~*|<>,\"]", text) or (
            text is metric and re.search(r"[\s/+]", text.strip())
        ):
            raise ToolError(
                "this tool cannot evaluate PromQL; give a plain `name`, and part of a metric's name"
            )
    subject = parse_entity(name)
    if subject.namespace and subject.namespace not in {
        entity.namespace for entity in snapshot.objects
    }:
        raise ToolError(f"there is no namespace '{subject.namespace[:60]}' on record")
    return signals.metrics(snapshot, subject.name, metric.strip())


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


@_tool(_GRAPH, "node_name", node_name=_NODE, version="Show this earlier version instead, from 1.")
def get_node_info_by_name(
    snapshot: Snapshot, limit: int, node_name: str, version: str = ""
) -> Rows:
    """Show an object's state, its versions over time, its events and its manifest."""
    nodes = _nodes(snapshot, node_name)
    if version and not re.fullmatch(r"[1-9][0-9]{0,5}", version):
        raise ToolError("a version is a number, from 1")
    return [
        kubectl.describe(snapshot, node, int(version or 0))
        for node in nodes[: 1 if version else None]
    ]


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
    """Rank objects by their alerts, errors and other symptoms. The loudest may be only a victim."""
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
    gaps = [str(gap) for gap in snapshot.gaps(*question.reads)[:5]]
    words = {
        k: str(v).encode(errors="replace").decode() for k, v in arguments.items() if k != "limit"
    }
    try:
        found = question.answer(snapshot, limit, **words)
    except ToolError as error:
        if not gaps:
            raise
        found = Answer([], notes=[str(error)])
    found = found if isinstance(found, Answer) else Answer(found)
    return bounded(found._replace(notes=[*gaps, *found.notes]), limit)


def evidence_tools(run: Callable[[str, Json], Awaitable[Json]]) -> list[Tool]:
    """`run` puts a tool's name and arguments to `ask`, off the event loop."""
    tools = []
    for name, question in QUESTIONS.items():
        properties: Json = {
            key: {"type": "string", "maxLength": 1000, "description": text}
            for key, text in question.parameters.items()
        }
        if "version" in properties:
            properties["version"]["type"] = ["integer", "string"]
        properties["limit"] = {"type": "integer", "minimum": 1, "description": "Most results."}
        schema = object_schema(properties, *question.required)
        access = Access("get", "telemetry")
        tools.append(Tool(name, question.answer.__doc__ or "", schema, partial(run, name), access))
    return tools
