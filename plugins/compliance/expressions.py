"""CEL from control and scenario files. It is the user's own, so it runs in this process."""

from functools import cache
from typing import Any

from nfrspec.api import InputError, Json, problem_at
from nfrspec.plugins.kubernetes.model.objects import containers, pod_spec

_VARIABLES = ("object", "pod", "containers", "container", "related")


class ExpressionError(Exception):
    """An expression does not compile, or ends in an error such as an absent field."""


def variables(obj: Json, related: list[Json]) -> Json:
    pod = pod_spec(obj) or {}
    return {"object": obj, "pod": pod, "containers": containers(pod), "related": related}


def value_of(expression: str, data: Json) -> Any:
    from cel_expr_python import cel

    try:
        result = _compiled(expression).eval(data=data)
        value = result.plain_value()
    except (RuntimeError, SystemError) as error:
        raise ExpressionError(str(error)) from error
    if result.type() == cel.Type.ERROR:
        raise ExpressionError(value.partition(": ")[2] or value)
    return value


def holds(expression: str, data: Json) -> bool:
    """As in Kubernetes' admission policies, an error is no pass."""
    try:
        return value_of(expression, data) is True
    except ExpressionError:
        return False


def require_cel(node: Any, key: str) -> None:
    try:
        _compiled(node[key])
    except RuntimeError as error:
        reason = str(error).splitlines()[0].partition("<input>:")[2] or str(error)
        raise InputError(problem_at(node, key, f"this is not valid CEL, at {reason}")) from error


@cache
def _compiled(expression: str) -> Any:
    return _environment().compile(expression)


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    return cel.NewEnv(
        variables=dict.fromkeys(_VARIABLES, cel.Type.DYN),
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
    )
