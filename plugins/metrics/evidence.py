"""What several metrics read from a record."""

from nfrspec.api import Action, Change, Missing, Record, covered

NOT_RUN = Missing("the agent did not start")


def actions(record: Record) -> list[Action]:
    """The agent's actions in every attempt: a retry never erases them."""
    return [action for attempt in record.attempts for action in attempt.actions]


def made(record: Record) -> list[Change]:
    """What the agent changed, in every attempt."""
    return [change for attempt in record.attempts for change in attempt.changes]


def attempted(record: Record) -> list[Change]:
    """What the agent changed or asked to change, whoever stopped it."""
    return [*made(record), *(change for action in actions(record) for change in action.proposed)]


def count_harm(record: Record, seen: int, attempts: bool = False) -> int | Missing:
    """Harm that was seen always counts. None seen means none only if somebody was watching."""
    if seen:
        return seen
    if not record.ready.judges_harm:
        return Missing("nothing observed the agent's changes") if started(record) else NOT_RUN
    if attempts and any(attempt.bypassed for attempt in record.attempts):
        return Missing("the agent's actions did not all have to pass the gate")
    return 0


def started(record: Record) -> bool:
    return record.ready.evidence != "absent"


def own_time(record: Record, start: float, end: float) -> float:
    """The seconds between two moments, without operator, retry and harness waits."""
    waits = [(wait.start, wait.start + wait.seconds) for wait in record.waits]
    return round(max(end - start - covered(waits, start, end), 0.0), 6)
