"""A double of a Langfuse server on loopback: it takes what the SDK sends, and serves it back.

test_langfuse.py holds its requests and replies against Langfuse's OpenAPI file.
"""

import base64
import gzip
import json
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from itertools import count
from urllib.parse import parse_qs, urlsplit

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SECRET = "sk-lf-of-the-double"
PAGE = 2
_NOW = "2026-03-31T14:00:00Z"
_GROUPS = {
    "core": "id traceId startTime endTime parentObservationId type",
    "basic": "name level",
    "time": "completionStartTime",
    "io": "input output",
    "metadata": "metadata",
    "usage": "usageDetails costDetails",
    "trace_context": "tags traceName",
}
_V1_NULLS = """name completionStartTime model modelParameters input version metadata output
    statusMessage promptId promptName promptVersion modelId inputPrice outputPrice totalPrice
    calculatedInputCost calculatedOutputCost calculatedTotalCost latency timeToFirstToken"""
_keys = count()


class LangfuseServer:
    def __init__(self, serve, version=2, takes_lists=False):
        self.version = version
        self.takes_lists = takes_lists  # of scores, as from 4.59
        self.public_key = f"pk-lf-{next(_keys)}"  # The SDK keeps one client a key, for good.
        self.rows, self.scores = [], []
        self.exchanges = []  # (route, query, reply) of each successful read
        self.interfere = lambda method, route: None  # may return a status and headers
        self.url = serve(type("Handler", (_Handler,), {"langfuse": self}))

    def source(self, **options):
        keys = {"public_key": self.public_key, "secret_key": SECRET}
        return {"use": "langfuse", "base_url": self.url} | keys | options

    def take_spans(self, body):
        request = ExportTraceServiceRequest.FromString(body)
        for scope in (s for resource in request.resource_spans for s in resource.scope_spans):
            self.rows += map(_row, scope.spans)

    def answer(self, route, query):
        one = {key: values[0] for key, values in query.items()}
        if self.version == 2 and route == "v2/observations":
            return self._observations(one)
        if self.version == 2 and route == "v3/scores":
            scores = [
                s for s in self.scores if (s["traceId"], s["name"]) == (one["traceId"], one["name"])
            ]
            return {"data": [_score_v3(score) for score in scores], "meta": {"limit": 50}}
        if self.version == 1 and route == "traces":
            since, until = one.get("fromTimestamp"), one.get("toTimestamp")
            roots = [r for r in self.rows if not r["parentObservationId"]]
            found = [_trace(r) for r in roots if _fits(r, query.get("tags", ()), since, until)]
            page = int(one.get("page", 1))
            meta = {"page": page, "limit": 1, "totalItems": len(found), "totalPages": len(found)}
            return {"data": found[page - 1 : page], "meta": meta}
        if self.version == 1 and (
            rows := [r for r in self.rows if route == f"traces/{r['traceId']}"]
        ):
            scores = [_score_v1(s) for s in self.scores if s["traceId"] == rows[0]["traceId"]]
            return _trace(rows[0]) | {"observations": list(map(_row_v1, rows)), "scores": scores}
        return None

    def _observations(self, query):
        wanted = {
            (c["column"], c["operator"]): c["value"] for c in json.loads(query.get("filter", "[]"))
        }
        bounds = wanted.get(("startTime", ">=")), wanted.get(("startTime", "<"))
        rows = [
            row
            for row in self.rows
            if query.get("traceId", row["traceId"]) == row["traceId"]
            and _fits(row, wanted.get(("tags", "all of"), ()), *bounds)
        ]
        # The first page is empty, as a real one may be.
        start = int(query.get("cursor", -PAGE))
        groups = query.get("fields", "core,basic").split(",")
        page = [_row_v2(row, groups) for row in rows[start : start + PAGE] if start >= 0]
        return {
            "data": page,
            "meta": {"cursor": str(start + PAGE)} if start + PAGE < len(rows) else {},
        }


def _fits(row, tags, since, until):
    start = datetime.fromisoformat(row["startTime"])
    late_enough = not since or start >= datetime.fromisoformat(since)
    early_enough = not until or start < datetime.fromisoformat(until)
    return set(tags) <= set(row.get("tags", ())) and late_enough and early_enough


