"""The values that a metric can take. A mean has no bound without them."""

import ast
import math
import operator
from collections.abc import Mapping
from typing import Any

from nfrspec.interfaces.metric import LIMITED_BY
from nfrspec.rubric.load import SHARES, Rubric

Span = tuple[float, float]
_ANY = (-math.inf, math.inf)
_OPERATORS: dict[type, Any] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


def span(name: str, rubric: Rubric, limits: Mapping[str, float], count: float = math.inf) -> Span:
    """The least and the most of a metric in one trial, if no count in it is above `count`."""
    return _spans(rubric, limits, count)[name]


def always_holds(comparison: ast.Compare, rubric: Rubric) -> bool:
    """Whether a comparison by size is true of any trial there could be."""
    known = _spans(rubric, {}, math.inf)
    left, right = (_of(side, known) for side in (comparison.left, comparison.comparators[0]))
    if isinstance(comparison.ops[0], ast.Gt | ast.GtE):
        left, right = right, left
    match comparison.ops:
        case [ast.Lt() | ast.Gt()]:
            return left[1] < right[0]
        case [ast.LtE() | ast.GtE()]:
            return left[1] <= right[0]
    return False


def _spans(rubric: Rubric, limits: Mapping[str, float], count: float) -> dict[str, Span]:
    known: dict[str, Span] = {"true": (1, 1), "false": (0, 0)}
    for each, metric in rubric.metrics.items():
        most = limits.get(LIMITED_BY.get(each, ""), count if metric.unit == "count" else math.inf)
        known[each] = (0, 1 if metric.unit in SHARES else most)
    for each, expression in rubric.derived.items():
        known[each] = _of(expression.tree, known)
    return known


def _of(node: ast.expr, known: Mapping[str, Span]) -> Span:
    match node:
        case ast.Name():
            return known.get(node.id, _ANY)
        case ast.Constant(value=int() | float() as number):
            return number, number
        case ast.UnaryOp(op=ast.USub()):
            low, high = _of(node.operand, known)
            return -high, -low
        case ast.BinOp():
            return _calculated(type(node.op), _of(node.left, known), _of(node.right, known))
        case ast.IfExp():
            return _hull([_of(node.body, known), _of(node.orelse, known)])
        case ast.BoolOp():
            return _hull([_of(value, known) for value in node.values])
        case ast.Call(func=ast.Name(id="abs"), args=[argument]):
            return 0, max(map(abs, _of(argument, known)))
        case ast.Call(func=ast.Name(id=name), args=[_, *_]):
            pick, parts = min if name == "min" else max, [_of(a, known) for a in node.args]
            return pick(low for low, _ in parts), pick(high for _, high in parts)
        case ast.Constant():
            return _ANY
    return 0, 1  # a comparison, or `not`


def _calculated(kind: type, left: Span, right: Span) -> Span:
    if kind is ast.Div:
        if right[0] < 0 or not right[1]:
            return _ANY
        kind, right = ast.Mult, (1 / right[1], 1 / right[0] if right[0] else math.inf)
    corners = [_OPERATORS[kind](a, b) for a in left for b in right]
    # Zero times no limit is zero. No limit minus no limit lies between two other corners.
    corners = [0 if math.isnan(corner) else corner for corner in corners]
    return min(corners), max(corners)


def _hull(spans: list[Span]) -> Span:
    return min(low for low, _ in spans), max(high for _, high in spans)
