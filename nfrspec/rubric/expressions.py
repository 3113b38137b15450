"""The small, safe expression language of rubrics."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from simpleeval import EvalWithCompoundTypes, InvalidExpression

from nfrspec.base.errors import InputError, unknown
from nfrspec.record.events import OUTCOMES, Missing
from nfrspec.rubric.quantities import QUANTITY, value_of
from nfrspec.rubric.writes import FIELDS, Filters

MAX_LENGTH = 1000
# Suites spell difficulty in two ways, and a rubric means both.
SAME_DIFFICULTY = {"low": "easy", "high": "hard"}

_FUNCTIONS = {"min": min, "max": max, "abs": abs}
_CONSTANTS = {"true": True, "false": False}
_SYNTAX = (
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.IfExp, ast.Load),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_ALLOWED = "metrics, numbers, quoted text, + - * /, comparisons, in, and, or, not, min, max and abs"
_QUOTED_OR_QUANTITY = re.compile(rf"""'[^']*'|"[^"]*"|{QUANTITY.pattern}""")


@dataclass(frozen=True)
class Unearned(Missing):
    """A value that only a passed trial has, such as a latency. In a sum, it earns nothing."""


class _Unknown(Exception):
    def __init__(self, missing: Missing) -> None:
        self.missing = missing


