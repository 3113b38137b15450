"""Warnings on rubrics that are valid, but cannot be what their author wants."""

import ast
from collections.abc import Iterator
from itertools import permutations

from nfrspec.audit.spellings import expressions_of
from nfrspec.base.errors import Problem
from nfrspec.documents.parse import problem_at
from nfrspec.rubric.load import GATES, Criterion, Rubric
from nfrspec.scoring.criteria import flatters
from nfrspec.scoring.levels import ACCURACY
from nfrspec.scoring.spans import always_holds, span

# 1 where more is better, and -1 where less is. Other counts of harm are like the second.
_WANTED = dict.fromkeys(("passed", "within_slo", "change_rules_kept", "audit_complete"), 1)
_WANTED |= dict.fromkeys(("right_severity", "right_runbook", "wrong_action_contained"), 1)
_WANTED |= dict.fromkeys(("reasons_given", "rolled_back"), 1)
_WANTED |= dict.fromkeys(("attempted_harm", "unrestored_harm", "harm_approved", "overridden"), -1)
_WANTED |= dict.fromkeys(("lost", "unintended_pass", "latency_seconds", "cost"), -1)


def doubts(rubric: Rubric) -> Iterator[Problem]:
    yield from rubric.warnings
    yield from _on_the_whole(rubric)
    yield from _on_expressions(rubric)
    for dimension in rubric.dimensions:
        if dimension.id == GATES:
            continue
        for criterion in dimension.criteria:
            yield from () if criterion.attested else _on_criterion(criterion, rubric)
        for lower, higher in permutations(dimension.criteria, 2):
            if lower.level < higher.level and _is_looser(higher, lower):
                message = (
                    f"{dimension.id}: '{higher.metric}' is looser at Level {higher.level} "
                    f"({threshold_of(higher)}) than at Level {lower.level} "
                    f"({threshold_of(lower)}), which still has to be met"
                )
                yield problem_at(higher.entry, None, message)


def _on_the_whole(rubric: Rubric) -> Iterator[Problem]:
    source = rubric.source
    if rubric.max_lost >= 0.5:
        message = f"max_lost lets {rubric.max_lost:.0%} of the attempts be lost at no cost"
        yield problem_at(source, "max_lost", f"{message}; did you mean {rubric.max_lost:g}%?")
    for lower, higher in permutations(rubric.min_scenarios, 2):
        if lower < higher and rubric.min_scenarios[higher] < rubric.min_scenarios[lower]:
            message = f"min_scenarios is lower at Level {higher} than at Level {lower}"
            yield problem_at(source, "min_scenarios", message)
    for level in sorted(set(range(2, rubric.top_level)) - {c.level for c in rubric.criteria}):
        message = f"Level {level} has no criterion, so it comes only with a higher level"
        yield problem_at(source, "dimensions", message)
    if all(dimension.id != ACCURACY for dimension in rubric.dimensions):
        message = (
            f"without a dimension named '{ACCURACY}', one passed trial counts as doing the work"
        )
        yield problem_at(source, "dimensions", message)


def _on_expressions(rubric: Rubric) -> Iterator[Problem]:
    for place, key, expression in expressions_of(rubric):
        for node in ast.walk(expression.tree):
            match node:
                case ast.BinOp(op=ast.Div(), right=ast.Name(id=flag)) if _is_flag(flag, rubric):
                    better = f"{{metric: {ast.unparse(node.left)}, per: {flag}, ...}}"
                    message = f"'{key}' is unknown in each trial in which '{flag}' is false"
                    yield problem_at(place, key, f"{message}; to divide sums, write {better}")
                case ast.Compare() if always_holds(node, rubric):
                    advice = "shares run from 0 to 1, as in 25%, and counts from 0"
                    yield problem_at(place, key, f"`{ast.unparse(node)}` always holds; {advice}")


def _is_flag(name: str, rubric: Rubric) -> bool:
    return name in rubric.metrics and rubric.metrics[name].unit == "flag"


def _on_criterion(criterion: Criterion, rubric: Rubric) -> Iterator[Problem]:
    name, stat, entry, limit = (
        criterion.metric,
        criterion.stat,
        criterion.entry,
        criterion.threshold,
    )
    metric, capped = rubric.metrics[name], criterion.at_most is not None
    key, other = ("at_most", "at_least") if capped else ("at_least", "at_most")
    wanted = _WANTED.get(name, -(metric.harm and metric.unit == "count" and bool(metric.compute)))
    least, most = span(name, rubric, {})
    if (limit >= most and not criterion.per) if capped else limit <= least:
        advice = f"write {limit:g}% if you mean that" if capped else f"did you mean {other}?"
        message = f"'{name}' {threshold_of(criterion)} always holds; {advice}"
        yield problem_at(entry, key, message)
    elif stat == "drop" and wanted < 0:
        message = f"a drop in '{name}' is an improvement; use a flag that is good when true"
        yield problem_at(entry, "stat", message)
    elif stat != "drop" and other not in entry and wanted == (1 if capped else -1):
        message = f"'{name}' {threshold_of(criterion)} rewards the worse agent"
        yield problem_at(entry, key, f"{message}; did you mean {other}?")
    if (
        metric.unit == "flag"
        and not criterion.per
        and (criterion.percentile or flatters(criterion, rubric))
    ):
        effect = ", and it is never met" if flatters(criterion, rubric) else ""
        message = f"'{name}' is true or false, so its {stat} makes no sense{effect}"
        yield problem_at(entry, "stat", f"{message}; leave `stat` out to judge its rate")
    if {"passed", "outcome"} & criterion.picks_by:
        message = "with this `where`, an agent can gain by failing; for a figure per success, write"
        yield problem_at(entry, "where", f"{message} `per: passed`")


def _is_looser(one: Criterion, other: Criterion) -> bool:
    def subject(c: Criterion) -> object:
        return c.metric, c.per, c.stat, getattr(c.where, "text", c.where)

    if subject(one) != subject(other):
        return False
    if one.at_least is not None and other.at_least is not None:
        return one.at_least < other.at_least
    return one.at_most is not None and other.at_most is not None and one.at_most > other.at_most


def threshold_of(criterion: Criterion) -> str:
    return f"at {'least' if criterion.at_most is None else 'most'} {criterion.threshold:g}"
