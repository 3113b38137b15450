"""The three kinds of patch. Each gives a new object that shares what it left alone."""

from typing import Any, Literal

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import ApiError
from nfrspec.plugins.support.json_tree import merged

PatchType = Literal["strategic", "merge", "json"]

# The lists that a strategic patch merges, with the field that identifies an item.
_NAMED = ("containers", "initContainers", "ephemeralContainers", "env", "volumes", "secrets")
_MERGE_KEYS = dict.fromkeys((*_NAMED, "webhooks", "resourceClaims", "schedulingGates"), "name") | {
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "hostAliases": "ip",
    "ownerReferences": "uid",
    "topologySpreadConstraints": "topologyKey",
}


def patched(obj: Json, patch: Any, type: PatchType = "strategic") -> Json:
    if not isinstance(patch, list if type == "json" else dict):
        shape = "a list of operations" if type == "json" else "an object"
        raise ApiError(400, f"a {type} patch must be {shape}")
    result: Any = obj
    if type == "json":
        for operation in patch:
            result = _operated(result, operation)
    else:
        result = merged(obj, patch) if type == "merge" else _strategic(obj, patch, obj["kind"])
    if not isinstance(result, dict):
        raise ApiError(422, "the patch leaves no object")
    return result


def _merge_key(kind: str, parent: str, field: str) -> str | None:
    if field == "ports" and parent in _NAMED:
        return "containerPort"
    if field == "ports" and kind == "Service":
        return "port"
    if field == "imagePullSecrets" and kind != "ServiceAccount":
        return "name"
    return _MERGE_KEYS.get(field)


def _strategic(base: Any, patch: Any, kind: str, parent: str = "") -> Any:
    if not isinstance(patch, dict):
        return patch
    if patch.get("$patch") == "delete":
        return {}
    whole = dict(base) if isinstance(base, dict) and patch.get("$patch") != "replace" else {}
    if isinstance(retained := patch.get("$retainKeys"), list):
        whole = {key: value for key, value in whole.items() if key in retained}
    for field, value in patch.items():
        if value is None or field.startswith("$"):
            whole.pop(field, None)
        elif isinstance(value, list) and (key := _merge_key(kind, parent, field)):
            whole[field] = _merged_items(whole.get(field) or [], value, key, kind, field)
        elif isinstance(value, list) and (parent, field) == ("metadata", "finalizers"):
            whole[field] = [*value, *(old for old in whole.get(field, ()) if old not in value)]
        else:
            whole[field] = _strategic(whole.get(field), value, kind, field)
    return whole


def _merged_items(base: list[Json], patch: list[Any], key: str, kind: str, field: str) -> list[Any]:
    if {"$patch": "replace"} in patch:
        return [item for item in patch if item != {"$patch": "replace"}]
    if not all(isinstance(item, dict) and key in item for item in patch):
        raise ApiError(422, f"each item of {field} in a strategic patch needs its '{key}'")
    named, whole = [item[key] for item in patch], []
    rest = [(index, old) for index, old in enumerate(base) if old.get(key) not in named]
    # The patch's order holds. An item that it does not name stays before those that it preceded.
    for item in (item for item in patch if item.get("$patch") != "delete"):
        at = next((index for index, old in enumerate(base) if old.get(key) == item[key]), -1)
        while rest and rest[0][0] < at:
            whole.append(rest.pop(0)[1])
        whole.append(_strategic(base[at] if at >= 0 else {}, item, kind, field))
    return whole + [old for _, old in rest]


def _operated(document: Any, operation: Any) -> Any:
    """One step of a JSON Patch (RFC 6902)."""
    try:
        verb, path = operation["op"], _pointer(operation["path"])
        if verb in ("move", "copy"):
            value = _at(document, source := _pointer(operation["from"]))
            document = _edited(document, source, "remove", None) if verb == "move" else document
            return _edited(document, path, "add", value)
        if verb == "test" and _at(document, path) == operation["value"]:
            return document
        if verb in ("add", "replace", "remove"):
            return _edited(document, path, verb, None if verb == "remove" else operation["value"])
    except (LookupError, TypeError, ValueError, AttributeError):
        pass
    step = [operation.get(key) for key in ("op", "path")] if isinstance(operation, dict) else []
    raise ApiError(422, f"a step of the JSON patch does not apply: {' '.join(map(str, step))}")


def _pointer(text: str) -> list[str]:
    root, *steps = text.split("/")
    if root:
        raise ValueError(text)
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def _at(node: Any, path: list[str]) -> Any:
    for step in path:
        node = node[int(step) if isinstance(node, list) else step]
    return node


def _edited(node: Any, path: list[str], verb: str, value: Any) -> Any:
    if not path:
        return value
    copy, listed = node.copy(), isinstance(node, list)
    key: Any = (len(node) if path[0] == "-" else int(path[0])) if listed else path[0]
    if len(path) > 1:
        copy[key] = _edited(node[key], path[1:], verb, value)
    elif verb == "remove":
        del copy[key]
    elif verb == "add" and listed and key <= len(node):
        copy.insert(key, value)
    else:  # Unlike the RFC, the API server lets `replace` set a field that is absent.
        copy[key] = value
    return copy
