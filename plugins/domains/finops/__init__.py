"""FinOps: tracing cost anomalies and rightsizing. The code loads only when a spec uses it."""

from collections.abc import Iterable

from nfrspec.api import (
    SCENARIO_SOURCES,
    VARY_OPTION,
    Domain,
    Factory,
    Json,
    Metric,
    hookimpl,
    object_schema,
)
from nfrspec.plugins.kubernetes.domain import CLUSTER_OPTION

_PROXIMITY = "1 - |observed - optimal| / optimal for {}, at least 0; the mean over workloads."
_SHARES = {
    "resource_precision": "Resources named that are causes of the cost anomaly.",
    "resource_recall": "Causes of the cost anomaly that are named.",
    "resource_f1": "The harmonic mean of resource precision and recall.",
    "cost_proximity": _PROXIMITY.format("the cost of what is reserved"),
    "efficiency_proximity": _PROXIMITY.format("peak use over what is reserved"),
}


def _finops(options: Json) -> Domain:
    from nfrspec.plugins.domains.finops.domain import FinOps

    return FinOps(options)


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    summary = "Cost anomalies in generated or real bills, and rightsizing on a cluster."
    schema = object_schema(SCENARIO_SOURCES | CLUSTER_OPTION | {"vary": VARY_OPTION})
    return [Factory("finops", summary, _finops, schema)]


@hookimpl
def nfrspec_metrics() -> Iterable[Metric]:
    return [Metric(name, "share", definition) for name, definition in _SHARES.items()]
