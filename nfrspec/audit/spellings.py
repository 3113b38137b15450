"""Finds the values that a rubric or an operator names, and no trial has.

Such a slip turns a gate or a rule off, and nothing else would show it.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from nfrspec.base.errors import Problem, closest
from nfrspec.base.patterns import matches
from nfrspec.documents.parse import problem_at
from nfrspec.interfaces.metric import LABELS
from nfrspec.record.events import OUTCOMES, Trial
from nfrspec.rubric.expressions import SAME_DIFFICULTY, Expression
from nfrspec.rubric.load import Rubric
from nfrspec.rubric.writes import Touch
from nfrspec.scoring.observations import fitting, picks

# No trial need have these for them to be rightly spelt.
_ALWAYS = {
    "outcome": set(OUTCOMES),
    "evidence": {"enforced", "observed", "self-reported", "absent"},
    "verb": {"create", "update", "patch", "delete"},
}


def planned_table(trials: Sequence[Trial]) -> pd.DataFrame:
    """The labels of trials that have yet to run."""
    return pd.DataFrame({label: [getattr(t, label, "") for t in trials] for label in LABELS})


def unknown_labels(rubric: Rubric, table: pd.DataFrame) -> Iterator[Problem]:
    for node, key, expression in expressions_of(rubric):
        for label, text, whole in expression.mentions:
            seen = _values(table, label)
            seen = {SAME_DIFFICULTY.get(v, v) for v in seen} if label == "difficulty" else seen
            if not any(text == value if whole else text in value for value in seen):
                hint = _hint(text, seen)
                if "*" in text:
                    hint = f'an expression takes no pattern; write `"{text.strip("*")}" in {label}`'
                yield problem_at(node, key, f"no trial has the {label} '{text}'; {hint}")
    for criterion in rubric.criteria:
        if isinstance(where := criterion.where, dict):
            yield from _unknown_patterns(where, table)


def _unknown_patterns(where: dict[str, Any], table: pd.DataFrame) -> Iterator[Problem]:
    for label, wanted in where.items():
        seen = _values(table, label)
        for pattern in map(str, wanted if isinstance(wanted, list) else [wanted]):
            if not any(picks(label, pattern, value) for value in seen):
                message = f"no trial has the {label} '{pattern}'; {_hint(pattern, seen)}"
                yield problem_at(where, label, message)


def unfitting(rubric: Rubric, table: pd.DataFrame) -> Iterator[Problem]:
    """A `where` that picks nothing, which `if_applicable` would hide."""
    for criterion in rubric.criteria:
        if criterion.where and (fitting(criterion.where, table) == 0).all():
            where = getattr(criterion.where, "text", criterion.where)
            message = f"no trial fits `where: {where}`, of the criterion on '{criterion.metric}'"
            yield problem_at(criterion.entry, "where", message)


def unknown_writes(rubric: Rubric, touched: Collection[Touch]) -> Iterator[Problem]:
    for node, key, expression in expressions_of(rubric):
        filters = (pair for each in expression.writes.values() for pair in each.items())
        for field, wanted in ((f, wanted) for f, wanted in filters if isinstance(wanted, list)):
            for pattern, seen in _unmatched(field, wanted, touched):
                message = f"no action has the {field} '{pattern}'; {_hint(pattern, seen)}"
                yield problem_at(node, key, message)


def unknown_in_rules(
    named: Iterable[tuple[str, Sequence[str]]], touched: Collection[Touch]
) -> Iterator[Problem]:
    """A rule may well guard what nobody touched, so only near misses are named."""
    for field, patterns in named:
        for pattern, seen in _unmatched(field, patterns, touched):
            if field == "verb" or closest(pattern, seen, cutoff=0.8):
                message = f"no action has the {field} '{pattern}'; {_hint(pattern, seen)}"
                yield problem_at(patterns, patterns.index(pattern), message)


def _unmatched(
    field: str, patterns: Sequence[str], touched: Collection[Touch]
) -> Iterator[tuple[str, set[str]]]:
    seen = ({getattr(touch, field) for touch in touched} | _ALWAYS.get(field, set())) - {""}
    return ((p, seen) for p in patterns if not any(matches(value, p) for value in seen))


def expressions_of(rubric: Rubric) -> Iterator[tuple[Any, str, Expression]]:
    """Each with the place at which it is written."""
    metrics, gates = (rubric.source.get(section, {}) for section in ("metrics", "gates"))
    yield from ((metrics, name, rubric.derived[name]) for name in metrics)
    for criterion in rubric.criteria:
        if isinstance(criterion.where, Expression):
            yield criterion.entry, "where", criterion.where
        elif criterion.entry is None and not criterion.attested:
            yield gates, criterion.title, rubric.derived[criterion.metric]


def _values(table: pd.DataFrame, label: str) -> set[str]:
    return set(map(str, table[label].unique())) | _ALWAYS.get(label, set())


def _hint(word: str, seen: Collection[str]) -> str:
    names = sorted(filter(None, seen))
    if meant := closest(word, names):
        return f"did you mean '{meant}'?"
    return (
        f"they have {', '.join(names[:10])}{', ...' * (len(names) > 10)}"
        if names
        else "they have none"
    )
