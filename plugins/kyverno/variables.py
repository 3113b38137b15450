"""Fills in `{{ variables }}`, with Kyverno's dialect of JMESPath."""

import json
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from nfrspec.api import Json, Ungraded
from nfrspec.plugins.kyverno.budget import spend, spend_on_text, weighed
from nfrspec.plugins.kyverno.functions import call
from nfrspec.plugins.kyverno.results import RuleError
from nfrspec.plugins.kyverno.values import COMPARISONS, is_number, text

VARIABLE = re.compile(r"(?<!\\)\{\{((?:\{[^{}]*\}|[^{}])*)\}\}")
_REFERENCE = re.compile(r"(?<!\\)\$\([^ ()]+\)")
# The parts of a request that depend on who sends it, and how.
_UNKNOWN = re.compile(
    r"\b(request\.(userInfo|roles|clusterRoles|uid|options|resource|request\w+|subResource)"
    r"|serviceAccountName(space)?)\b(?<!\.serviceAccountName)"
)
_QUOTED = re.compile(r"""(['"`])((?:\\.|(?!\1)[^\\])*)\1""", re.DOTALL)
_ORDERS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}


class _Missing(JMESPathError):
    """A mapping lacks a key. Standard JMESPath would give null."""


def substitute(node: Any, scope: Json) -> Any:
    """Text that is one variable becomes that variable's value, whatever its type."""
    spend()
    if isinstance(node, dict):
        return {text(substitute(key, scope)): substitute(v, scope) for key, v in node.items()}
    if isinstance(node, list):
        return [substitute(item, scope) for item in node]
    if isinstance(node, str) and (found := _REFERENCE.search(node)):
        raise Ungraded(f"the reference {found[0]} is not supported")
    while isinstance(node, str) and (found := VARIABLE.search(node)):  # innermost first
        spend_on_text(len(node))
        value = search(found[1], scope)
        node = value if found[0] == node else node.replace(found[0], text(value), 1)
    return node.replace("\\{{", "{{").replace("\\$(", "$(") if isinstance(node, str) else node


@lru_cache(maxsize=1024)
def parse(expression: str) -> Any:
    tree = jmespath.compile(expression).parsed
    for mark, content in _QUOTED.findall(expression):
        if mark == "`":  # the library would take a bare word here for a string
            json.loads(content.replace("\\`", "`"))
    return tree


def search(expression: str, data: Any) -> Any:
    expression = expression.strip()
    if expression == "@" or expression.startswith("-") or _UNKNOWN.search(expression):
        raise Ungraded(f"the variable {{{{ {expression} }}}} is not supported")
    spend(len(expression) // 4)
    try:
        result = weighed(_Interpreter().strictly(parse(expression), data))
        json.dumps(result)
    except ValueError as error:  # a JMESPathError, or a slice with a step of zero
        raise RuleError(f"cannot resolve {expression}: {error}") from error
    except TypeError as error:  # it gave a `&reference`, or all variables at once
        raise Ungraded(f"the value of {{{{ {expression} }}}} is not supported") from error
    return result


def with_context(scope: Json, entries: list[Json]) -> Json:
    """Add context entries. Like Kyverno, load each only when something asks for it."""
    for entry in entries:
        spend(1 + len(scope) // 16)
        if "." in entry["name"]:
            raise Ungraded(f"the dotted context name '{entry['name']}' is not supported")
        scope = {**scope, entry["name"]: _loader(entry, scope)}
    return scope


def _loader(entry: Json, scope: Json) -> Callable[[], Any]:
    @cache
    def load() -> Any:
        if "variable" not in entry:
            raise Ungraded(f"context.{min(entry.keys() - {'name'})} is not supported")
        variable = substitute(entry["variable"], scope)
        value, default = variable.get("value"), variable.get("default")
        if path := variable.get("jmesPath"):
            try:
                value = search(text(path), scope if value is None else value)
            except RuleError:
                if default is None:
                    raise
                value = None
        if value is None and default is None:
            raise RuleError(f"the variable {entry['name']} is null and has no default")
        return default if value is None else value

    return load


class _Interpreter(TreeInterpreter):
    """A missing key is an error, except inside an operator, a projection or a multi-select."""

    def visit(self, node: Any, value: Any) -> Any:
        """Evaluate an operand. The methods below ask `strictly` where a key must exist."""
        try:
            return self.strictly(node, value)
        except _Missing:
            return None

    def strictly(self, node: Any, value: Any) -> Any:
        spend()
        result = super().visit(node, value)
        return weighed(result) if node["type"].startswith(("multi_select", "function")) else result

    def visit_field(self, node: Any, value: Any) -> Any:
        if not isinstance(value, dict):
            return None
        if node["value"] not in value:
            raise _Missing(f"unknown key '{node['value']}'")
        found = value[node["value"]]
        return found() if callable(found) else found

    def visit_subexpression(self, node: Any, value: Any) -> Any:
        for child in node["children"]:
            value = self.strictly(child, value)
        return value

    visit_index_expression = visit_pipe = visit_subexpression

    def visit_comparator(self, node: Any, value: Any) -> Any:
        left, right = (weighed(self.visit(child, value)) for child in node["children"])
        if node["value"] in _ORDERS:
            comparable = is_number(left) and is_number(right)
            return COMPARISONS[_ORDERS[node["value"]]](left, right) if comparable else None
        equal = left == right and isinstance(left, bool) == isinstance(right, bool)
        return equal == (node["value"] == "eq")

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        arguments, missing = [], None
        for child in node["children"]:
            try:
                arguments.append(weighed(self.strictly(child, value)))
            except _Missing as error:
                arguments.append(None)
                missing = error
        result = call(node["value"], arguments)
        if missing:  # the function takes null, and Kyverno does not document which of the two wins
            raise Ungraded(f"{node['value']}() of an {missing} is not supported")
        return result

    def _over(self, node: Any, value: Any, project: Callable[[Any, Any], Any]) -> Any:
        """Flattening, filtering and `*` give null when their left side has any error."""
        left, *others = node["children"]
        try:
            base = self.visit(left, value)
        except JMESPathError:
            return None
        return project({"children": [{"type": "literal", "value": base}, *others]}, value)

    def visit_flatten(self, node: Any, value: Any) -> Any:
        return self._over(node, value, super().visit_flatten)

    def visit_filter_projection(self, node: Any, value: Any) -> Any:
        return self._over(node, value, super().visit_filter_projection)

    def visit_value_projection(self, node: Any, value: Any) -> Any:
        return self._over(node, value, super().visit_value_projection)
