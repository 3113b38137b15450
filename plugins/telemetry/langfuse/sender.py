"""Sends records to Langfuse as traces, through its SDK, each with its scores."""

import atexit
import json
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from langfuse import Langfuse
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import set_span_in_context

from nfrspec.api import Action, InfraError, InputError, Json, ModelCall, Record, Usage, redact
from nfrspec.plugins.telemetry.langfuse.client import Client
from nfrspec.plugins.telemetry.traces.shapes import VERDICT_SCORE

_MOST_UNSENT = 1000  # The SDK's queue holds 2,048 spans, and drops the rest.
_Part = tuple[str, float, float, Json]  # a span's name, start, length and observation fields


class _Exporter(SpanExporter):
    """The SDK's own would choose its proxy by other rules, and only log what it loses."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._fault: Exception | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        try:
            self._client.post_spans(encode_spans(spans).SerializeToString())
        except (InfraError, InputError) as error:
            self._fault = error
            return SpanExportResult.FAILURE
        return SpanExportResult.SUCCESS

    def raise_any_fault(self) -> None:
        fault, self._fault = self._fault, None
        if fault:
            raise InfraError(f"some traces were not delivered: {fault}")


class Sender:
    def __init__(self, client: Client, tags: Sequence[str]) -> None:
        self._api, self._exporter = client, _Exporter(client)
        # It would upload pictures that it finds in an agent's text to addresses that no spec names.
        os.environ.setdefault("LANGFUSE_MEDIA_UPLOAD_ENABLED", "false")
        # The SDK's own spans start now, so ours come from a tracer that it only exports.
        provider = TracerProvider(shutdown_on_exit=False)
        self._tracer = provider.get_tracer("nfrspec")
        with _no_proxies():
            self._client = Langfuse(
                public_key=client.server.public_key,
                secret_key=client.server.secret_key,
                base_url=client.server.url,
                httpx_client=client.http,
                span_exporter=self._exporter,
                tracer_provider=provider,
                should_export_span=self._accept,
                flush_at=100,
            )
        # Its handler would hold the process at exit for as long as the server hangs.
        if resources := getattr(self._client, "_resources", None):
            atexit.unregister(resources.shutdown)
        self._tags, self._session = tags, f"nfrspec-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        self._turn, self._unsent, self._accepted = threading.Lock(), 0, False

    def _accept(self, _: object) -> bool:
        self._accepted = True
        return True

    def send(self, record: Record, scores: Mapping[str, float]) -> None:
        with self._turn:
            trace_id = self._trace(record)
        if not self._accepted:
            raise InfraError("the SDK is switched off, or other code here uses it with these keys")
        self._api.post_scores([*_scores(trace_id, scores)])
        self._exporter.raise_any_fault()

    def close(self) -> None:
        self._client.shutdown()
        self._api.http.close()
        self._exporter.raise_any_fault()

    def _trace(self, record: Record) -> str:
        trial, zero = record.trial, record.ready.time or time.time()
        shared: Json = {
            "langfuse.trace.name": trial.scenario,
            "langfuse.trace.tags": ["nfrspec", trial.agent, *self._tags],
            "session.id": self._session,
        }
        above = None
        for name, start, seconds, fields in _parts(record):
            attributes = shared | {
                f"langfuse.observation.{key}": redact(v if isinstance(v, str) else _json(v))
                for key, v in fields.items()
                if v not in (None, "", {})
            }
            began = round((zero + start) * 1e9)
            span = self._tracer.start_span(
                redact(name), above or Context(), attributes=attributes, start_time=began
            )
            span.end(began + round(seconds * 1e9))
            above = above or set_span_in_context(span, Context())
            self._unsent += 1
            if self._unsent >= _MOST_UNSENT:
                self._client.flush()
                self._unsent = 0
        return f"{span.get_span_context().trace_id:032x}"


@contextmanager
def _no_proxies() -> Iterator[None]:
    """The SDK builds a client that it never uses, and that fails on some proxy variables."""
    hidden = {k: os.environ.pop(k) for k in list(os.environ) if k.lower().endswith("_proxy")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _scores(trace_id: str, scores: Mapping[str, float]) -> Iterator[Json]:
    """The verdict first, in case the server stops taking them. An id makes a retry harmless."""
    environment = os.environ.get("LANGFUSE_TRACING_ENVIRONMENT")
    for name in sorted(scores, key=lambda name: name != VERDICT_SCORE):
        if math.isfinite(value := scores[name]):
            yield {
                "id": f"{trace_id}-{name}",
                "traceId": trace_id,
                "name": name,
                "value": float(value),
                "dataType": "BOOLEAN" if isinstance(value, bool) else "NUMERIC",
            } | ({"environment": environment} if environment else {})


def _json(value: Any) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def _parts(record: Record) -> Iterator[_Part]:
    """The root first."""
    trial, ended = record.trial, record.ended
    labels = {"agent": trial.agent, "condition": trial.condition, "repeat": trial.repeat}
    labels |= {"outcome": record.outcome, "simulated": ", ".join(trial.simulated)}
    root: Json = {"type": "agent", "input": record.ready.goal}
    root |= {f"metadata.{key}": value for key, value in labels.items()}
    if ended:
        root |= {"output": ended.answer, "status_message": ended.detail}
        root["level"] = "DEFAULT" if ended.outcome in ("passed", "failed") else "ERROR"
    yield trial.scenario, 0, (ended and ended.wall_seconds) or 0, root
    for call in record.model_calls:
        fields = _generation(call, record.ready.time or 0)
        yield call.task or "model call", call.start, call.seconds or 0, fields
    for action in record.all_actions:
        yield action.tool, action.start, action.seconds or 0, _tool(action)
    for wait in record.waits:
        if wait.kind != "harness":
            yield f"{wait.kind} wait", wait.start, wait.seconds, {"status_message": wait.detail}


def _generation(call: ModelCall, zero: float) -> Json:
    fields: Json = {"type": "generation", "model.name": call.model, "output": call.text}
    fields["usage_details"] = _buckets(call.usage)
    if call.cost is not None:
        fields["cost_details"] = {"total": call.cost}
    if call.ttft_seconds is not None:
        first = datetime.fromtimestamp(zero + call.start + call.ttft_seconds, UTC)
        fields["completion_start_time"] = json.dumps(first.isoformat())
    return fields


def _buckets(usage: Usage) -> dict[str, int]:
    """Langfuse adds its keys up, so each part is taken out of its total."""
    counts = {"input": usage.input_tokens, "output": usage.output_tokens}
    buckets = {name: count for name, count in counts.items() if count is not None}
    for whole, key, part in (
        ("input", "input_cached_tokens", usage.cached_tokens),
        ("input", "input_cache_creation", usage.cache_write_tokens),
        ("output", "output_reasoning_tokens", usage.reasoning_tokens),
    ):
        if whole in buckets and part is not None:
            buckets[key] = min(part, buckets[whole])
            buckets[whole] -= buckets[key]
    return buckets | ({"total": usage.total_tokens} if usage.total_tokens else {})


def _tool(action: Action) -> Json:
    return {
        "type": "span" if action.injected else "tool",  # An injected action is not the agent's.
        "input": _json(action.arguments),
        "output": action.output,
        "level": "ERROR" if action.status in ("error", "malformed", "denied") else "DEFAULT",
        "metadata.status": action.status,
        "metadata.reason": action.reason,
    }
