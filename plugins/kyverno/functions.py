"""The functions that Kyverno adds to JMESPath."""

import base64
import hashlib
import json
import math
import operator
import posixpath
import re
import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import regex
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from nfrspec.api import InputError, Json, Ungraded, parse_yaml, plain
from nfrspec.plugins.kubernetes.model.quantities import quantity, quantity_text
from nfrspec.plugins.kyverno.budget import STEPS, spend, spend_on_text, weighed
from nfrspec.plugins.kyverno.values import (
    COMPARISONS,
    duration,
    duration_text,
    is_number,
    number,
    text,
    version,
    wildcard,
)

_STANDARD = Functions()
_UNSUPPORTED = re.compile(r"time_\w+|random|x509_decode|is_external_url|image_normalize")
_NOT_IN_RE2 = re.compile(r"\(\?<?[=!>]|\\[1-9]")
_REGEX_SECONDS = 1.0


def call(name: str, arguments: list[Any]) -> Any:
    if _UNSUPPORTED.fullmatch(name):
        raise Ungraded(f"the JMESPath function {name}() is not supported")
    try:
        if name not in _FUNCTIONS:
            return _STANDARD.call_function(name, arguments)
        kinds, function = _FUNCTIONS[name]
        if not all(isinstance(a, kind) for a, kind in zip(arguments, kinds, strict=True)):
            raise TypeError("an argument has the wrong type")
        return function(*arguments)
    except (ValueError, TypeError, LookupError, ArithmeticError, InputError, regex.error) as error:
        raise JMESPathError(f"{name}(): {error}") from error
    except TimeoutError:
        # Kyverno's regular expressions take linear time, so this one is ours to answer for.
        raise Ungraded(f"the regular expression {arguments[0]} backtracks too much") from None


def compile_regex(pattern: str) -> Any:
    """Compile what Go's RE2 would take. Use the result with a timeout."""
    spend(len(pattern))
    if _NOT_IN_RE2.search(pattern.replace("\\\\", "").replace("\\(", "")):
        raise ValueError("lookarounds and backreferences are not allowed")
    if math.prod(int(n) or 1 for n in re.findall(r"\{(\d{1,9})", pattern)) > 100_000:
        raise Ungraded(f"the regular expression {pattern} repeats too much")
    return regex.compile(pattern, regex.ASCII)


def _timed(method: Callable[..., Any], *arguments: Any) -> Any:
    """Backtracking has no steps to count, so charge for its time, or a loop could repeat it."""
    start = time.thread_time()
    result = method(*arguments, timeout=_REGEX_SECONDS)
    spend(int((time.thread_time() - start) / (2 * _REGEX_SECONDS) * STEPS))
    return result


def _regex_match(pattern: str, value: Any) -> bool:
    return bool(_timed(compile_regex(pattern).search, text(value)))


