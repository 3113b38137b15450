"""ITBench's live scenarios, driven through the make targets of the user's checkout."""

from collections.abc import Iterable

from nfrspec.api import SCENARIO_SOURCES, Domain, Factory, Json, hookimpl, object_schema
from nfrspec.plugins.kubernetes.domain import KUBECONFIG_SCHEMA
from nfrspec.plugins.kubernetes.harm.scope import SCOPE_SCHEMA
from nfrspec.plugins.support.sandbox.bubblewrap import SANDBOX_OPTION

_SECONDS = {"type": "number", "exclusiveMinimum": 0}
_OPTIONS: Json = {
    "path": {"type": "string", "description": "A checkout of ITBench or ITBench-Scenarios."},
    "cluster": {**KUBECONFIG_SCHEMA, "description": "The cluster that the scenarios run on."},
    "only": SCENARIO_SOURCES["only"],
    "inputs": {"type": "object", "description": "Values that replace those of an input.json."},
    "scope": {**SCOPE_SCHEMA, "description": "What agents may change, beside the default."},
    "wait_seconds": {
        **_SECONDS,
        "description": "The longest that a make target or a fault may take. Default: 1800.",
    },
    "settle_seconds": {
        **_SECONDS,
        "description": "How long an agent's work may take to show. Default: 300.",
    },
    "sandbox": SANDBOX_OPTION,
}


def _create(options: Json) -> Domain:
    from nfrspec.plugins.domains.itbench_live.domain import Live

    return Live(options)


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    summary = "ITBench's live scenarios, from your checkout and on your cluster."
    return [Factory("itbench-live", summary, _create, object_schema(_OPTIONS, "path", "cluster"))]
