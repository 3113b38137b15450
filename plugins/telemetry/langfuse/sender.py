"""Sends records to Langfuse through its SDK, each as a trace with its scores."""

import atexit
import json
import logging
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from nfrspec.api import Action, InfraError, Json, ModelCall, Record, Usage, redact
from nfrspec.plugins.telemetry.langfuse.reader import Server

_LOGGERS = ("langfuse", "opentelemetry")
_MOST_UNSENT = 1000  # The SDK's queue holds 2,048 spans, and drops the rest.
_Part = tuple[str, float, float, Json]  # a span's name, start, length and observation fields


class _Faults(logging.Handler):
    """The SDK only logs what it fails to deliver."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())

    def raise_if_any(self) -> None:
        if self.messages:
            first, self.messages = self.messages[0], []
            raise InfraError(f"some traces or scores were not delivered ({first:.200})")


class Sender:
    def __init__(self, server: Server, tags: Sequence[str]) -> None:
        from langfuse import Langfuse
        from opentelemetry.sdk.trace import TracerProvider

        # It would upload pictures that it finds in an agent's text to addresses that no spec names.
        os.environ.setdefault("LANGFUSE_MEDIA_UPLOAD_ENABLED", "false")
        self._faults = _Faults()
        for name in _LOGGERS:
            logging.getLogger(name).addHandler(self._faults)
            logging.getLogger(name).propagate = False
        # The SDK's own spans start now, so ours come from a tracer that it only exports.
        provider = TracerProvider(shutdown_on_exit=False)
        self._tracer = provider.get_tracer("nfrspec")
        self._client = Langfuse(
            public_key=server.public_key,
            secret_key=server.secret_key,
            base_url=server.url,
            timeout=math.ceil(min(server.timeout_seconds, 10)),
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
            for name, value in scores.items():
                if isinstance(value, bool):
                    self._client.create_score(
                        trace_id=trace_id, name=name, value=float(value), data_type="BOOLEAN"
                    )
                elif math.isfinite(value):
                    self._client.create_score(
                        trace_id=trace_id, name=name, value=float(value), data_type="NUMERIC"
                    )
        if not self._accepted:
            raise InfraError("the SDK is switched off, or other code here uses it with these keys")
        self._faults.raise_if_any()

    def close(self) -> None:
        self._client.shutdown()
        self._faults.raise_if_any()

    def _trace(self, record: Record) -> str:
        from opentelemetry.context import Context
        from opentelemetry.trace import set_span_in_context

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
    """Langfuse adds its keys up, so cached and reasoning tokens are taken out of the totals."""
    buckets = {}
    for name, whole, key, part in (
        ("input", usage.input_tokens, "input_cached_tokens", usage.cached_tokens),
        ("output", usage.output_tokens, "output_reasoning_tokens", usage.reasoning_tokens),
    ):
        if whole is not None:
            buckets[name] = max(whole - (part or 0), 0)
            if part is not None:
                buckets[key] = whole - buckets[name]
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
