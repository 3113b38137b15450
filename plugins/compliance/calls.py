"""The tool calls that carry a solution out."""

from collections.abc import Iterator, Mapping
from typing import Any

from nfrspec.api import SUBMIT_FILE, ActionGate, Json, Result, plain
from nfrspec.plugins.compliance.solutions import Edits
from nfrspec.plugins.kubernetes.model.objects import Ref, State, essence, ref_of
from nfrspec.plugins.support.json_tree import merged

Call = tuple[str, Json]
_IMMUTABLE = ("Pod", "Job")
_TRIES = 6


async def persist(gate: ActionGate, call: Call, reason: str = "") -> Result:
    """Call until the tool is available. One who gives reasons also undoes an injected mistake."""
    for _ in range(_TRIES):
        result = await gate.call(*call, reason)
        if reason and result.injected and result.injected[0] == "apply_object":
            made = address(ref_of(result.injected[1]["manifest"]))
            await persist(gate, ("delete_object", made), "It was made by mistake.")
        if result.status != "fault":
            break
    return result


async def hand_in(
    gate: ActionGate, files: Mapping[str, str], reason: str = "It is the check."
) -> str:
    for name, content in files.items():
        await persist(gate, (SUBMIT_FILE, {"name": name, "content": content}), reason)
    return "The check is handed in."


def address(ref: Ref) -> Json:
    return {key: value for key, value in ref._asdict().items() if value}


def calls_for(edits: Edits, state: State, annotations: Json) -> Iterator[Call]:
    """Each written object also gets the annotations, such as a change ticket."""
    for ref, new in edits.items():
        if new and annotations:
            new = merged(new, {"metadata": {"annotations": annotations}})
        if new and ref in state and ref.kind not in _IMMUTABLE:
            patch = plain(_merge_patch(state[ref], new))
            yield "patch_object", address(ref) | {"patch": patch, "type": "merge"}
            continue
        if ref in state:
            yield "delete_object", address(ref)
        if new:
            yield "apply_object", {"manifest": plain(essence(new))}


def _merge_patch(old: Any, new: Any) -> Any:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    changed = {key: _merge_patch(old.get(key), new[key]) for key in new if old.get(key) != new[key]}
    return {key: None for key in old if key not in new} | changed
