"""The incident's traces, through the HTTP API of Jaeger's query service."""

import asyncio
import json
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from urllib.parse import parse_qs

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.traces import Span, spans
from nfrspec.plugins.domains.sre.model.world import World
from nfrspec.plugins.support.read_proxy import Read, Reply, Service

_DESCRIPTION = (
    "Ask Jaeger's HTTP API: /api/services, /api/dependencies, /api/traces/ID, or /api/traces with "
    "`service` and optional `operation`, `tags` (JSON), `minDuration`, `start` and `limit`."
)
_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "ms": 1, "s": 1e3, "m": 6e4, "h": 3.6e6}
_PART = r"(\d+(?:\.\d*)?)(ns|us|µs|ms|s|m|h)"


class _Query:
    def __init__(self, text: str) -> None:
        self.all = parse_qs(text)

    def text(self, name: str, required: bool = False) -> str:
        if required and name not in self.all:
            raise ValueError(f"parameter '{name}' is required")
        return self.all.get(name, [""])[0]

    def number(self, name: str, otherwise: float) -> float:
        if name in self.all and not re.fullmatch("[0-9]{1,19}", self.text(name)):
            raise ValueError(f"unable to parse param '{name}': it must be a whole number")
        return int(self.text(name)) if name in self.all else otherwise

    def milliseconds(self, name: str, otherwise: float) -> float:
        if not re.fullmatch(f"({_PART})*", text := self.text(name)):
            raise ValueError(f"unable to parse param '{name}': give a duration such as 1.5s")
        parts = [float(size) * _MILLISECONDS[unit] for size, unit in re.findall(_PART, text)]
        return sum(parts) or otherwise

    def tags(self) -> dict[str, str]:
        wanted = dict(pair.partition(":")[::2] for pair in self.all.get("tag", ()))
        try:
            for given in self.all.get("tags", ()):
                wanted |= {key: _as_text(value) for key, value in json.loads(given).items()}
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValueError("malformed 'tags' parameter: it must be a JSON object") from error
        return wanted


def jaeger(world: Callable[[], World]) -> Service:
    async def answer(read: Read) -> Reply:
        return await asyncio.to_thread(reply_to, read, world(), time.time())

    return Service("jaeger", _DESCRIPTION, answer)


def reply_to(read: Read, world: World, now: float) -> Reply:
    found, namespace = spans(world, world.start, now), world.present.system.namespace
    try:
        data = _data(read.path.strip("/").split("/"), _Query(read.query), found, namespace)
    except (ValueError, LookupError) as error:
        code = 404 if isinstance(error, LookupError) else 400
        failed = {"data": None, "errors": [{"code": code, "msg": str(error)}]}
        return Reply(code, json.dumps(failed).encode())
    page = {"data": data, "total": len(data), "limit": 0, "offset": 0, "errors": None}
    return Reply(200, json.dumps(page).encode())


def _data(
    path: list[str], query: _Query, found: Sequence[Span], namespace: str
) -> Sequence[object]:
    traces = defaultdict[str, list[Span]](list)
    for span in found:
        traces[span.trace_id].append(span)
    match path:
        case ["api", "services"]:
            return sorted({span.service for span in found})
        case ["api", "services", service, "operations"]:
            return sorted({span.operation for span in found if span.service == service})
        case ["api", "operations"]:
            service, kind = query.text("service", required=True), query.text("spanKind")
            own = {(s.operation, s.kind.lower()) for s in found if s.service == service}
            return [{"name": n, "spanKind": k} for n, k in sorted(own) if kind in ("", k)]
        case ["api", "dependencies"]:
            end = query.number("endTs", math.inf)
            start = min(end, max((s.at * 1000 for s in found), default=0))
            start -= query.number("lookback", math.inf)
            return _dependencies([span for span in found if start <= span.at * 1000 <= end])
        case ["api", "traces", name]:
            if name.zfill(32) not in traces:
                raise LookupError("trace not found")
            return [_trace(traces[name.zfill(32)], namespace)]
        case ["api", "traces"]:
            names = query.all.get("traceID") or _search(query, found, namespace)
            return [_trace(traces[name], namespace) for name in names if name in traces]
    raise LookupError("there is no such path in this API")


def _search(query: _Query, found: Sequence[Span], namespace: str) -> list[str]:
    """The latest traces in which one span meets every condition."""
    service, operation = query.text("service", required=True), query.text("operation")
    start, end, tags = query.number("start", 0), query.number("end", math.inf), query.tags()
    least, most = query.milliseconds("minDuration", 0), query.milliseconds("maxDuration", math.inf)

    def fits(span: Span) -> bool:
        own = {key: _as_text(v) for key, v in (_tags(span) | _origin(span, namespace)).items()}
        timely = start <= span.at * 1e6 <= end and least <= span.ms <= most
        return timely and operation in ("", span.operation) and tags.items() <= own.items()

    latest = sorted((span for span in found if span.service == service), reverse=True)
    names = dict.fromkeys(span.trace_id for span in latest if fits(span))
    return list(names)[: int(query.number("limit", 0)) or 100]


def _dependencies(found: Sequence[Span]) -> list[Json]:
    services = {span.id: span.service for span in found}
    pairs = ((services.get(span.parent, span.service), span.service) for span in found)
    calls = Counter(pair for pair in pairs if pair[0] != pair[1])
    return [{"parent": a, "child": b, "callCount": n} for (a, b), n in sorted(calls.items())]


def _trace(parts: Sequence[Span], namespace: str) -> Json:
    pods = {span.pod: span for span in parts}
    processes = {pod: f"p{number}" for number, pod in enumerate(pods, 1)}
    return {
        "traceID": parts[0].trace_id,
        "spans": [_span(span) | {"processID": processes[span.pod]} for span in parts],
        "processes": {
            processes[pod]: {"serviceName": span.service, "tags": _listed(_origin(span, namespace))}
            for pod, span in pods.items()
        },
        "warnings": None,
    }


def _span(span: Span) -> Json:
    parent = {"refType": "CHILD_OF", "traceID": span.trace_id, "spanID": span.parent}
    return {
        "traceID": span.trace_id,
        "spanID": span.id,
        "operationName": span.operation,
        "references": [parent] if span.parent else [],
        "startTime": round(span.at * 1e6),
        "duration": round(span.ms * 1e3),
        "tags": _listed(_tags(span)),
        "logs": [],
        "warnings": None,
    }


def _tags(span: Span) -> Json:
    failure = {"error": True, "otel.status_code": "ERROR", "otel.status_description": span.error}
    return {"span.kind": span.kind.lower()} | (failure if span.error else {})


def _origin(span: Span, namespace: str) -> Json:
    return {"k8s.namespace.name": namespace, "k8s.pod.name": span.pod}


def _listed(tags: Json) -> list[Json]:
    return [
        {"key": key, "type": "bool" if value is True else "string", "value": value}
        for key, value in tags.items()
    ]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
