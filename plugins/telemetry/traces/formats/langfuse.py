"""Langfuse's observations."""

from nfrspec.api import Json
from nfrspec.plugins.telemetry.traces.conventions import interpret
from nfrspec.plugins.telemetry.traces.fields import (
    Fields,
    amount,
    flattened,
    mapping,
    moment,
    required,
)
from nfrspec.plugins.telemetry.traces.span import Span
from nfrspec.plugins.telemetry.traces.usage import from_buckets

_VAGUE = ("SPAN", "GENERATION")
_TYPES = (*_VAGUE, "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING")


def fits(row: Fields) -> bool:
    """Other tools have an id, a trace and a type too, in lower case or with another parent."""
    typed = row.text("type") in (*_TYPES, "GUARDRAIL")
    foreign = row.has("parentid", "parentspanid", "parentrunid", "spanid")
    return row.has("id") and (row.has("parentobservationid") or (typed and not foreign))


def read(row: Fields, trace: str) -> Span:
    """Its `latency` is seconds or milliseconds by version, so it is not used."""
    start, end = required(moment(row.get("starttime"))), moment(row.get("endtime"))
    if end is None and (milliseconds := amount(row.get("latencyms"))):
        end = start + milliseconds / 1000
    metadata = flattened(row.group("metadata"))
    metadata |= flattened(mapping(metadata.pop("attributes", None)), "attributes.")
    attributes = {
        key.removeprefix("attributes."): value
        for key, value in metadata.items()
        if key.startswith("attributes.")
    }
    cost = row.group("costdetails").get("total")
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
    vague = row.text("type").upper() in _VAGUE
    attributes["type" if vague else "langfuse.observation.type"] = row.text("type")
    errors = [row.text("statusmessage")]
    return interpret(span, attributes, errors, row.get("input"), row.get("output"))


def _usage(row: Fields) -> Json:
    if details := row.group("usagedetails") or row.group("providedusagedetails"):
        return details
    legacy = row.group("usage") or {
        "input": row.get("inputusage", "prompttokens", "inputtokens"),
        "output": row.get("outputusage", "completiontokens", "outputtokens"),
        "total": row.get("totalusage", "totaltokens"),
    }
    if legacy.get("unit") not in (None, "TOKENS"):
        return {}
    return {key: count for key, count in legacy.items() if count not in (0, "0")}  # 0 is untold
