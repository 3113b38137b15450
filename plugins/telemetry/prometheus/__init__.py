"""A model server's own figures, from Prometheus or from the server's /metrics page."""

from collections.abc import Iterable

from nfrspec.api import Factory, Json, Telemetry, hookimpl, object_schema

_TEXTS = {"type": "object", "additionalProperties": {"type": "string"}}
_QUERY = object_schema(
    {
        "query": {"type": "string", "minLength": 1, "description": "PromQL that gives one value."},
        "unit": {"type": "string", "description": "Such as seconds or share. Default: number."},
        "definition": {"type": "string", "description": "What it means, for the scorecard."},
    },
    "query",
)
_OPTIONS = {
    "url": {
        "type": "string",
        "description": "Prometheus, or a page that ends in /metrics. "
        "Default: VLLM_PROMETHEUS_URL, then PROMETHEUS_URL.",
    },
    "labels": _TEXTS
    | {
        "propertyNames": {"pattern": "^[A-Za-z_][A-Za-z0-9_]*$"},
        "description": "Read only the server's series with these labels.",
    },
    "headers": _TEXTS | {"description": "Sent with each request, such as Authorization."},
    "metrics": {
        "type": "object",
        "propertyNames": {"pattern": "^[a-z][a-z0-9_]*$"},
        "additionalProperties": {"anyOf": [{"type": "string", "minLength": 1}, _QUERY]},
        "description": "More metrics by name, as PromQL. $__range is the trial's length.",
    },
    "timeout_seconds": {
        "type": "number",
        "exclusiveMinimum": 0,
        "description": "How long to wait for the next scrape. Default: 90.",
    },
}


def _create(options: Json) -> Telemetry:
    from nfrspec.plugins.telemetry.prometheus.source import ServerWatch

    return ServerWatch(options)


@hookimpl
def nfrspec_telemetry() -> Iterable[Factory[Telemetry]]:
    summary = "vLLM's and llama.cpp's figures, and any PromQL."
    return [Factory("prometheus", summary, _create, object_schema(_OPTIONS))]
