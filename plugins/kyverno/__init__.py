"""Judges Kubernetes resources under Kyverno policies. `evaluate` is the one way in."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING

from nfrspec.api import Json, find_program
from nfrspec.plugins.kyverno.results import InvalidPolicy, Report, Result

if TYPE_CHECKING:
    from nfrspec.plugins.kyverno.matching import Request

__all__ = ["InvalidPolicy", "Report", "Result", "evaluate"]
_TELLS_UPDATES = re.compile("operation|oldObject")


async def evaluate(
    policies: Sequence[Json],
    resources: Sequence[Json],
    namespaces: Sequence[Json] = (),
    updates: Mapping[int, Json] | None = None,
) -> Report:
    """Apply each policy to each resource, as if an ordinary user were creating it.

    `namespaces` are the Namespace objects whose labels a `namespaceSelector` sees. `updates`
    holds, by a resource's index, the object that it replaces; such a request is an update.
    Raises `InvalidPolicy` for the policy's faults, and `Ungraded` for the engine's limits.
    """
    from nfrspec.plugins.kyverno import cli, matching, policy

    loaded = await asyncio.to_thread(policy.load_all, policies)
    by_name = {namespace["metadata"]["name"]: namespace for namespace in namespaces}
    requests = [
        matching.Request.of(resource, by_name, (updates or {}).get(index))
        for index, resource in enumerate(resources)
    ]
    if not (program := find_program("kyverno")):
        results = await _built_in(loaded, requests)
        return Report("built-in Kyverno evaluator", _own_version(), tuple(results))
    results = await cli.apply(program, loaded, requests)
    # The program cannot be given an old object, so it takes every request for a creation.
    if updates and _TELLS_UPDATES.search(str(loaded)):
        at = list(updates)
        own = await _built_in(loaded, [requests[index] for index in at])
        results = [result for result in results if result.resource not in updates]
        results += (replace(result, resource=at[result.resource]) for result in own)
    return Report("kyverno CLI", await cli.version(program), tuple(results))


async def _built_in(policies: list[Json], requests: "list[Request]") -> list[Result]:
    from nfrspec.plugins.kyverno import confined, evaluator

    if any("cel" in rule.get("validate", ()) for one in policies for rule in one["spec"]["rules"]):
        return await confined.apply(policies, requests)
    return await asyncio.to_thread(evaluator.apply, policies, requests)


@cache
def _own_version() -> str:
    return metadata.version("nfrspec")
