"""Reads traces from a Langfuse server, over its v2 API or else its v1."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any
from urllib.parse import quote

from nfrspec.api import InfraError, InputError, Json
from nfrspec.plugins.telemetry.langfuse.client import Absent, Client, Server
from nfrspec.plugins.telemetry.traces.records import Trace
from nfrspec.plugins.telemetry.traces.shapes import VERDICT_SCORE, BadSpan, gather
from nfrspec.plugins.telemetry.traces.span import Batch

_FIELDS = "core,basic,time,io,metadata,model,usage,trace_context"
_EVER = "2020-01-01T00:00:00Z"  # v2 wants a start, and this one is before any trace.
_SETTLED_SECONDS = 600  # Rows may arrive this long after they were sent.


@dataclass(frozen=True)
class Selection:
    ids: Sequence[str]
    tags: Sequence[str]
    since: datetime | None
    until: datetime | None


class Reader:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._client = Client(server)
        self._v2 = True

    def read(self, selection: Selection, wait_seconds: float) -> list[Trace]:
        with self._client.http:
            try:
                self._client.get(
                    "v2/observations", {"limit": 1, "fields": "core", "fromStartTime": _EVER}
                )
            except Absent:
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
            with suppress(Absent):
                query = {"traceId": trace_id, "name": VERDICT_SCORE, "fields": "subject"}
                replies += self._rows("v3/scores", query)
        else:
            with suppress(Absent):
                replies.append(self._client.get(f"traces/{quote(trace_id, safe='')}", {}))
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
            reply = self._client.get(route, query)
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


def _has_ended(trace: Trace) -> bool:
    """Children are sent as they end, and so before their parents."""
    tops = [span for span in trace.spans.values() if span.parent not in trace.spans]
    return bool(tops) and all(not span.parent and span.end is not None for span in tops)


def _is_old(trace: Trace) -> bool:
    times = [span.end or span.start for span in trace.spans.values()]
    return bool(times) and _has_ended(trace) and time.time() - max(times) > _SETTLED_SECONDS
