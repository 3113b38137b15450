"""Finds the spans in a file or a reply, however they are wrapped."""

from typing import Any

from nfrspec.plugins.support.tables.values import Unreadable
from nfrspec.plugins.telemetry.traces.fields import Fields, mapping
from nfrspec.plugins.telemetry.traces.formats import langfuse, langsmith, otel
from nfrspec.plugins.telemetry.traces.span import Batch, Page, Span

VERDICT_SCORE = "passed"
_VERDICTS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_FORMATS = (langsmith, langfuse, otel)
_UNKNOWN = "is in no format that nfrspec reads; export the trace as OTLP JSON"


class BadSpan(Exception):
    pass


def gather(value: Any, batch: Batch, trace: str = "", trace_name: str = "") -> None:
    """Add what a JSON value holds. `trace` is the id for rows that name none."""
    if isinstance(value, list):
        for item in value:
            gather(item, batch, trace, trace_name)
    if not isinstance(value, dict):
        return
    row = Fields(value)
    if isinstance(row.get("observations"), list):
        own = Fields(mapping(row.get("trace"))) if row.has("trace") else row
        trace, trace_name = own.text("traceid", "id") or trace, own.text("name")
    elif row.has("spanset", "spansets", "roottracename"):
        raise BadSpan("Tempo's search results are no whole traces; save /api/traces/ID instead")
    elif span := _span(row, trace):
        span.trace_name = span.trace_name or trace_name
        batch.spans.append(span)
        gather(row.get("childruns"), batch, span.trace, trace_name)
        return
    if verdict := _verdict(row):
        batch.verdicts.append(verdict)
    batch.page = _page(row) or batch.page
    for item in value.values():
        gather(item, batch, trace, trace_name)


def _span(row: Fields, trace: str) -> Span | None:
    timed = row.has("starttime", "starttimeunixnano")
    if not timed and not row.has("startedat", "startns", "starttimestamp", "duration"):
        return None
    try:
        for form in _FORMATS if timed else ():
            if form.fits(row):
                return form.read(row, trace)  # type: ignore[no-any-return]
        # To pass over it would leave a part of a trace, which looks like a frugal whole.
        if row.has("id", "spanid") and row.has("traceid") and not row.has("spans"):
            raise Unreadable("", _UNKNOWN)
    except Unreadable as error:
        name = row.text("id", "spanid", "contextspanid", "name")[:60]
        value = f"'{error.cell[:60]}' in " if error.cell else ""
        raise BadSpan(f"{value}the span '{name}' {error.reason}") from error
    return None


def _verdict(score: Fields) -> tuple[str, bool] | None:
    if score.get("name") != VERDICT_SCORE or score.get("observationid"):
        return None
    subject = mapping(score.get("subject"))
    of = subject.get("id") if subject.get("kind") == "trace" else score.text("traceid")
    passed = _VERDICTS.get(score.text("value").lower())
    return (str(of), passed) if of and passed is not None else None


def _page(reply: Fields) -> Page | None:
    paging = Fields(mapping(reply.get("meta")))
    if (pages := paging.text("totalpages")) not in ("", "0", "1"):
        return Page(int(paging.text("page") or 1), int(pages))
    cursors = paging.get("cursor"), reply.get("nextcursor"), reply.group("cursors").get("next")
    cut_by_tempo = reply.has("trace") and reply.get("status") == "PARTIAL"
    return Page() if any(cursors) or cut_by_tempo else None
