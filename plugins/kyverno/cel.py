"""`validate.cel`. It runs in native code, so only the child process of `confined` imports it."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_optional, ext_strings

from nfrspec.api import Json, Ungraded
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.kyverno.functions import compile_regex
from nfrspec.plugins.kyverno.matching import Request
from nfrspec.plugins.kyverno.results import InvalidPolicy, Outcome

# Names that Kubernetes gives a meaning and this module does not.
_UNSUPPORTED = re.compile(
    r"'(authorizer|params|url|isURL|ip|isIP|cidr|isCIDR|semver|isSemver|format|jsonpatch"
    r"|all|exists|existsOne|exists_one|transform\w+)[.']"
)
_REQUESTER = re.compile(r"\brequest\.\??(userInfo|uid|options|resource|request\w+|subResource)\b")
# Kubernetes finds no field in null or in a scalar, where this runtime reports an error.
_DIVERGENT = re.compile(
    r"Applying SELECT to non-message|No matching overloads found : _(\?\.|\[\?)"
)
# Kubernetes lets a value that is present stand for an optional one.
_NOT_OPTIONAL = re.compile(r"No matching overloads found : (or|orValue)\b")


class _Failure(Exception):
    """An expression ended in an error."""


def compile_rule(rule: Json) -> None:
    """Refuse a rule whose expressions do not compile, whether or not anything matches it."""
    settings = rule.get("validate", {}).get("cel", {})
    for entries in (rule.get("celPreconditions"), *map(settings.get, ("variables", "expressions"))):
        for entry in entries or ():
            _compile(entry["expression"])


def check_cel(rule: Json, request: Request) -> Outcome:
    """As in Kyverno, an expression that ends in an error fails the resource."""
    settings = rule["validate"]["cel"]
    variables: Json = {}
    data = {
        "object": request.resource,
        "oldObject": request.former,
        "request": request.review,
        "namespaceObject": request.namespace,
        "variables": variables,
    }
    outcomes = [_test(entry, data) for entry in rule.get("celPreconditions", ())]
    if False in outcomes:
        return "skip", "the CEL preconditions are not met"
    for entry in settings.get("variables", ()):
        # A variable in error is left out, so that only the expressions which need it fail.
        try:
            variables[entry["name"]] = _evaluate(entry["expression"], data)
        except _Failure:
            variables.pop(entry["name"], None)
    for entry in settings["expressions"]:
        outcome = _test(entry, data)
        outcomes.append(outcome or entry.get("message") or entry["expression"])
    return next((("fail", reason) for reason in outcomes if isinstance(reason, str)), ("pass", ""))


def _test(entry: Json, data: Json) -> bool | str:
    """True, false, or the error's text."""
    try:
        return _evaluate(entry["expression"], data) is True
    except _Failure as error:
        return str(error)


def _evaluate(expression: str, data: Json) -> Any:
    try:
        result = _compile(expression).eval(data=data)
        value = result.plain_value()
    except (RuntimeError, SystemError) as error:
        if "budget exceeded" in str(error):
            raise InvalidPolicy(f"the CEL expression {expression} loops too long") from error
        raise Ungraded(f"the value of the CEL expression {expression} is not supported") from error
    if result.type() != cel.Type.ERROR:
        return value
    if _NOT_OPTIONAL.search(value):
        raise Ungraded(f"orValue on what is not optional, in CEL {expression}, is not supported")
    if _DIVERGENT.search(value):
        raise Ungraded(f"selecting from null or a scalar, in CEL {expression}, is not supported")
    raise _Failure(value)


@cache
def _compile(expression: str) -> Any:
    if found := _REQUESTER.search(expression):
        raise Ungraded(f"{found[0]} is not supported in CEL")
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        reason = str(error).splitlines()[0].removeprefix("INVALID_ARGUMENT: ERROR: ")
        unknown_name = "undeclared reference" in reason and not _UNSUPPORTED.search(str(error))
        if unknown_name or "Syntax error" in reason:
            raise InvalidPolicy(f"the CEL expression {expression} is invalid: {reason}") from error
        raise Ungraded(f"the CEL expression {expression} is not supported: {reason}") from error


def _quantity(value: str) -> Json:
    """A quantity travels as a map, whose equality is that of its amount."""
    if (amount := quantity(value)) is None:
        raise ValueError(f"'{value}' is not a quantity")
    return {"quantity": str(amount)}


def _amount(value: Json | int) -> Fraction:
    return Fraction(value["quantity"] if isinstance(value, dict) else value)


def _compare(left: Json, right: Json | int) -> int:
    return (_amount(left) > _amount(right)) - (_amount(left) < _amount(right))


def _find_all(value: str, pattern: str) -> list[str]:
    return [found[0] for found in compile_regex(pattern).finditer(value)]


@cache
def _environment() -> Any:
    """Standard CEL, with the parts of Kubernetes' library that policies commonly use."""
    kinds = cel.Type
    flag, whole, string, anything = kinds.BOOL, kinds.INT, kinds.STRING, kinds.DYN
    amount, items = kinds.Map(string, anything), kinds.List(anything)
    # Name, result, parameters, implementation. A leading dot marks a method.
    library: list[tuple[str, Any, list[Any], Callable[..., Any]]] = [
        ("quantity", amount, [string], _quantity),
        ("isQuantity", flag, [string], lambda s: quantity(s) is not None),
        (".compareTo", whole, [amount, amount], _compare),
        (".isGreaterThan", flag, [amount, amount], lambda a, b: _compare(a, b) > 0),
        (".isLessThan", flag, [amount, amount], lambda a, b: _compare(a, b) < 0),
        (".sign", whole, [amount], lambda a: _compare(a, 0)),
        (".isInteger", flag, [amount], lambda a: _amount(a).denominator == 1),
        (".asInteger", whole, [amount], lambda a: int(a["quantity"])),
        (".asApproximateFloat", kinds.DOUBLE, [amount], lambda a: float(_amount(a))),
        (".add", amount, [amount, amount], lambda a, b: {"quantity": str(_amount(a) + _amount(b))}),
        (".sub", amount, [amount, amount], lambda a, b: {"quantity": str(_amount(a) - _amount(b))}),
        (".find", string, [string, string], lambda s, p: next(iter(_find_all(s, p)), "")),
        (".findAll", kinds.List(string), [string, string], _find_all),
        (".sum", anything, [items], sum),
        (".min", anything, [items], min),
        (".max", anything, [items], max),
        (".isSorted", flag, [items], lambda a: a == sorted(a)),
        ("sets.contains", flag, [items, items], lambda a, b: all(x in a for x in b)),
        ("sets.intersects", flag, [items, items], lambda a, b: any(x in a for x in b)),
        (
            "sets.equivalent",
            flag,
            [items, items],
            lambda a, b: all(x in a and x in b for x in a + b),
        ),
    ]
    return cel.NewEnv(
        variables=dict.fromkeys(
            ("object", "oldObject", "request", "namespaceObject", "variables"), anything
        ),
        extensions=[ext_optional.ExtOptional(), ext_strings.ExtStrings(), ext_lists.ExtLists()],
        functions=[
            cel.FunctionDecl(
                name.lstrip("."),
                [cel.Overload(name, result, parameters, is_member=name[0] == ".", impl=function)],
            )
            for name, result, parameters, function in library
        ],
    )
