"""Tells whose failure a server's error is, whether another try may mend it, and what else would."""

import json
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from nfrspec.api import InfraError, LimitReached, PermanentError, TransientError, excerpt
from nfrspec.plugins.support.json_tree import dig


def _words(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.I)


# Every vendor words an overflow in its own way, but all name the prompt and an excess.
_PROMPT = _words(r"context|prompt|input|token|messages|conversation|history|sequence|request|n_ctx")
_EXCESS = _words(
    r"exceed|overflow|too[ _](long|large|big|many tokens)|(longer|larger|greater) than",
    r"(over|above|beyond|past|reached) (the|its|this) .{0,30}(limit|maximum|window|length)",
    r"(not|n't|cannot) fit|(reduce|shorten) (the|your)|(context|window) (is )?(full|exhausted)",
    r"max(imum)?[ _](context|prompt|input|sequence|model)[ _](len|size|window|tokens)",
    r"(tokens|length)\W{0,2} (must|should) (be|have) (<|less|at most|no more)|must have less than",
    r"context (length|size|window) is only|range of input length",
    r"max_(completion_)?tokens.{0,5} must be at least 1, got -",
)
_ANOTHER_LIMIT = _words(
    r"rate.?limit|quota|per (minute|day)|\bTPM\b|throttl|too many requests|concurren|queue",
    r"deadline|time.?(out|limit)|timed out|retries|budget|(of|GPU|CUDA) memory|capacity exceeded",
    r"\btools\W|function\.name|call_id|\bimages?\b",
)
_OUTPUT_LIMIT = _words(r"max_?(completion_|output_|new_)?tokens|(output|completion) tokens")
_WITH_THE_PROMPT = _words(r"context|prompt|input|messages|must be at least 1")
_UNREADABLE_CALL = _words(
    r"error parsing tool call|failed to parse (\w+ ){0,2}(tool call|input at pos)|tool_use_failed",
    r"failed to call a function|malformed_function_call|tool call validation failed",
)
# Ollama's parsers of tool calls give these bare. With a 400 they would be about the request.
_UNREADABLE_OUTPUT = _words(
    r"XML syntax error|expected element type|failed to parse JSON|empty function name",
    r"tool.?call pars(er|ing)|(invalid|malformed) tool.?call",
)
_FILTER = _words(
    r"content[ _](filter|policy|management policy)|ResponsibleAIPolicy|\bflagged\b",
    r"data_inspection_failed|(bio|misalignment)_policy|guardrail",
)
_NO_CREDIT = _words(
    r"insufficient[ _](quota|balance|credits?|funds)|credit balance is too low",
    r"billing_(hard_limit|error|not_active)|PerDay|free-models-per-day|specified API usage limits",
)
_BAD_KEY = _words(
    r"api.?key.{0,40}(valid|expired|revoked|disabled|leaked)|(invalid|incorrect) api.?key"
)
# A request of nfrspec's that is refused in these words will always be refused.
_ADVICE = (
    (_words(r"v1/responses|responses (API|endpoint)"), "set `api: responses` in this backend"),
    (
        _words(r"not support tools|enable-auto-tool-choice|requires --jinja|support tool use"),
        "start the server with tool calls on, or set `tool_calls: text` for this model",
    ),
    (
        _words(r"model_not_found|(unknown|invalid) model|model.{0,80}(not exist|not found)"),
        "check the backend's model",
    ),
    (
        _words(
            r"un(supported|known|recognized|expected).(request )?(param|value|argument|field)",
            r"extra_forbidden|extra inputs|unknown name|is not supported with this model",
            r"max_(completion_|output_)?tokens.{0,30}(too large|>|less than)",
        ),
        "change that option of the backend, or remove the field with `extra_body: {FIELD: null}`",
    ),
)
_WAIT_IN_BODY = _words(r'(?:"retryDelay": ?"|(?:try again|retry) (?:in|after) )([\d.]+) ?(m?s)')


