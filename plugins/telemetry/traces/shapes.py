"""Finds the spans in a file or a reply, however they are wrapped."""

import base64
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.cells import Unreadable
from nfrspec.plugins.telemetry.traces.conventions import interpret
from nfrspec.plugins.telemetry.traces.span import (
    Batch,
    Fields,
    Page,
    Span,
    amount,
    decoded,
    flattened,
    mapping,
    moment,
)
from nfrspec.plugins.telemetry.traces.usage import from_buckets

VERDICT_SCORE = "passed"
_VERDICTS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
_NO_ID = ("", "0" * 16, "0")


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
    elif span := _span(row, trace):
        span.trace_name = span.trace_name or trace_name
        batch.spans.append(span)
        return
    if row.get("name") == VERDICT_SCORE and row.has("value"):
        subject = mapping(row.get("subject"))
        of = subject.get("id") if subject.get("kind") == "trace" else row.text("traceid")
        verdict = _VERDICTS.get(row.text("value").lower())
        if of and verdict is not None and not row.get("observationid"):
            batch.verdicts.append((str(of), verdict))
    paging = Fields(mapping(row.get("meta")))
    if (pages := paging.text("totalpages")) not in ("", "0", "1"):
        batch.page = Page(int(paging.text("page") or 1), int(pages))
    elif paging.get("cursor"):
        batch.page = Page()
    for item in value.values():
        gather(item, batch, trace, trace_name)


def _span(row: Fields, trace: str) -> Span | None:
    if not row.has("starttime", "starttimeunixnano"):
        return None
    try:
        if row.has("spanid", "contextspanid") or Fields(mapping(row.get("context"))).has("spanid"):
            return _otel(row, trace)
        if row.has("id") and row.has("type", "traceid", "parentobservationid"):
            return _observation(row, trace)
    except Unreadable as error:
        name = row.text("id", "spanid", "name")[:60]
        value = f"'{error.cell[:60]}' in " if error.cell else ""
        raise BadSpan(f"{value}the span '{name}' {error.reason}") from error
    return None


def _start(time: float | None) -> float:
    if time is None:
        raise Unreadable("", "has no start time")
    return time


def _observation(row: Fields, trace: str) -> Span:
    """A Langfuse row. Its `latency` is seconds or milliseconds by version, so it is not used."""
    start, end = _start(moment(row.get("starttime"))), moment(row.get("endtime"))
    if end is None and (milliseconds := amount(row.get("latencyms"))):
        end = start + milliseconds / 1000
    metadata = flattened(mapping(row.get("metadata")))
    metadata |= flattened(mapping(metadata.pop("attributes", None)), "attributes.")
    attributes = {
        key.removeprefix("attributes."): value
        for key, value in metadata.items()
        if key.startswith("attributes.")
    }
    cost = mapping(row.get("costdetails")).get("total")
    is_root = row.text("isrootobservation").lower() == "true"
    span = Span(
        trace=row.text("traceid") or trace,
        id=row.text("id"),
        parent="" if is_root else row.text("parentobservationid"),
        name=row.text("name"),
        start=start,
        end=end,
        failed=row.text("level").upper() == "ERROR",
        trace_name=row.text("tracename"),
        model=row.text("model", "providedmodelname"),
        usage=from_buckets(_usage(row)),
        cost=amount(cost or row.get("totalcost", "calculatedtotalcost")) or None,
        first_token=moment(row.get("completionstarttime")),
    )
    # The server calls whatever names a model a generation, so there the attributes come first.
    vague = row.text("type").upper() in ("SPAN", "GENERATION")
    attributes["type" if vague else "langfuse.observation.type"] = row.text("type")
    return interpret(span, attributes, row.get("input"), row.get("output"))


def _usage(row: Fields) -> Json:
    if details := mapping(row.get("usagedetails")) or mapping(row.get("providedusagedetails")):
        return details
    legacy = mapping(row.get("usage")) or {
        "input": row.get("inputusage", "prompttokens", "inputtokens"),
        "output": row.get("outputusage", "completiontokens", "outputtokens"),
        "total": row.get("totalusage", "totaltokens"),
    }
    if legacy.get("unit") not in (None, "TOKENS"):
        return {}
    return {key: count for key, count in legacy.items() if count not in (0, "0")}  # 0 is untold


def _otel(row: Fields, trace: str) -> Span:
    """A span of OTLP, Tempo or Jaeger, or as an OpenTelemetry SDK prints it."""
    context, status = Fields(mapping(row.get("context"))), Fields(mapping(row.get("status")))
    attributes = _attributes(decoded(row.get("attributes", "tags")))
    if row.has("starttimeunixnano"):
        start = _start(_scaled(row.get("starttimeunixnano"), 1e9))
        end = _scaled(row.get("endtimeunixnano"), 1e9) or None
    elif row.has("operationname"):
        start = _start(_scaled(row.get("starttime"), 1e6))
        length = _scaled(row.get("duration"), 1e6)
        end = None if length is None else start + length
    else:
        start, end = _start(moment(row.get("starttime"))), moment(row.get("endtime"))
    references = sorted(row.get("references") or (), key=lambda r: r.get("refType") != "CHILD_OF")
    above = Fields(mapping(references[0] if references else row.get("parent")))
    code = status.text("code", "statuscode") or row.text("statuscode")
    codes = f"{code} {attributes.get('otel.status_code')}".upper()
    span = Span(
        trace=_id(row.get("traceid", "contexttraceid") or context.get("traceid"), 32) or trace,
        id=_id(row.get("spanid", "contextspanid") or context.get("spanid"), 16),
        parent=_id(row.get("parentspanid", "parentid") or above.get("spanid"), 16),
        name=row.text("name", "operationname"),
        start=start,
        end=end,
        failed=code == "2" or "ERROR" in codes or attributes.get("error") in (True, "true"),
    )
    if waited := amount(attributes.get("gen_ai.response.time_to_first_chunk")):
        span.first_token = start + waited
    attributes.setdefault("openinference.span.kind", row.get("spankind"))
    return interpret(span, attributes)


def _scaled(value: Any, per_second: float) -> float | None:
    number = int(value) if isinstance(value, str) and value.isdecimal() else amount(value)
    return None if number is None else number / per_second


def _id(value: Any, digits: int) -> str:
    """In hexadecimal. Protobuf's own JSON has base64, and Python's SDK has numbers."""
    text = f"{value:0{digits}x}" if isinstance(value, int) else str(value or "")
    if text.endswith("=") and len(text) in (12, 24):
        text = base64.urlsafe_b64decode(text).hex()
    return "" if text in _NO_ID else text.removeprefix("0x").lower()


def _attributes(given: Any) -> Json:
    if isinstance(given, list):
        return {pair["key"]: _plain(pair.get("value")) for pair in given}
    return flattened(mapping(given))


def _plain(value: Any) -> Any:
    """Undo OTLP's typed wrappers, such as `{"intValue": "7"}`."""
    if not isinstance(value, dict) or not value:
        return None if value == {} else value
    kind, inner = next(iter(value.items()))
    if kind.startswith("array"):
        return [_plain(item) for item in inner.get("values", ())]
    return _attributes(inner.get("values", [])) if kind.startswith("kvlist") else _plain(inner)
