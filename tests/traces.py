"""Small traces for tests, and the command that reads them."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

ZERO = datetime(2026, 3, 31, 14, tzinfo=UTC)


def at(seconds):
    return None if seconds is None else (ZERO + timedelta(seconds=seconds)).isoformat()


def row(id, type="SPAN", start=0, end=1, parent=None, trace="t1", **fields):
    """A Langfuse observation."""
    times = {"startTime": at(start), "endTime": at(end)}
    own = {"id": id, "traceId": trace, "type": type, "name": id, "parentObservationId": parent}
    return own | times | fields


def generation(id, start=0, end=1, parent=None, tokens=(100, 10), **fields):
    usage = dict(zip(("input", "output"), tokens, strict=False))
    return row(id, "GENERATION", start, end, parent, model="tiny", usageDetails=usage) | fields


def episode(trace="t1"):
    """Two model calls around a tool call: 300 tokens in, 30 out, and 10.5 s."""
    rows = [
        row("root", "AGENT", 0, 10.5, name="triage"),
        generation("g1", 0, 4, "root"),
        row("get_alerts", "TOOL", 4, 6, "root", input={"namespace": "shop"}),
        generation("g2", 6.25, 10.5, "root", (200, 20)),
    ]
    return [entry | {"traceId": trace} for entry in rows]


def save(name, value):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value))
    return path


def analyzed(cli, *arguments, code=0):
    result = cli("analyze", *arguments, "--format", "json")
    assert result.code == code, result.err
    return json.loads(result.out)["traces"]


def only(cli, value, name="trace.json"):
    (trace,) = analyzed(cli, save(name, value))
    return trace


def headline(trace):
    names = ("llm_calls", "tool_calls", "input_tokens", "output_tokens", "wall_seconds")
    return tuple(trace[name] for name in names)


def watched(source, model=None, **more):
    """A spec of one incident with a telemetry source. Without a model, a script answers."""
    tools = {"get_alerts": {"description": "List alerts.", "returns": "RESOLVED"}}
    case = {
        "id": "checkout",
        "goal": "Resolve.",
        "tools": tools,
        "expect": {"contains": "RESOLVED"},
    }
    spec = {"scenarios": [{"use": "replay", "cases": [case]}], "telemetry": [source]}
    if model is None:
        return spec | {"agents": {"a": {"use": "script", "steps": [{"tool": "get_alerts"}]}}} | more
    return (
        spec | {"backends": {"m": model}, "agents": {"a": {"use": "react", "backend": "m"}}} | more
    )
