"""The small, safe expression language of rubrics."""

import ast
import math
from collections.abc import Collection, Mapping
from typing import Any

from simpleeval import EvalWithCompoundTypes, InvalidExpression

from nfrspec.errors import InputError, unknown
from nfrspec.record import OUTCOMES, Missing

MAX_LENGTH = 1000

_FUNCTIONS = {"min": min, "max": max, "abs": abs}
_CONSTANTS = {"true": True, "false": False}
_SYNTAX = (
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.IfExp, ast.Load),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_ALLOWED = "metrics, numbers, quoted text, + - * /, comparisons, in, and, or, not, min, max and abs"


class _Unknown(Exception):
    def __init__(self, missing: Missing) -> None:
        self.missing = missing


class Expression:
    """An expression over one trial. `units` holds the names that it may use."""

    def __init__(self, text: str, units: Mapping[str, str]) -> None:
        self.text = text
        self._units = units
        if len(text) > MAX_LENGTH:
            raise InputError(f"an expression may have {MAX_LENGTH:,} characters at most")
        try:
            self._tree = ast.parse(" ".join(text.split()), mode="eval").body
            nodes = list(ast.walk(self._tree))
            called = {node.func for node in nodes if isinstance(node, ast.Call)}
            names = {n.id for n in nodes if isinstance(n, ast.Name) and n not in called}
            self.names: Collection[str] = sorted(names - set(_CONSTANTS))
            if strangers := [name for name in self.names if name not in units]:
                raise InputError(*(unknown("metric", name, units) for name in strangers))
            if not all(isinstance(node, _SYNTAX) for node in nodes):
                raise InputError(f"'{text}' may use only {_ALLOWED}")
            self.unit = self._unit(self._tree)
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
            if any(getattr(item, "id", "") == "outcome" for item in items):
                for word in (item.value for item in items if isinstance(item, ast.Constant)):
                    if word not in OUTCOMES:
                        raise InputError(unknown("outcome", str(word), filter(None, OUTCOMES)))
            return "flag"
        if isinstance(node, ast.IfExp):
            self._unit(node.test)
            return self._combined([node.body, node.orelse])
        if isinstance(node, ast.BoolOp):
            return self._combined(node.values)
        if isinstance(node, ast.Call):
            if getattr(node.func, "id", None) not in _FUNCTIONS:
                raise InputError(f"'{self.text}' may call only min, max and abs")
            self._combined(node.args)
        elif isinstance(node, ast.BinOp):
            self._combined([node.left, node.right])
        elif isinstance(node, ast.UnaryOp):
            self._combined([node.operand])
            return "flag" if isinstance(node.op, ast.Not) else "number"
        else:
            raise InputError(f"'{self.text}' has a list that does not follow `in`")
        return "number"

    def _combined(self, nodes: list[ast.expr]) -> str:
        units = {self._unit(node) for node in nodes}
        if "text" in units:
            raise InputError(f"'{self.text}' uses text where it can only be compared")
        return "flag" if units == {"flag"} else "number"

    def over(self, rows: Collection[Mapping[str, Any]]) -> list[Any]:
        """The value for each row; missing if it depends on a value that is."""
        row: Mapping[str, Any] = {}

        def look_up(node: ast.Name) -> Any:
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
                raise max(gaps, key=lambda gap: gap.missing.applies)
            return value

        evaluator.nodes[ast.BoolOp] = join
        values = []
        for row in rows:  # noqa: B007 (look_up reads it)
            try:
                value = evaluator.eval(self.text, self._tree)
                values.append(
                    Missing(f"{self.text} is not a number") if math.isnan(value) else value
                )
            except _Unknown as gap:
                values.append(gap.missing)
            except (ArithmeticError, TypeError, InvalidExpression) as error:
                values.append(Missing(f"{self.text}: {error}"))
        return values