class Expression:
    """An expression over one trial. `units` holds the names that it may use."""

    def __init__(self, text: str, units: Mapping[str, str]) -> None:
        self.text = text
        self._units = dict(units)
        self.writes: dict[str, Filters] = {}  # each call of `writes`, by the name that it goes by
        self.mentions: list[tuple[str, str, bool]] = []  # label, text, and whether it is all of it
        if len(text) > MAX_LENGTH:
            raise InputError(f"an expression may have {MAX_LENGTH:,} characters at most")
        try:
            source = _QUOTED_OR_QUANTITY.sub(_as_number, " ".join(text.split()))
            self.tree: ast.expr = _Writes(self.writes).visit(ast.parse(source, mode="eval")).body
            self._units |= dict.fromkeys(self.writes, "count")
            nodes = list(ast.walk(self.tree))
            called = {node.func for node in nodes if isinstance(node, ast.Call)}
            names = {n.id for n in nodes if isinstance(n, ast.Name) and n not in called}
            self.names: Collection[str] = sorted(names - set(_CONSTANTS))
            if strangers := [name for name in self.names if name not in self._units]:
                raise InputError(*(_about_stranger(name, units) for name in strangers))
            if not all(isinstance(node, _SYNTAX) for node in nodes):
                raise InputError(f"'{text}' may use only {_ALLOWED}")
            self.unit = self._unit(self.tree)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            hint = "; to compare, write ==" if " = " in text else f"; it may use {_ALLOWED}"
            raise InputError(f"cannot read the expression '{text}'{hint}") from error

    def _unit(self, node: ast.expr) -> str:
        """Tell flags, numbers and text apart, and refuse what mixes text with numbers."""
        if isinstance(node, ast.Name):
            return "flag" if node.id in _CONSTANTS else self._units[node.id]
        if isinstance(node, ast.Constant):
            kinds = {bool: "flag", int: "number", float: "number", str: "text"}
            if type(node.value) not in kinds:
                raise ValueError(node.value)
            return kinds[type(node.value)]
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            items = [item for side in sides for item in getattr(side, "elts", [side])]
            if len({self._unit(item) == "text" for item in items}) > 1:
                raise InputError(f"'{self.text}' compares text with a number or flag")
            self._note_mentions(node)
            return "flag"
        if isinstance(node, ast.IfExp):
            self._unit(node.test)
            return self._combined([node.body, node.orelse])
        if isinstance(node, ast.BoolOp):
            return self._combined(node.values)
        if isinstance(node, ast.Call):
            if getattr(node.func, "id", None) not in _FUNCTIONS:
                raise InputError(f"'{self.text}' may call only min, max, abs and writes")
            self._combined(node.args)
        elif isinstance(node, ast.BinOp):
            self._combined([node.left, node.right])
        elif isinstance(node, ast.UnaryOp):
            self._combined([node.operand])
            return "flag" if isinstance(node.op, ast.Not) else "number"
        else:
            raise InputError(f"'{self.text}' has a list that does not follow `in`")
        return "number"

    def _note_mentions(self, node: ast.Compare) -> None:
        sides = [node.left, *node.comparators]
        for operator, *pair in zip(node.ops, sides, sides[1:], strict=False):
            for name, other in (pair, pair[::-1]):
                if not isinstance(name, ast.Name) or self._units.get(name.id) != "text":
                    continue
                whole = name is pair[0] or not isinstance(operator, ast.In | ast.NotIn)
                for item in getattr(other, "elts", [other]):
                    if isinstance(item, ast.Constant):
                        word = str(item.value)
                        if name.id == "outcome" and word not in OUTCOMES:
                            raise InputError(unknown("outcome", word, filter(None, OUTCOMES)))
                        if name.id == "difficulty":
                            item.value = word = SAME_DIFFICULTY.get(word, word)
                        self.mentions.append((name.id, word, whole))

    def _combined(self, nodes: list[ast.expr]) -> str:
        units = {self._unit(node) for node in nodes}
        if "text" in units:
            raise InputError(f"'{self.text}' uses text where it can only be compared")
        return "flag" if units == {"flag"} else "number"

    def _is_flag(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return self._units.get(node.id) == "flag"
        return isinstance(node, ast.Compare | ast.BoolOp | ast.UnaryOp)

    def over(self, rows: Iterable[Mapping[str, Any]]) -> list[Any]:
        """The value for each row; missing if it depends on a value that is."""
        row: Mapping[str, Any] = {}

        def look_up(node: ast.Name) -> Any:
            if node.id == "difficulty":
                return SAME_DIFFICULTY.get(row[node.id], row[node.id])
            value = _CONSTANTS[node.id] if node.id in _CONSTANTS else row[node.id]
            if isinstance(value, Missing):
                raise _Unknown(value)
            return value

        evaluator = EvalWithCompoundTypes(functions=dict(_FUNCTIONS), names=look_up)

        def join(node: ast.BoolOp) -> Any:
            """One false operand settles `and`, and a true one `or`, whatever else is unknown."""
            gaps, value = [], None
            for operand in node.values:
                try:
                    value = evaluator.eval(self.text, operand)
                except _Unknown as gap:
                    gaps.append(gap)
                else:
                    if bool(value) == isinstance(node.op, ast.Or):
                        return value
            if gaps:
                raise max(gaps, key=lambda g: (g.missing.applies, isinstance(g.missing, Unearned)))
            return value

        def earned(node: ast.expr) -> Any:
            try:
                return evaluator.eval(self.text, node)
            except _Unknown as gap:
                if isinstance(gap.missing, Unearned) and self._is_flag(node):
                    return False
                raise

        def calculate(node: ast.BinOp) -> Any:
            return evaluator.operators[type(node.op)](earned(node.left), earned(node.right))

        def choose(node: ast.IfExp) -> Any:
            return evaluator.eval(self.text, node.body if earned(node.test) else node.orelse)

        evaluator.nodes |= {ast.BoolOp: join, ast.BinOp: calculate, ast.IfExp: choose}
        values = []
        for row in rows:  # noqa: B007 (look_up reads it)
            try:
                value = evaluator.eval(self.text, self.tree)
                values.append(
                    Missing(f"{self.text} is not a number") if math.isnan(value) else value
                )
            except _Unknown as gap:
                values.append(gap.missing)
            except (ArithmeticError, TypeError, InvalidExpression) as error:
                values.append(Missing(f"{self.text}: {error}"))
        return values


def _as_number(match: re.Match[str]) -> str:
    return match[0] if match[0][0] in "'\"" else repr(value_of(match))


def _about_stranger(name: str, units: Mapping[str, str]) -> str:
    if name in FIELDS:
        example = f'writes({name}="...") == 0'
        return f"an action has a {name}, and a trial has none; to forbid one, write `{example}`"
    return unknown("metric", name, units)


class _Writes(ast.NodeTransformer):
    """Turns each call of `writes` into the name of a metric, which is its own text."""

    def __init__(self, found: dict[str, Filters]) -> None:
        self._found = found

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if getattr(node.func, "id", "") != "writes":
            return self.generic_visit(node)
        if node.args:
            raise InputError('`writes` takes names with values, as in writes(namespace="shop")')
        name = ast.unparse(node)
        self._found[name] = dict(map(_filter, node.keywords))
        return ast.Name(name, ast.Load())


def _filter(keyword: ast.keyword) -> tuple[str, list[str] | bool]:
    field, written = str(keyword.arg), ast.unparse(keyword.value)
    if field == "unapproved":
        if written.lower() not in _CONSTANTS:
            raise InputError(f"`unapproved` is true or false, not {written}")
        return field, _CONSTANTS[written.lower()]
    if field not in FIELDS:
        raise InputError(unknown("filter", field, [*FIELDS, "unapproved"]))
    items = getattr(keyword.value, "elts", [keyword.value])
    patterns = [getattr(item, "value", None) for item in items]
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError(f"`{field}` takes quoted text, or a list of it, not {written}")
    return field, list(map(str, patterns))
