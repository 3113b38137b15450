"""Compliance work: assess a control, fix its violations, or write a policy for it."""

from collections.abc import Iterable

from nfrspec.api import SCENARIO_SOURCES, Domain, Factory, Json, Program, hookimpl, object_schema
from nfrspec.plugins.kubernetes.domain import CLUSTER_OPTION
from nfrspec.plugins.sandbox import SANDBOX_OPTION


def _create(options: Json) -> Domain:
    from nfrspec.plugins.domains.ciso.domain import Ciso

    return Ciso(options)


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    schema = object_schema(SCENARIO_SOURCES | CLUSTER_OPTION | {"sandbox": SANDBOX_OPTION})
    return [Factory("ciso", "Compliance with the CIS Kubernetes Benchmark.", _create, schema)]


@hookimpl
def nfrspec_programs() -> Iterable[Program]:
    return [
        Program("opa", "OPA's own verdicts on Rego policies, in place of regopy's", "opa"),
        Program("kyverno", "Kyverno's own verdicts, in place of the built-in evaluator's"),
    ]
