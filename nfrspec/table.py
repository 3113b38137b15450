"""The table of metrics: one row for each planned trial. A cell without a value is `Missing`."""

import math
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import pandas as pd

from nfrspec.expressions import Expression
from nfrspec.metrics import LABELS, Metric
from nfrspec.record import Missing, Record


def measure(records: Iterable[Record], metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """Compute the metrics. The index holds the trials' ids."""
    ids, rows = [], []
    gaps: dict[tuple[str, bool], Missing] = {}  # One for each reason keeps a large table small.
    labels = attrgetter(*(name if hasattr(Record, name) else f"trial.{name}" for name in LABELS))
    for record in records:
        values = [metric.of(record) for metric in metrics.values()]
        shared = [
            gaps.setdefault((v.reason, v.applies), v) if isinstance(v, Missing) else v
            for v in values
        ]
        rows.append([*labels(record), *shared])
        ids.append(record.trial.id)
    return pd.DataFrame(rows, index=ids, columns=[*LABELS, *metrics], dtype=object)


def evaluate(expression: Expression, table: pd.DataFrame) -> "pd.Series[Any]":
    columns = [table[name].tolist() for name in expression.names]
    rows = [dict(zip(expression.names, row, strict=True)) for row in zip(*columns, strict=True)]
    values = expression.over(rows if columns else [{}] * len(table))
    return pd.Series(values, index=table.index, dtype=object)


def with_derived(table: pd.DataFrame, derived: Mapping[str, Expression]) -> pd.DataFrame:
    table = table.copy()
    for name, expression in derived.items():
        table[name] = evaluate(expression, table)
    return table


def unaided(table: pd.DataFrame) -> pd.DataFrame:
    """The table as levels without an operator see it: an overridden trial is no pass."""
    helped = pd.Series([value is True for value in table["overridden"]], index=table.index)
    table = table.copy()
    table.loc[helped & (table["outcome"] == "passed"), "outcome"] = "failed"
    table.loc[helped & (table["outcome"] == "failed"), "passed"] = False
    return table


def numbers(column: "pd.Series[Any]") -> "pd.Series[float]":
    """A column as floats, with NaN for what is missing."""
    values = [math.nan if isinstance(value, Missing) else value for value in column]
    return pd.Series(values, index=column.index, dtype=float)
