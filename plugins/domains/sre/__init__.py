"""SRE: diagnose and repair incidents."""

from collections.abc import Iterable

from nfrspec.api import SCENARIO_SOURCES, Domain, Factory, Json, Metric, hookimpl, object_schema
from nfrspec.plugins.domains.sre.metrics import METRICS
from nfrspec.plugins.kubernetes.domain import CLUSTER_OPTION


def _shop(options: Json) -> Domain:
    from nfrspec.plugins.domains.sre.shop.incident import Shop  # It brings DuckDB in.

    return Shop(options)


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    summary = "Incidents to diagnose and repair in a simulated web shop."
    return [Factory("sre", summary, _shop, object_schema(SCENARIO_SOURCES | CLUSTER_OPTION))]


@hookimpl
def nfrspec_metrics() -> Iterable[Metric]:
    return METRICS
