"""Turns states of a cluster into a policy's inputs, in the way that the agent asked for."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nfrspec.api import InputError, Json, ToolError, check, object_schema, parse_yaml
from nfrspec.plugins.domains.ciso.checks import BrokenCheck, collected, no_data
from nfrspec.plugins.kubernetes.access.tools import shown
from nfrspec.plugins.kubernetes.model.kinds import kinds_with
from nfrspec.plugins.kubernetes.model.objects import State
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox

LISTING = "collect.yaml"
SCRIPTS = ("script.sh", "fetcher.sh", "fetch.sh")
_LISTING = object_schema(
    {"kinds": {"type": "array", "items": {"type": "string"}}, "namespace": {"type": "string"}},
    "kinds",
)


async def collect(files: Mapping[str, str], states: Sequence[State], sandbox: Sandbox) -> list[Any]:
    """An input for each state, from the collector that was handed in last."""
    names = [name for name in files if name in (LISTING, *SCRIPTS)]
    if not names:
        raise BrokenCheck(f"a file was not handed in: {LISTING}")
    name, text = names[-1], files[names[-1]]
    if name == LISTING:
        return await asyncio.to_thread(_by_listing, text, states)
    return [await _by_script(name, text, state, sandbox) for state in states]


async def _by_script(name: str, script: str, state: State, sandbox: Sandbox) -> Any:
    """The script reads a copy of the state, so it can change nothing and meets each variant."""
    from nfrspec.plugins.kubernetes.access.readonly_server import served_read_only

    with TemporaryDirectory(prefix="nfrspec-collector-") as temporary:
        folder = Path(temporary)
        (folder / name).write_text(script, "utf-8", "replace")
        async with served_read_only(map(shown, state.values()), folder) as (env, port):
            finished = await sandbox.run(
                ["bash", name], folder, env=env, programs=["kubectl", "jq"], ports=[port]
            )
        return collected(name, finished, folder)


def _by_listing(text: str, states: Sequence[State]) -> list[Json]:
    try:
        documents = parse_yaml(text, LISTING)
    except InputError as error:
        raise no_data(str(error)) from error
    listing = documents[0] if len(documents) == 1 else None
    if problems := check(listing, _LISTING):
        raise no_data(f"{LISTING}: {problems[0].message}")
    try:
        return [_listed(state, listing) for state in states]
    except ToolError as error:
        raise no_data(f"{LISTING}: {error}") from error


def _listed(state: State, listing: Any) -> Json:
    """What `kubectl get KINDS -o json` gives, without the values of Secrets."""
    known, namespace = kinds_with(state.values()), listing.get("namespace")
    kinds = {known[word].name for word in listing["kinds"]}
    wanted = (ref for ref in state if ref.kind in kinds)
    refs = sorted(ref for ref in wanted if not namespace or ref.place in ("", namespace))
    return {"apiVersion": "v1", "kind": "List", "items": [shown(state[ref]) for ref in refs]}
