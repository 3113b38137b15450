"""OpenTelemetry's spans: in OTLP, from Tempo, Jaeger or Phoenix, or as an SDK prints them."""

import base64
from collections.abc import Iterator
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.support.tables.values import Unreadable
from nfrspec.plugins.telemetry.traces.conventions import interpret
from nfrspec.plugins.telemetry.traces.fields import (
    Fields,
    amount,
    decoded,
    mapping,
    moment,
    objects,
    required,
)
from nfrspec.plugins.telemetry.traces.span import Span

_NO_ID = ("", "0" * 16, "0")
_ERRORS = ("error.type", "exception.type", "otel.status_description")


def fits(row: Fields) -> bool:
    if Fields(row.group("context")).has("spanid"):
        return True
    # Grafana's tables have Jaeger's names, but other units and no process.
    grafana = row.has("servicename", "parentspanid") and not row.has("processid", "process")
    jaeger = row.has("operationname") and not grafana
    known = jaeger or row.has("starttimeunixnano", "attributes") or row.group("attributes")
    return row.has("spanid") and bool(known)


def read(row: Fields, trace: str) -> Span:
    context, status = Fields(row.group("context")), Fields(row.group("status"))
    attributes = _attributes(decoded(row.get("attributes", "tags")))
    attributes |= _attributes(row.parts("attributes"))
    if "mlflow.spanType" in attributes and "gen_ai.operation.name" not in attributes:
        raise Unreadable("", "has MLflow's own attributes, which nfrspec does not read")
    start, end = _times(row)
    references = sorted(row.get("references") or (), key=lambda r: r.get("refType") != "CHILD_OF")
    above = Fields(mapping(references[0] if references else row.get("parent")))
    code = status.text("code", "statuscode") or row.text("statuscode", "status")
    codes = f"{code} {attributes.get('otel.status_code')}".upper() if code[:1] != "{" else ""
    span = Span(
        trace=_id(row.get("traceid") or context.get("traceid"), 32) or trace,
        id=_id(context.get("spanid") or row.get("spanid"), 16),
        parent=_id(row.get("parentspanid", "parentid") or above.get("spanid"), 16),
        name=row.text("name", "operationname"),
        start=required(start),
        end=end,
        failed=code == "2" or "ERROR" in codes or attributes.get("error") in (True, "true"),
    )
    attributes.setdefault("openinference.span.kind", row.get("spankind"))
    errors = [status.text("message", "description"), row.text("statusmessage")]
    return interpret(span, attributes, [*errors, *_exceptions(row, attributes)])


def _exceptions(row: Fields, attributes: Json) -> Iterator[str]:
    events = objects(row.get("events", "logs"))
    for told in (attributes, *(_attributes(e.get("attributes", e.get("fields"))) for e in events)):
        yield from (str(told[key]) for key in _ERRORS if key in told)


def _times(row: Fields) -> tuple[float | None, float | None]:
    if row.has("starttimeunixnano"):
        end = _scaled(row.get("endtimeunixnano"), 1e9)
        return _scaled(row.get("starttimeunixnano"), 1e9), end or None
    start = moment(row.get("starttime"))
    if start is not None and row.has("operationname") and row.get("duration") is not None:
        return start, start + (_scaled(row.get("duration"), 1e6) or 0)
    return start, moment(row.get("endtime"))


def _scaled(value: Any, per_second: float) -> float | None:
    number = int(value) if isinstance(value, str) and value.isdecimal() else amount(value)
    return None if number is None else number / per_second


def _id(value: Any, digits: int) -> str:
    """In hexadecimal. Protobuf's own JSON has base64, and Python's SDK has numbers."""
    text = f"{value:0{digits}x}" if isinstance(value, int) else str(value or "").strip()
    if text.endswith("=") and len(text) in (12, 24):
        text = base64.urlsafe_b64decode(text).hex()
    return "" if text in _NO_ID else text.removeprefix("0x").lower()


def _attributes(given: Any) -> Json:
    if isinstance(given, list):
        return {pair["key"]: _plain(pair.get("value")) for pair in given}
    return dict(_unfolded(mapping(given)))


def _unfolded(tree: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Phoenix folds dotted keys into objects and lists. Each also stands whole, under its key."""
    for key, value in tree.items():
        if value is not None:
            yield prefix + key, value
        if isinstance(value, list):
            value = {str(place): item for place, item in enumerate(value) if isinstance(item, dict)}
        if isinstance(value, dict):
            yield from _unfolded(value, f"{prefix}{key}.")


def _plain(value: Any) -> Any:
    """Undo OTLP's typed wrappers, such as `{"intValue": "7"}`."""
    if not isinstance(value, dict):
        return value
    if not (filled := [pair for pair in value.items() if pair[1] is not None]):
        return None
    kind, inner = filled[0]
    if kind.startswith("array"):
        return [_plain(item) for item in inner.get("values") or ()]
    return _attributes(inner.get("values")) if kind.startswith("kvlist") else _plain(inner)