class Rejected(InfraError):
    """The server will not take this request. Whose fault that is depends on who wrote it."""

    def __init__(self, message: str, status: int = 400, body: str = "", advice: str = "") -> None:
        super().__init__(f"{message.rstrip('.')}; {advice}" if advice else message)
        self.status, self.body = status, body
        self.lasting = bool(advice)  # no other prompt would fare better

    def names(self, field: str) -> bool:
        """Whether the server says that it does not know this field."""
        quoted = rf"""["'`]{field}\\?["'`](?!:)|(parameter|supplied|field): {field}\b"""
        unknown = r"support|unknown|unrecogni|permitted|unexpected|allowed"
        return all(re.search(words, self.body, re.I) for words in (quoted, unknown))


class UnreadableCall(Rejected):
    """The model wrote a tool call that the server could not parse."""


class Filtered(Rejected):
    """The provider's content filter stopped the call."""


def failure(status: int, body: str, retry_after: str = "") -> Exception:
    """The error to raise for a reply with this status and body."""
    said = _message(body)
    message = f"the model server answered {status}: {said}"
    if status == 402 or _NO_CREDIT.search(body):
        return PermanentError(f"{message}; add credit or quota to the account, then resume")
    if status == 401 or (status in (400, 403) and _BAD_KEY.search(said)):
        return PermanentError(f"{message}; check the backend's api_key")
    if status == 429 and "request too large" not in said.lower():
        return TransientError(message, seconds_to_wait(retry_after, body), throttled=True)
    # Some servers give 500 for the next three. A retry would excuse the agent's own failure.
    if _UNREADABLE_CALL.search(body) or (status == 500 and _UNREADABLE_OUTPUT.search(said)):
        return UnreadableCall(said, status, body)
    if _overflows(status, said, body):
        return LimitReached(f"the prompt overflows the context window: {said}")
    if status <= 500 and _FILTER.search(body):
        return Filtered(f"the provider's content filter stopped the call: {said}", status, body)
    advice = next((advice for words, advice in _ADVICE if words.search(body)), "")
    if (status >= 500 and "--jinja" not in body) or status in (408, 409, 425, 499):
        return TransientError(message, seconds_to_wait(retry_after, body))
    if status == 403:  # A firewall may object to one prompt alone.
        return InfraError(f"{message}; check the backend's api_key, and what it is allowed")
    if status in (404, 405) or status < 400:
        advice = (
            advice or "check the backend's base_url, and that the server has this API and model"
        )
    return Rejected(message, status, body, advice)


def _overflows(status: int, said: str, body: str) -> bool:
    if re.search(r"context_(length|window)_exceeded|exceed_context_size", body):
        return True
    if status not in (400, 413, 422, 424, 500) or _ANOTHER_LIMIT.search(said):
        return False
    if _OUTPUT_LIMIT.search(said) and not _WITH_THE_PROMPT.search(said):
        return False  # The backend's max_tokens is more than the model has.
    return status == 413 or bool(_PROMPT.search(said) and _EXCESS.search(said))


def error_in(body: str) -> Any:
    """The part of an error's body that describes it."""
    node: Any = body
    with suppress(ValueError, RecursionError):
        node = json.loads(body)
    if isinstance(node, list) and node:  # Gemini
        node = node[0]
    return dig(node, "error") or node


def _message(body: str) -> str:
    node = error = error_in(body)
    for key in ("message", "detail"):
        node = dig(node, key) or node
    if cause := dig(error, "metadata", "raw"):  # OpenRouter keeps the provider's own words there.
        inner = error_in(cause) if isinstance(cause, str) else cause
        node = f"{node}: {dig(inner, 'message') or inner}"
    return excerpt(" ".join(str(node).split()), 400)


def seconds_to_wait(retry_after: str, body: str = "") -> float | None:
    """Retry-After holds either seconds or a date. Gemini and others say it in the body."""
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0.0)
    with suppress(ValueError):
        if wait := _WAIT_IN_BODY.search(body):
            return float(wait[1]) / (1000 if wait[2] == "ms" else 1)
    return None
