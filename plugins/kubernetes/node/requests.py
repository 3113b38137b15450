"""The requests that an API server passes on to nodes, and what the simulated ones answer."""

import re
from collections.abc import Mapping

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref, State
from nfrspec.plugins.kubernetes.node import usage
from nfrspec.plugins.kubernetes.node.applications import Applications
from nfrspec.plugins.kubernetes.node.logs import log_of

NO_SHELL = (
    "this cluster's nodes are simulated, so there is no container to run a command in or to "
    "connect to; use logs, describe, top and events"
)
_IN = r"(?:/namespaces/(?P<namespace>[^/]+))?"
_LOG = re.compile(rf"/api/v1{_IN}/pods/(?P<name>[^/]+)/log/?")
_SHELL = re.compile(
    rf"/api/v1{_IN}/(pods|services|nodes)/[^/]+/(exec|attach|portforward|proxy)\b.*"
)
_USAGE = re.compile(
    rf"/apis/{re.escape(usage.GROUP)}/{usage.VERSION}"
    rf"(?:{_IN}/(?P<plural>pods|nodes)(?:/(?P<name>[^/]+))?)?/?"
)


def is_for_a_node(method: str, path: str) -> bool:
    reads = method == "GET" and (_LOG.fullmatch(path) or _USAGE.fullmatch(path))
    return bool(reads or _SHELL.fullmatch(path))


def answer(
    path: str, query: Mapping[str, str], applications: Applications, state: State, now: float
) -> Json | bytes:
    if found := _LOG.fullmatch(path):
        if not (pod := state.get(Ref("Pod", found["namespace"] or "", found["name"]))):
            raise ApiError(404, f'pods "{found["name"]}" not found')
        return log_of(pod, query, applications, state, now)
    if not (found := _USAGE.fullmatch(path)):
        raise ApiError(400, NO_SHELL)
    if not found["plural"]:
        return usage.RESOURCES
    asked = found["plural"], found["namespace"] or "", found["name"] or ""
    return usage.usage_of(asked, query.get("labelSelector", ""), applications, state, now)
