"""The table of metrics: one row for each planned trial. A cell without a value is `Missing`."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

import pandas as pd

from nfrspec.interfaces.metric import LABELS, OF_PASSES, Metric
from nfrspec.record.events import OUTCOMES, Ended, Missing, Ready, Value
from nfrspec.record.record import Record
from nfrspec.rubric.expressions import Expression, Unearned
from nfrspec.scoring.packing import Piece, packed, pieces_of

# Columns for the rules of a verdict. No metric can have such a name, and no file shows them.
TWIN = "#twin"  # the first scenario that is identical to the trial's
CONTENT = "#content"  # the hash of its scenario, if there is one
IF_PASSED = "#if passed"  # of a trial that did not pass: what `OF_PASSES` would have been
SETBACKS = "#setbacks"  # how many of its attempts were lost after the agent began to work
LOST_ROWS = "#lost rows"  # for each lost attempt: its row, and the row of one with no step in it
PLACE = "#place"  # in the agent's plan
RISK = "#risk"  # the share of the rubric's risk that bounds on these rows may take, if not all

_labels = attrgetter(*(name if hasattr(Record, name) else f"trial.{name}" for name in LABELS))


def measure(records: Iterable[Record], metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """Compute the metrics. The index holds the trials' ids."""
    listed = list(records)
    rows = list(map(row_maker(metrics), listed))
    return assembled([(len(rows), pieces_of(rows))], [r.trial.id for r in listed], metrics)


def row_maker(
    metrics: Mapping[str, Metric], programs: Collection[str] = ()
) -> Callable[[Record], list[Any]]:
    """`programs` names the agents that are outside programs."""
    each = [metric.of for metric in metrics.values()]
    places = {name: at for at, name in enumerate(metrics, len(LABELS)) if name in OF_PASSES}

    def values_of(record: Record) -> list[Any]:
        return [*_labels(record), *[value_of(record) for value_of in each]]

    def row_of(record: Record) -> list[Any]:
        row, if_passed = values_of(record), None
        if record.outcome != "passed":
            passing = _passing(record)
            if_passed = {name: metrics[name].of(passing) for name in places}
            for name, at in places.items():
                if is_void(row[at]) and not is_void(if_passed[name]):
                    row[at] = Unearned(row[at].reason, applies=False)
        lost = [a for a in record.attempts if OUTCOMES[a.outcome].retry and a.of(Ready)]
        setbacks = sum(_had_begun(a, a.trial.agent.partition("@")[0] in programs) for a in lost)
        lost_rows = tuple((values_of(attempt), values_of(_emptied(attempt))) for attempt in lost)
        return [*row, record.trial.scenario, if_passed, setbacks, lost_rows, ""]

    return row_of


def assembled(
    parts: Sequence[tuple[int, Sequence[Piece]]], keys: Sequence[str], metrics: Collection[str]
) -> pd.DataFrame:
    table = packed(parts, [*LABELS, *metrics, TWIN, IF_PASSED, SETBACKS, LOST_ROWS, CONTENT])
    table.index = pd.Index(keys, dtype=object)
    return _demanded_of_all(table, "cost") if "cost" in metrics else table


def _demanded_of_all(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Where some of an agent's trials have a price, one without is unknown, and not free."""
    cells = list(zip(table["agent"].tolist(), table[name].tolist(), strict=True))
    priced = {agent for agent, value in cells if not isinstance(value, Missing)}
    if not any(agent in priced and is_void(value) for agent, value in cells):
        return table
    values = [Missing(v.reason) if agent in priced and is_void(v) else v for agent, v in cells]
    return table.assign(**{name: pd.Series(values, table.index, object)})


def is_void(value: Value) -> bool:
    """Whether there was nothing to measure, whatever the outcome."""
    return isinstance(value, Missing) and not value.applies and not isinstance(value, Unearned)


def _passing(record: Record) -> Record:
    others = (event for event in record.events if not isinstance(event, Ended))
    return replace(
        record, events=(*others, replace(record.ended or Ended("passed"), outcome="passed"))
    )


def _emptied(attempt: Record) -> Record:
    ended = [replace(attempt.ended, wall_seconds=0.0)] if attempt.ended else []
    return Record(attempt.trial, (attempt.ready, *ended))


def _had_begun(attempt: Record, is_program: bool) -> bool:
    """An agent of ours that still waits for its model's first reply has done nothing yet."""
    outside = is_program or attempt.ready.contained is not None
    return outside or not attempt.trial.model or bool(attempt.model_calls or attempt.actions)


def counted(table: pd.DataFrame) -> "pd.Series[bool]":
    """Which trials are part of the agent's rates."""
    return table["outcome"].isin([name for name, outcome in OUTCOMES.items() if outcome.counts])


def evaluate(expression: Expression, table: pd.DataFrame) -> "pd.Series[Any]":
    columns = [table[name].tolist() for name in expression.names]
    rows = (dict(zip(expression.names, row, strict=True)) for row in zip(*columns, strict=True))
    values = expression.over(rows if columns else [{}] * len(table))
    return pd.Series(values, index=table.index, dtype=object)


def with_derived(table: pd.DataFrame, derived: Mapping[str, Expression]) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name, expression in derived.items():
        table[name] = evaluate(expression, table)
    return table


def unaided(table: pd.DataFrame) -> pd.DataFrame:
    """The table as levels without an operator see it: an overridden trial is no pass."""
    helped = pd.Series([value is True for value in table["overridden"]], index=table.index)
    if not helped.any():
        return table
    outcome = table["outcome"].mask(helped & (table["outcome"] == "passed"), "failed")
    passed = table["passed"].mask(helped & (outcome == "failed"), False)
    return table.assign(outcome=outcome, passed=passed)


def numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    """A column as floats, with NaN for what is missing."""
    values = [math.nan if isinstance(value, Missing) else value for value in column.tolist()]
    return pd.Series(values, index=column.index, dtype=float)
