"""LangSmith's runs. A run's tokens and cost include those of the runs below it."""

from nfrspec.api import Json, Usage
from nfrspec.plugins.support.json_tree import walk
from nfrspec.plugins.telemetry.traces.conventions import interpret
from nfrspec.plugins.telemetry.traces.fields import (
    Fields,
    amount,
    decoded,
    flattened,
    moment,
    required,
)
from nfrspec.plugins.telemetry.traces.span import Span
from nfrspec.plugins.telemetry.traces.usage import from_buckets

# Where a run that has not been through the server holds its usage, the best first.
_USAGE_KEYS = ("usage_metadata", "token_usage", "tokenUsage", "usage")


def fits(row: Fields) -> bool:
    return row.has("runtype") and row.has("id", "runid")


def read(row: Fields, trace: str) -> Span:
    # Each step of a dotted order is a run's start, a Z and its id, from the root down.
    line = [step.partition("Z")[2] for step in row.text("dottedorder").split(".") if step]
    metadata = flattened(row.group("extra")) | flattened(row.group("metadata"), "metadata.")
    names = ("metadata.ls_model_name", "invocation_params.model", "invocation_params.model_name")
    outputs, kind = row.group("outputs"), row.text("runtype").lower()
    span = Span(
        trace=row.text("traceid") or next(iter(line), trace),
        id=row.text("id", "runid"),
        parent=row.text("parentrunid") or "".join(line[-2:-1]),
        name=row.text("name"),
        start=required(moment(row.get("starttime"))),
        end=moment(row.get("endtime")),
        failed=bool(row.text("error")) or row.text("status").lower() == "error",
        model=next((str(metadata[name]) for name in names if metadata.get(name)), ""),
        usage=_usage(row, outputs if kind == "llm" else {}),
        cost=amount(row.get("totalcost")) or None,
        first_token=moment(row.get("firsttokentime")),
    )
    attributes = {"type": kind, "gen_ai.tool.call.id": metadata.get("tool_call_id")}
    made = outputs.get("output", outputs or None) if kind == "tool" else outputs
    return interpret(span, attributes, [row.text("error")], decoded(row.get("inputs")), made)


def _usage(row: Fields, outputs: Json) -> Usage:
    counts = {
        "input": row.get("prompttokens", "inputtokens"),
        "output": row.get("completiontokens", "outputtokens"),
        "total": row.get("totaltokens"),
        "input_details": row.group("prompttokendetails") or row.group("inputtokendetails"),
        "output_details": row.group("completiontokendetails") or row.group("outputtokendetails"),
    }
    nodes = list(walk(outputs, dict))
    told = (node[key] for key in _USAGE_KEYS for node in nodes if isinstance(node.get(key), dict))
    stored, own = from_buckets(counts), from_buckets(next(told, {}))
    same_input = own.input_tokens == stored.input_tokens
    return own if stored == Usage() or (same_input and not counts["input_details"]) else stored
