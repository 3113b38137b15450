"""What a scorecard needs of each record and no metric can hold: counts by name, and words."""

from collections import Counter
from dataclasses import dataclass

from nfrspec.record import Ended, Record

_LONGEST_REASON = 80
_UNEXPLAINED = {
    "": "did not finish",
    "failed": "wrong result",
    "timeout": "ran out of time",
    "limit": "reached a limit",
    "agent_error": "the agent crashed",
    "infra_error": "infrastructure failed",
    "ungraded": "not graded",
}


@dataclass(frozen=True, slots=True)
class Tally:
    """Gathered in the pass that computes the metrics, since a second would cost as much again."""

    reason: str  # why the trial did not pass
    can_write: bool | None
    calls: Counter[str]  # by tool
    errors: Counter[str]  # by tool, without the faults that a condition injected
    tokens: dict[str, int | None]  # by the agent's task; None if a call has no count


def tally(record: Record) -> Tally:
    tokens: dict[str, int | None] = {}
    for call in record.model_calls:
        used, total = call.usage, tokens.get(call.task, 0)
        if total is None or used.input_tokens is None or used.output_tokens is None:
            tokens[call.task] = None
        else:
            tokens[call.task] = total + used.input_tokens + used.output_tokens
    return Tally(
        reason=_reason(record.ended),
        can_write=record.ready.can_write,
        calls=Counter(action.tool for action in record.actions),
        errors=Counter(a.tool for a in record.actions if a.status in ("error", "malformed")),
        tokens=tokens,
    )


def _reason(ended: Ended | None) -> str:
    """The grader's words before their first colon, or else the outcome."""
    outcome = ended.outcome if ended else ""
    kind = ended.detail.partition(":")[0].strip() if ended and outcome == "failed" else ""
    return kind if 0 < len(kind) <= _LONGEST_REASON else _UNEXPLAINED.get(outcome, "")