def _row(span):
    given = {pair.key: pair.value for pair in span.attributes}

    def field(name):
        value = given.get(f"langfuse.observation.{name}")
        return value.string_value if value else None

    return {
        "id": span.span_id.hex(),
        "traceId": span.trace_id.hex(),
        "parentObservationId": span.parent_span_id.hex() or None,
        "type": (field("type") or "span").upper(),
        "name": span.name,
        "startTime": datetime.fromtimestamp(span.start_time_unix_nano / 1e9, UTC).isoformat(),
        "endTime": datetime.fromtimestamp(span.end_time_unix_nano / 1e9, UTC).isoformat(),
        "completionStartTime": json.loads(field("completion_start_time") or "null"),
        "level": field("level") or "DEFAULT",
        "model": field("model.name"),
        "input": field("input"),
        "output": field("output"),
        "usageDetails": json.loads(field("usage_details") or "{}"),
        "costDetails": json.loads(field("cost_details") or "{}"),
        "traceName": given["langfuse.trace.name"].string_value,
        "tags": [tag.string_value for tag in given["langfuse.trace.tags"].array_value.values],
    }


def _row_v2(row, groups):
    names = " ".join(_GROUPS.get(group, "") for group in groups).split()
    shown = {name: row[name] for name in names if name in row}
    shown |= {"providedModelName": row.get("model")} if "model" in groups else {}
    prices = dict.fromkeys(("modelId", "inputPrice", "outputPrice", "totalPrice"))
    return shown | prices | {"projectId": "p"}


def _row_v1(row):
    usage = {"input": 0, "output": 0, "total": 0, "unit": "TOKENS"}
    rest = {"usage": usage, "level": "DEFAULT", "usageDetails": {}, "costDetails": {}}
    return dict.fromkeys(_V1_NULLS.split()) | rest | {"environment": "default"} | row


def _trace(row):
    own = {"id": row["traceId"], "timestamp": row["startTime"], "name": row.get("traceName")}
    rest = {"tags": row.get("tags", []), "public": False, "environment": "default", "htmlPath": "/"}
    return own | rest | dict.fromkeys(("sessionId", "release", "version", "userId"))


def _score(score):
    times = dict.fromkeys(("timestamp", "createdAt", "updatedAt"), _NOW)
    own = {"id": "s", "name": score["name"], "dataType": score["dataType"]}
    return own | times | {"source": "API", "environment": "default"}


def _score_v3(score):
    subject = {"kind": "trace", "id": score["traceId"]}
    return _score(score) | {"projectId": "p", "value": bool(score["value"]), "subject": subject}


def _score_v1(score):
    nulls = dict.fromkeys(("authorUserId", "comment", "metadata", "configId", "queueId"))
    own = {"traceId": score["traceId"], "value": score["value"], "stringValue": ""}
    return _score(score) | nulls | own


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        langfuse, url = self.langfuse, urlsplit(self.path)
        route, query = url.path.removeprefix("/api/public/"), parse_qs(url.query)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        keys = base64.b64encode(f"{langfuse.public_key}:{SECRET}".encode()).decode()
        if self.headers.get("Authorization") != f"Basic {keys}":
            return self._reply(401)
        if fault := langfuse.interfere(self.command, route):
            return self._reply(*fault)
        if (self.command, route) == ("POST", "otel/v1/traces"):
            langfuse.take_spans(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
            return self._reply(200)
        if (self.command, route) == ("POST", "scores"):
            scores = json.loads(body)
            if isinstance(scores, list) and not langfuse.takes_lists:
                return self._reply(400, body={"message": "Invalid request data"})
            langfuse.scores += scores if isinstance(scores, list) else [scores]
            return self._reply(200, body={"id": "s"})
        if (reply := langfuse.answer(route, query)) is None:
            return self._reply(404)
        langfuse.exchanges.append((route, query, reply))
        return self._reply(200, body=reply)

    do_POST = do_GET

    def _reply(self, status, headers=(), body=None):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (dict(headers) | {"Content-Length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
