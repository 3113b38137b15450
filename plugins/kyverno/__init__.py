"""Judges Kubernetes resources under Kyverno policies. `evaluate` is the one way in."""

import asyncio
from collections.abc import Sequence
from functools import cache
from importlib import metadata

from nfrspec.api import Json, find_program
from nfrspec.plugins.kyverno.results import InvalidPolicy, Report, Result

__all__ = ["InvalidPolicy", "Report", "Result", "evaluate"]


async def evaluate(
    policies: Sequence[Json], resources: Sequence[Json], namespaces: Sequence[Json] = ()
) -> Report:
    """Apply each policy to each resource, as if an ordinary user were creating it.

    `namespaces` are the Namespace objects whose labels a `namespaceSelector` sees.
    Raises `InvalidPolicy` for the policy's faults, and `Ungraded` for the engine's limits.
    """
    from nfrspec.plugins.kyverno import cli, confined, evaluator, matching, policy

    loaded = await asyncio.to_thread(policy.load_all, policies)
    by_name = {namespace["metadata"]["name"]: namespace for namespace in namespaces}
    requests = [matching.Request.of(resource, by_name) for resource in resources]
    if program := find_program("kyverno"):
        results = await cli.apply(program, loaded, requests)
        return Report("kyverno CLI", await cli.version(program), tuple(results))
    if any("cel" in rule.get("validate", ()) for one in loaded for rule in one["spec"]["rules"]):
        results = await confined.apply(loaded, requests)
    else:
        results = await asyncio.to_thread(evaluator.apply, loaded, requests)
    return Report("built-in Kyverno evaluator", _own_version(), tuple(results))


@cache
def _own_version() -> str:
    return metadata.version("nfrspec")