def _regex_replace(expand: bool, pattern: str, value: Any, replacement: Any) -> Any:
    def group(found: Any, reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        groups = {str(i): found[i] for i in range(len(found))} | found.groupdict()
        return weighed((groups.get(name) or "") if name else "$")

    def replace(found: Any) -> str:
        new = weighed(text(replacement))
        return re.sub(r"\$(?:(\w+)|\{(\w+)\}|\$)", partial(group, found), new) if expand else new

    return _timed(compile_regex(pattern).sub, replace, text(value))


def _replace(value: str, old: str, new: str, times: float = -1) -> str:
    spend_on_text(value.count(old) * len(new))
    return value.replace(old, new, int(times))


def _join(glue: str, parts: list[str]) -> str:
    spend_on_text(len(glue) * len(parts))
    return glue.join(parts)


def _operand(value: Any) -> tuple[str, Fraction]:
    readings = [("number", number)] if is_number(value) else []
    for kind, parse in readings or [("quantity", quantity), ("duration", duration)]:
        if (amount := parse(value)) is not None:
            return kind, amount
    raise ValueError(f"{text(value)} is not a number, a quantity or a duration")


def _calculate(operation: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Like kinds add and divide. A plain number also scales the other kinds."""
    (kind, left), (other, right) = _operand(first), _operand(second)
    if operation is operator.mul and "number" in (kind, other):
        kind = other if kind == "number" else kind
    elif operation is operator.truediv and other in (kind, "number"):
        kind = "number" if other == kind else kind
    elif kind != other or operation is operator.mul:
        raise TypeError(f"cannot combine a {kind} with a {other}")
    result = operation(left, right)
    if kind == "quantity":
        return quantity_text(result, binary="i" in text(first) + text(second))
    return duration_text(result) if kind == "duration" else float(result)


def _remainder(left: Fraction, right: Fraction) -> Fraction:
    if left.denominator != 1 or right.denominator != 1:
        raise ValueError("needs whole numbers")
    return left - right * int(left / right)


def _round(value: float, places: float) -> float:
    shift = 10.0**places
    return math.copysign(math.floor(abs(value) * shift + 0.5) / shift, value)


def _semver_compare(value: str, ranges: str) -> bool:
    def within(sign: str, bound: str) -> bool:
        if (limit := version(bound)) is None:
            raise Ungraded(f"the version range '{ranges}' is not supported")
        return COMPARISONS[sign](version(value) or version("0.0.0"), limit)

    return any(
        all(within(*term) for term in re.findall(r"([<>=!]*)\s*([^\s<>=!]+)", choice))
        for choice in ranges.split("||")
    )


def _lookup(collection: Any, key: Any) -> Any:
    if isinstance(collection, list) and not is_number(key):
        raise TypeError("a list needs a number for its index")
    return (dict(enumerate(collection)) if isinstance(collection, list) else collection).get(key)


def _items(collection: Json | list[Any], key: str, value: str) -> list[Json]:
    pairs = sorted(collection.items()) if isinstance(collection, dict) else enumerate(collection)
    return [{key: name, value: item} for name, item in pairs]


def _parse_yaml(source: str) -> Any:
    spend(len(source))
    return plain(weighed(next(iter(parse_yaml(source, "the text", legacy=True)), None)))


def _digest(algorithm: str, value: str) -> str:
    return hashlib.new(algorithm, value.encode(), usedforsecurity=False).hexdigest()


_NUMBER, _SCALAR = int | float, str | int | float
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "modulo": _remainder,
}
_FUNCTIONS: dict[str, tuple[tuple[Any, ...], Callable[..., Any]]] = {
    **{name: ((_SCALAR, _SCALAR), partial(_calculate, op)) for name, op in _ARITHMETIC.items()},
    **{name: ((str,), partial(_digest, name)) for name in ("md5", "sha1", "sha256")},
    "base64_decode": (
        (str,),
        lambda s: base64.b64decode(s, validate=True).decode(errors="replace"),
    ),
    "base64_encode": ((str,), lambda s: base64.b64encode(s.encode()).decode()),
    "compare": ((str, str), lambda a, b: (a > b) - (a < b)),
    "equal_fold": ((str, str), lambda a, b: a.lower() == b.lower()),
    "items": ((dict | list, str, str), _items),
    "join": ((str, list), _join),
    "label_match": ((dict, dict), lambda wanted, labels: wanted.items() <= labels.items()),
    "lookup": ((dict | list, _SCALAR), _lookup),
    "object_from_lists": (
        (list, list),
        lambda keys, values: {
            text(key): _lookup(values[i : i + 1], 0) for i, key in enumerate(keys)
        },
    ),
    "parse_json": ((str,), json.loads),
    "parse_yaml": ((str,), _parse_yaml),
    "path_canonicalize": ((str,), lambda s: s and posixpath.normpath(re.sub("/+", "/", s))),
    "pattern_match": ((str, _SCALAR), lambda pattern, value: wildcard(pattern, text(value))),
    "regex_match": ((str, _SCALAR), _regex_match),
    "regex_replace_all": ((str, _SCALAR, _SCALAR), partial(_regex_replace, True)),
    "regex_replace_all_literal": ((str, _SCALAR, _SCALAR), partial(_regex_replace, False)),
    "replace": ((str, str, str, _NUMBER), _replace),
    "replace_all": ((str, str, str), _replace),
    "round": ((_NUMBER, _NUMBER), _round),
    "semver_compare": ((str, str), _semver_compare),
    "split": ((str, str), lambda value, mark: value.split(mark) if mark else list(value)),
    "sum": ((list,), lambda values: reduce(partial(_calculate, operator.add), values)),
    "to_boolean": ((str,), lambda s: {"true": True, "false": False}[s.lower()]),
    "to_lower": ((str,), str.lower),
    "to_string": ((object,), text),
    "to_upper": ((str,), str.upper),
    "trim": ((str, str), str.strip),
    "trim_prefix": ((str, str), str.removeprefix),
    "truncate": ((str, _NUMBER), lambda value, length: value[: max(0, int(length))]),
}
