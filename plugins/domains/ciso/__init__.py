"""Compliance work: assess a control, fix its violations, or write a policy for it."""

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
from nfrspec.plugins.kubernetes.domain import CLUSTER_OPTION
from nfrspec.plugins.support.sandbox.bubblewrap import SANDBOX_OPTION

LITE_SCORES = {
    "required_files_exist": "ITBench-Lite: fetch.sh and policy.rego were handed in.",
    "fetch_generates_data": "ITBench-Lite: fetch.sh succeeded within 60 s, and wrote JSON.",
    "violation_detection": "ITBench-Lite: the policy's result is false on the violating objects.",
    "compliance_validation": "ITBench-Lite: the policy's result is true on the compliant objects.",
}
_CONTROLS = {"type": "string", "description": "A file of your own controls, or a folder of them."}
_HOST = object_schema(
    {
        "inventory": {"type": "string", "description": "An Ansible inventory of one host."},
        "key": {"type": "string", "description": "The private key with which to reach it."},
    },
    "inventory",
) | {"description": "Your own host, for assess-host scenarios. Default: a generated one."}


def _create(options: Json) -> Domain:
    from nfrspec.plugins.domains.ciso.domain import Ciso

    return Ciso(options)


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    schema = object_schema(
        SCENARIO_SOURCES
        | CLUSTER_OPTION
        | {"vary": VARY_OPTION, "controls": _CONTROLS, "sandbox": SANDBOX_OPTION, "host": _HOST}
    )
    return [
        Factory("ciso", "Compliance with CIS controls, on clusters and hosts.", _create, schema)
    ]


@hookimpl
def nfrspec_metrics() -> Iterable[Metric]:
    return [Metric(name, "flag", definition) for name, definition in LITE_SCORES.items()]


@hookimpl
def nfrspec_programs() -> Iterable[Program]:
    return [
        Program("opa", "OPA's own verdicts on Rego policies, in place of regopy's", "opa"),
        Program(
            "kyverno",
            "Kyverno's own verdicts, in place of the built-in evaluator's",
            "kyverno-cli",
            by_default=False,  # It needs seconds of CPU for each policy.
        ),
    ]
