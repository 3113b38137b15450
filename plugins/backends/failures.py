"""Tells whose failure a server's error is, and whether another try may mend it."""

import json
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from nfrspec.api import InfraError, LimitReached, TransientError, excerpt

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|(exceed|longer than).{0,60}(context[ _](size|length|window)|maximum model length)"
    r"|context size has been exceeded|input token count.{0,30}exceeds"
    r"|max_(completion_)?tokens.{0,5} (is too large.*context|must be at least 1, got)",
    re.I,
)
_UNREADABLE_CALL = re.compile(
    r"error parsing tool call|failed to parse (tool call|input at pos)|tool_use_failed", re.I
)
_NO_TOOLS = re.compile(r"does not support tools|enable-auto-tool-choice|requires --jinja", re.I)


class Rejected(InfraError):
    """The server will not take the request as it is worded."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class UnreadableCall(Rejected):
    """The model wrote a tool call that the server could not parse."""


def failure(status: int, body: str, retry_after: str = "") -> Exception:
    """The error to raise for a reply with this status and body."""
    message = f"the model server answered {status}: {_message(body)}"
    if status == 429 and "insufficient_quota" not in body:
        return TransientError(message, seconds_to_wait(retry_after), throttled=True)
    # Some servers give 500 for these two. A retry would excuse the agent's own failure.
    if _OVERFLOW.search(body):
        return LimitReached(f"the prompt overflows the context window: {_message(body)}")
    if _UNREADABLE_CALL.search(body):
        return UnreadableCall(_message(body), status)
    if _NO_TOOLS.search(body):
        return Rejected(f"{message}; set `tool_calls: text` for this model", status)
    if status >= 500 or status in (408, 409):
        return TransientError(message, seconds_to_wait(retry_after))
    if status in (400, 413, 422):
        return Rejected(message, status)
    hints = {401: "api_key", 403: "api_key", 404: "base_url and model", 405: "base_url"}
    hint = "base_url" if status < 400 else hints.get(status)
    return InfraError(f"{message}; check the backend's {hint}" if hint else message)


def _message(body: str) -> str:
    node: Any = body
    with suppress(ValueError):
        node = json.loads(body)
    if isinstance(node, list) and node:  # Gemini
        node = node[0]
    for key in ("error", "message", "detail"):
        if isinstance(node, dict) and node.get(key):
            node = node[key]
    return excerpt(" ".join(str(node).split()), 400)


def seconds_to_wait(retry_after: str) -> float | None:
    """Retry-After holds either seconds or a date."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0.0)
    return None
