"""Reads traces over plain HTTP, since no one version of the SDK serves old and new servers."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Any
from urllib.parse import quote

import httpx

from nfrspec.api import InfraError, InputError, Json, describe
from nfrspec.plugins.backends.failures import seconds_to_wait
from nfrspec.plugins.telemetry.traces.records import Trace
from nfrspec.plugins.telemetry.traces.shapes import VERDICT_SCORE, BadSpan, gather
from nfrspec.plugins.telemetry.traces.span import Batch

_FIELDS = "core,basic,time,io,metadata,model,usage,trace_context"
_EVER = "2020-01-01T00:00:00Z"  # v2 wants a start, and this one is before any trace.
_TRIES = 6
_LONGEST_PAUSE_SECONDS = 120.0
_SETTLED_SECONDS = 600  # Rows may arrive this long after they were sent.
_NO_SUCH_ROUTE = (404, 405, 501)


@dataclass(frozen=True)
class Server:
    url: str
    public_key: str
    secret_key: str = field(repr=False)
    timeout_seconds: float


@dataclass(frozen=True)
class Selection:
    ids: Sequence[str]
    tags: Sequence[str]
    since: datetime | None
    until: datetime | None


class _Absent(InfraError):
    """The server has no such route, or no such trace yet."""


class Reader:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._http = httpx.Client(
            base_url=f"{server.url}/api/public",
            auth=(server.public_key, server.secret_key),
            timeout=server.timeout_seconds,
        )
        self._v2 = True

    def check(self) -> None:
        """Raise if the server cannot be reached, or refuses the keys."""
        with self._http:
            self._request("projects", {})

    def read(self, selection: Selection, wait_seconds: float) -> list[Trace]:
        with self._http:
            try:
                self._get("v2/observations", {"limit": 1, "fields": "core", "fromStartTime": _EVER})
            except _Absent:
                self._v2 = False
            ids = list(dict.fromkeys(selection.ids or self._find(selection)))
            if not ids:
                raise InputError(f"no trace on {self._server.url} fits `read`")
            return self._whole(ids, wait_seconds)

    def _whole(self, ids: Sequence[str], wait_seconds: float) -> list[Trace]:
        """Poll until each trace's root has ended and its rows have stopped coming."""
        traces = {trace_id: self._fetch(trace_id) for trace_id in ids}
        due = [i for i, trace in traces.items() if not _is_old(trace)]
        deadline, pause = time.monotonic() + wait_seconds, min(wait_seconds / 20, 5.0)
        while due and time.monotonic() < deadline:
            time.sleep(pause)
            before = {trace_id: len(traces[trace_id].spans) for trace_id in due}
            traces |= {trace_id: self._fetch(trace_id) for trace_id in due}
            due = [i for i in due if len(traces[i].spans) != before[i] or not _has_ended(traces[i])]
        if absent := [trace_id for trace_id, trace in traces.items() if not trace.spans]:
            raise InputError(f"{self._server.url} has no trace {', '.join(absent[:10])}")
        for trace_id in due:
            traces[trace_id].notes.append(
                f"Not known to be whole after {wait_seconds:g} s, so counts may be low."
            )
        return list(traces.values())

    def _find(self, selection: Selection) -> Iterator[str]:
        since, until = (
            moment and moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
            for moment in (selection.since, selection.until)
        )
        if not self._v2:
            query = {"tags": list(selection.tags), "fromTimestamp": since, "toTimestamp": until}
            return (row["id"] for row in self._rows("traces", query | {"limit": 100}))
        conditions: list[tuple[str, str, str, Any]] = [
            ("datetime", "startTime", ">=", since or _EVER),
            ("datetime", "startTime", "<", until),
            ("arrayOptions", "tags", "all of", list(selection.tags)),
        ]
        keys = ("type", "column", "operator", "value")
        chosen = [
            dict(zip(keys, condition, strict=True)) for condition in conditions if condition[3]
        ]
        rows = self._rows(
            "v2/observations", {"filter": json.dumps(chosen), "fields": "core", "limit": 1000}
        )
        return (row["traceId"] for row in rows if row["traceId"])

    def _fetch(self, trace_id: str) -> Trace:
        replies: list[Any] = []
        if self._v2:
            query = {"traceId": trace_id, "fromStartTime": _EVER, "fields": _FIELDS, "limit": 1000}
            replies += self._rows("v2/observations", query)
            with suppress(_Absent):
                query = {"traceId": trace_id, "name": VERDICT_SCORE, "fields": "subject"}
                replies += self._rows("v3/scores", query)
        else:
            with suppress(_Absent):
                replies.append(self._get(f"traces/{quote(trace_id, safe='')}", {}))
        batch, trace = Batch(), Trace(trace_id, self._server.url)
        try:
            gather(replies, batch, trace_id)
        except BadSpan as error:
            raise InputError(f"the trace {trace_id} cannot be read: {error}") from error
        for span in batch.spans:
            trace.add(span)
        for of, passed in batch.verdicts:
            if of == trace_id:
                trace.judge(passed)
        return trace

    def _rows(self, route: str, query: Json) -> Iterator[Json]:
        """Every page's rows. A page may be empty and still have a cursor."""
        cursors = set()
        for page in count(1):
            reply = self._get(route, query)
            yield from reply["data"]
            meta = reply.get("meta") or {}
            if cursor := meta.get("cursor"):
                if cursor in cursors:
                    raise InfraError(f"{self._server.url} gave the same page of {route} twice")
                cursors.add(cursor)
                query = query | {"cursor": cursor}
            elif page < meta.get("totalPages", 0):
                query = query | {"page": page + 1}
            else:
                return

    def _get(self, route: str, query: Json) -> Any:
        for attempt in range(1, _TRIES + 1):
            reply = self._request(route, query)
            if reply.status_code not in (429, 500, 502, 503, 504) or attempt == _TRIES:
                break
            pause = seconds_to_wait(reply.headers.get("Retry-After", "")) or 2**attempt / 4
            if pause > _LONGEST_PAUSE_SECONDS:
                raise InfraError(f"{self._server.url} asks to be left alone for {pause:.0f} s")
            time.sleep(pause)
        if reply.status_code == 200:
            with suppress(ValueError):
                return reply.json()
        kind = _Absent if reply.status_code in _NO_SUCH_ROUTE else InfraError
        raise kind(
            f"{self._server.url} answered {route} with {reply.status_code} {reply.text:.200}"
        )

    def _request(self, route: str, query: Json) -> httpx.Response:
        try:
            reply = self._http.get(route, params={k: v for k, v in query.items() if v})
        except httpx.HTTPError as error:
            raise InfraError(f"no answer from {self._server.url} ({describe(error)})") from error
        if reply.status_code in (401, 403):
            raise InputError(f"{self._server.url} refused the Langfuse keys")
        return reply


def _has_ended(trace: Trace) -> bool:
    """Children are sent as they end, and so before their parents."""
    tops = [span for span in trace.spans.values() if span.parent not in trace.spans]
    return bool(tops) and all(not span.parent and span.end is not None for span in tops)


def _is_old(trace: Trace) -> bool:
    times = [span.end or span.start for span in trace.spans.values()]
    return bool(times) and _has_ended(trace) and time.time() - max(times) > _SETTLED_SECONDS
