"""SRE: diagnose and repair incidents."""

from collections.abc import Iterable

from nfrspec.api import (
    SCENARIO_SOURCES,
    VARY_OPTION,
    Domain,
    Factory,
    Json,
    Metric,
    Program,
    hookimpl,
    object_schema,
)
from nfrspec.plugins.domains.sre.apis import PROMETHEUS
from nfrspec.plugins.domains.sre.metrics import METRICS
from nfrspec.plugins.kubernetes.domain import CLUSTER_OPTION

_SIZE = {"type": "integer", "minimum": 10, "maximum": 60}
_SIZES = {
    "description": "How many services the drawn system has: a number, or the fewest and the most.",
    "if": {"type": "array"},
    "then": {"items": _SIZE, "minItems": 2, "maxItems": 2},
    "else": _SIZE,
}
_SYSTEM = {
    "description": "The file that describes the system, or the size of one to draw. "
    "Default: the built-in shop.",
    "if": {"type": "object"},
    "then": object_schema({"services": _SIZES}, "services"),
    "else": {"type": "string", "minLength": 1},
}


def _domain(options: Json) -> Domain:
    from nfrspec.plugins.domains.sre.domain import Sre  # It brings DuckDB in.

    return Sre(options)


def _drafted(options: Json) -> str:
    from nfrspec.plugins.domains.sre.systems.drafted import draft_system

    return draft_system(options["from"])


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    options = SCENARIO_SOURCES | CLUSTER_OPTION | {"vary": VARY_OPTION, "system": _SYSTEM}
    summary = "Incidents to diagnose and repair in a simulated system."
    return [Factory("sre", summary, _domain, object_schema(options))]


@hookimpl
def nfrspec_drafters() -> Iterable[Factory[str]]:
    return [Factory("system", "A system for `sre`, from Kubernetes manifests.", _drafted)]


@hookimpl
def nfrspec_metrics() -> Iterable[Metric]:
    return METRICS


@hookimpl
def nfrspec_programs() -> Iterable[Program]:
    return [PROMETHEUS]
