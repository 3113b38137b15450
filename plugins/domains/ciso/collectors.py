"""Turns states of a cluster into a policy's inputs, in the way that the agent asked for."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from nfrspec.api import InputError, Json, ToolError, check, object_schema, parse_yaml
from nfrspec.plugins.domains.ciso.task import Workshop
from nfrspec.plugins.kubernetes.kinds import kinds_with
from nfrspec.plugins.kubernetes.objects import State
from nfrspec.plugins.kubernetes.tools import shown

LISTING = "collect.yaml"
SCRIPTS = ("script.sh", "fetcher.sh", "fetch.sh")
COLLECTED = "collected_data.json"
_LISTING = object_schema(
    {"kinds": {"type": "array", "items": {"type": "string"}}, "namespace": {"type": "string"}},
    "kinds",
)


class CannotCollect(Exception):
    """The agent's collector is missing or broken."""


async def collect(
    files: Mapping[str, str], states: Sequence[State], workshop: Workshop
) -> list[Any]:
    if LISTING not in files:
        raise CannotCollect(f"{LISTING}: it was not handed in")
    try:
        documents = parse_yaml(files[LISTING], LISTING)
    except InputError as error:
        raise CannotCollect(str(error)) from error
    listing = documents[0] if len(documents) == 1 else None
    if problems := check(listing, _LISTING):
        raise CannotCollect(f"{LISTING}: {problems[0].message}")
    try:
        return await asyncio.to_thread(lambda: [_listed(state, listing) for state in states])
    except ToolError as error:
        raise CannotCollect(f"{LISTING}: {error}") from error


def _listed(state: State, listing: Any) -> Json:
    """What `kubectl get KINDS -o json` gives, without the values of Secrets."""
    known, namespace = kinds_with(state.values()), listing.get("namespace")
    kinds = {known[word].name for word in listing["kinds"]}
    wanted = (ref for ref in state if ref.kind in kinds)
    refs = sorted(ref for ref in wanted if not namespace or ref.place in ("", namespace))
    return {"apiVersion": "v1", "kind": "List", "items": [shown(state[ref]) for ref in refs]}
