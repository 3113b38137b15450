"""Small policies and resources. YAML text is accepted wherever a mapping is."""

import asyncio

import yaml

from nfrspec.plugins.kyverno import evaluate


def data(value):
    return yaml.safe_load(value) if isinstance(value, str) else value


def rule(validate, kinds=("Pod",), **fields):
    match = {"any": [{"resources": {"kinds": list(kinds)}}]}
    fields = {key: data(value) for key, value in fields.items() if key != "name"} | {
        "name": fields.get("name", "check")
    }
    return {"match": match, "validate": data(validate), **fields}


def policy(*rules, **spec):
    return {
        "apiVersion": "kyverno.io/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "sample"},
        "spec": {"rules": list(rules), **spec},
    }


def pod(spec="{}", **metadata):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop", **metadata},
        "spec": {"containers": [{"name": "app", "image": "nginx:1.27"}], **data(spec)},
    }


def controller(kind, template):
    spec = {"template": {key: template[key] for key in ("metadata", "spec")}}
    return {
        "apiVersion": "batch/v1" if kind.endswith("Job") else "apps/v1",
        "kind": kind,
        "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"jobTemplate": {"spec": spec}} if kind == "CronJob" else spec,
    }


def deny_when(key, operator="Equals", value=True):
    return {"deny": {"conditions": {"all": [{"key": key, "operator": operator, "value": value}]}}}


def run(one_policy, *resources, namespaces=()):
    return asyncio.run(evaluate([one_policy], resources, namespaces))


def statuses(one_policy, *resources, namespaces=()):
    """For each resource its statuses, joined by spaces. Empty where no rule applies."""
    results = run(one_policy, *resources, namespaces=namespaces).results
    return [" ".join(r.status for r in results if r.resource == i) for i in range(len(resources))]


def status(validate, resource=None, **fields):
    return statuses(policy(rule(validate, **fields)), resource or pod())[0]
