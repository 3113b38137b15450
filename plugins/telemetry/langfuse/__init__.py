"""Langfuse as a telemetry source: trials go there as traces, and traces come back as records."""

from collections.abc import Iterable

from nfrspec.api import Factory, Json, Telemetry, hookimpl, object_schema


def _text(description: str) -> Json:
    return {"type": "string", "minLength": 1, "description": description}


def _texts(description: str) -> Json:
    items = {"type": "string", "minLength": 1}
    return {"type": "array", "items": items, "minItems": 1, "description": description}


_READ = {
    "ids": _texts("These traces."),
    "tags": _texts("The traces that have all of these tags."),
    "from": _text("The traces from this time on, such as 2026-03-31T14:00Z."),
    "to": _text("The traces before this time."),
    "agent": _text("The agent's name on the scorecard. Default: langfuse."),
    "phase": {
        "enum": ["replay", "staging", "limited-rollout", "monitoring"],
        "description": "Where the traces were made. Default: replay.",
    },
    "wait_seconds": {
        "type": "number",
        "minimum": 0,
        "description": "How long to wait for traces to be whole. Default: 120.",
    },
}
_OPTIONS = {
    "base_url": _text("The server. Default: LANGFUSE_BASE_URL."),
    "public_key": _text("Default: LANGFUSE_PUBLIC_KEY."),
    "secret_key": _text("Default: LANGFUSE_SECRET_KEY."),
    "send": {"type": "boolean", "description": "Send each trial as a trace. Default: true."},
    "tags": _texts("Tags for the traces that are sent, beside nfrspec and the agent's name."),
    "read": object_schema(_READ) | {"description": "Traces to score beside the trials."},
    "timeout_seconds": {
        "type": "number",
        "exclusiveMinimum": 0,
        "description": "For each request, and for the last delivery. Default: 30.",
    },
}


def _create(options: Json) -> Telemetry:
    from nfrspec.plugins.telemetry.langfuse.source import LangfuseSource

    return LangfuseSource(options)


@hookimpl
def nfrspec_telemetry() -> Iterable[Factory[Telemetry]]:
    summary = "Sends trials to Langfuse with their scores, and reads traces back."
    return [Factory("langfuse", summary, _create, object_schema(_OPTIONS))]
