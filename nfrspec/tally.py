"""What a scorecard needs of each record and no metric can hold: counts by name, and words."""

from dataclasses import dataclass

from nfrspec.files import Json
from nfrspec.record import Ended, Record
from nfrspec.workload import Workload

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
    tools: dict[str, Json]
    tasks: dict[str, Json]


def tally(record: Record) -> Tally:
    work = Workload(record)
    return Tally(_reason(record.ended), record.ready.can_write, work.by_tool(), work.by_task())


def _reason(ended: Ended | None) -> str:
    """The grader's words before their first colon, or else the outcome."""
    outcome = ended.outcome if ended else ""
    kind = ended.detail.partition(":")[0].strip() if ended and outcome == "failed" else ""
    return kind if 0 < len(kind) <= _LONGEST_REASON else _UNEXPLAINED.get(outcome, "")
