"""What an agent's calls mean in a cluster's terms, and what it is shown of the results."""

import json
from typing import Any

from nfrspec.api import InputError, Json, ToolError, object_schema, parse_yaml, plain
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster, Write
from nfrspec.plugins.kubernetes.model.objects import Ref, essence, ref_of
from nfrspec.plugins.kubernetes.model.validation import addressed, check_storable
from nfrspec.plugins.support.json_tree import dig

NAMES = ("list_objects", "get_object", "apply_object", "patch_object", "delete_object")
MASK = "[redacted]"
MAX_CHARACTERS = 30_000  # of one result


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


_KIND = {"kind": _text("Such as Deployment or ClusterRole.")}
_TARGET = _KIND | {
    "name": {"type": "string", "minLength": 1},
    "namespace": _text("Leave it out for a cluster-wide object."),
}
TARGET = object_schema(_TARGET, "kind", "name")
LIST = object_schema(
    _KIND
    | {
        "namespace": _text("Default: all namespaces."),
        "selector": _text("A label selector, such as app=web."),
        "names_only": {"type": "boolean", "description": "Give names, not whole objects."},
        "offset": {"type": "integer", "minimum": 0, "description": "A result's next_offset."},
    },
    "kind",
)
APPLY = object_schema(
    {"manifest": {"type": ["object", "string"], "description": "One object, as JSON or YAML."}},
    "manifest",
)
PATCH = object_schema(
    _TARGET
    | {
        "patch": {
            "type": ["object", "array", "string"],
            "items": {"type": "object"},
            "description": "The fields to set (null removes one), or a list of JSON Patch steps.",
        },
        "type": {"enum": ["strategic", "merge", "json"], "description": "As in kubectl patch."},
    },
    "kind",
    "name",
    "patch",
)


def target(cluster: Cluster, arguments: Json) -> Ref:
    return cluster.kinds[arguments["kind"]].ref(arguments.get("namespace", ""), arguments["name"])


def plan_apply(cluster: Cluster, arguments: Json) -> Write:
    obj = addressed(_parsed(arguments["manifest"], "manifest"), cluster.kinds)
    return Write("apply", ref_of(obj), obj)


def plan_patch(cluster: Cluster, arguments: Json) -> Write:
    patch, custom = _parsed(arguments["patch"], "patch"), cluster.kinds[arguments["kind"]].custom
    usual = "json" if isinstance(patch, list) else "merge" if custom else "strategic"
    return Write("patch", target(cluster, arguments), patch, arguments.get("type", usual))


def plan_delete(cluster: Cluster, arguments: Json) -> Write:
    return Write("delete", target(cluster, arguments))


def _parsed(value: Any, name: str) -> Any:
    """A copy, since the agent may go on to change what it passed."""
    try:
        documents = parse_yaml(value, name, legacy=True) if isinstance(value, str) else [value]
    except InputError as error:
        raise ToolError(str(error)) from error
    if len(documents) != 1:
        raise ToolError(f"the {name} must be one document, and this is {len(documents)}")
    check_storable(documents[0])
    return plain(documents[0])


async def get_object(cluster: Cluster, arguments: Json) -> Json | str:
    obj = shown(await cluster.get(target(cluster, arguments)))
    text = json.dumps(obj)
    return obj if len(text) <= 10 * MAX_CHARACTERS else f"{text[: 10 * MAX_CHARACTERS]} [cut]"


async def list_objects(cluster: Cluster, arguments: Json) -> Json:
    kind, offset = arguments["kind"], int(arguments.get("offset", 0))
    found = await cluster.list(kind, arguments.get("namespace", ""), arguments.get("selector", ""))
    items: list[Any] = []
    room = MAX_CHARACTERS
    for obj in found[offset:]:
        item = str(ref_of(obj)) if arguments.get("names_only") else shown(obj)
        size = len(json.dumps(item))
        if (room := room - size) < 0 and items:
            return {"items": items, "total": len(found), "next_offset": offset + len(items)}
        items.append(item if size <= 10 * MAX_CHARACTERS else _outline(obj))
    return {"items": items, "total": len(found)}


def _outline(obj: Json) -> Json:
    return {key: shown(obj)[key] for key in ("apiVersion", "kind", "metadata")} | {"cut": True}


def shown(obj: Json) -> Json:
    """An agent's own copy of an object, without bookkeeping and without a Secret's values."""
    copy: Json = plain(obj | {"metadata": essence(obj)["metadata"]})
    if obj["kind"] == "Secret":
        copy["data"] = dict.fromkeys(obj.get("data") or (), MASK)
    return copy


def unmasked(write: Write, old: Json | None) -> Write:
    """A Secret that is written back as it was shown keeps its values."""
    values = dig(write.body, "data")
    if write.ref.kind != "Secret" or not isinstance(values, dict):
        return write
    data = {k: (dig(old, "data", k) or v) if v == MASK else v for k, v in values.items()}
    return Write(write.verb, write.ref, write.body | {"data": data}, write.patch_type)


def concealed(arguments: Json) -> Json:
    """A call's arguments for the record, which never holds what is written into a Secret."""
    manifest = arguments.get("manifest")
    kind = str(arguments.get("kind") or dig(manifest, "kind") or "")
    if isinstance(manifest, str) and "secret" in manifest.lower():
        try:
            manifest = _parsed(manifest, "manifest")
        except ToolError:
            return arguments | {"manifest": MASK}
        kind = str(dig(manifest, "kind") or "secret")
    if not kind.lower().startswith("secret"):
        return arguments
    bodies = {"manifest": manifest, "patch": arguments.get("patch")}
    return arguments | {key: masked(body) for key, body in bodies.items() if body is not None}


def masked(node: Any, key: str = "") -> Any:
    if isinstance(node, dict):
        inside = key in ("data", "stringData", "value")
        return {k: MASK if inside else masked(v, k) for k, v in node.items()}
    if isinstance(node, list):
        return [masked(item) for item in node]
    return node if key in ("apiVersion", "kind", "name", "namespace", "op", "path") else MASK
