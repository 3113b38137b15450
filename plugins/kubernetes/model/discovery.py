"""The document in which an API server lists its kinds, read and written."""

from collections.abc import Iterable, Iterator

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.kinds import Kind
from nfrspec.plugins.support.json_tree import dig

MEDIA_TYPE = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def kinds_in(document: Json) -> Iterator[tuple[Kind, set[str]]]:
    """Each kind with its verbs, in the version that the server prefers."""
    for group in document["items"]:
        found: dict[str, tuple[Kind, set[str]]] = {}
        for version in (v for v in group.get("versions") or () if v.get("freshness") != "Stale"):
            api_version = f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/")
            for entry in version.get("resources", ()):
                if name := dig(entry, "responseKind", "kind"):
                    namespaced, short = entry["scope"] == "Namespaced", entry.get("shortNames", ())
                    kind = Kind(name, api_version, entry["resource"], namespaced, tuple(short))
                    found.setdefault(name, (kind, set(entry.get("verbs") or ())))
        yield from found.values()


def of(kinds: Iterable[Kind]) -> Json:
    """For a server on which these can only be read."""
    groups: dict[str, dict[str, list[Json]]] = {}
    for kind in kinds:
        version = kind.api_version.rpartition("/")[2]
        is_usual = kind.name in ("Pod", "Service") or kind.group in ("apps", "batch")
        groups.setdefault(kind.group, {}).setdefault(version, []).append(
            {
                "resource": kind.plural,
                "singularResource": kind.name.lower(),
                "shortNames": kind.short_names,
                "categories": ["all"] * is_usual,
                "responseKind": {"group": kind.group, "version": version, "kind": kind.name},
                "scope": "Namespaced" if kind.namespaced else "Cluster",
                "verbs": ["get", "list"],
            }
        )
    items = [
        {
            "metadata": {"name": group},
            "versions": [{"version": v, "resources": found} for v, found in versions.items()],
        }
        for group, versions in groups.items()
    ]
    return {"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": items}
