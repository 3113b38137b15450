"""Shows any objects to a real kubectl, read-only and without a cluster."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.embedded import Embedded
from nfrspec.plugins.kubernetes.kinds import Kinds
from nfrspec.plugins.kubernetes.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.objects import ApiError, dig
from nfrspec.plugins.kubernetes.relays import status
from nfrspec.plugins.kubernetes.requests import address_of
from nfrspec.plugins.loopback import serve

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


@asynccontextmanager
async def exhibited(
    objects: Iterable[Json], folder: Path
) -> AsyncIterator[tuple[Mapping[str, str], int]]:
    """Yield the variables that lead kubectl to the objects, and the port that it will use."""
    cluster = Embedded(objects)

    async def handle(request: Request) -> Response:
        try:
            return await _answer(cluster, request)
        except ApiError as error:
            return status(error.code, str(error))

    async with serve(handle, tls=True) as endpoint:
        path = folder / ".kubeconfig"
        variables = write_kubeconfig(path, endpoint.url, endpoint.certificate, endpoint.token)
        yield variables, endpoint.port


async def _answer(cluster: Embedded, request: Request) -> Response:
    path, query = request.scope["path"], request.query_params
    if request.method != "GET" or query.get("watch"):
        raise ApiError(403, "this view of the cluster can only be read")
    if path in ("/api", "/apis"):
        return JSONResponse(_groups(cluster.kinds, core=path == "/api"), media_type=_DISCOVERY)
    address = address_of(path)
    kind = cluster.kinds[f"{address.resource}.{address.group}"]
    if address.name:
        return JSONResponse(await cluster.get(kind.ref(address.namespace, address.name)))
    found = await cluster.list(kind.name, address.namespace, query.get("labelSelector", ""))
    terms = [term for term in query.get("fieldSelector", "").split(",") if term]
    items = [obj for obj in found if all(_has_field(obj, term) for term in terms)]
    head = {"apiVersion": kind.api_version, "kind": f"{kind.name}List", "metadata": {}}
    return JSONResponse(head | {"items": items})


def _has_field(obj: Json, term: str) -> bool:
    path, _, wanted = term.replace("==", "=").partition("=")
    value = dig(obj, *path.rstrip("!").split("."))
    found = str(value).lower() if isinstance(value, bool) else str(value or "")
    return (found == wanted) != path.endswith("!")


def _groups(kinds: Kinds, core: bool) -> Json:
    groups: dict[str, dict[str, list[Json]]] = {}
    for kind in (kind for kind in kinds if core != bool(kind.group)):
        version = kind.api_version.rpartition("/")[2]
        groups.setdefault(kind.group, {}).setdefault(version, []).append(
            {
                "resource": kind.plural,
                "singularResource": kind.name.lower(),
                "shortNames": kind.short_names,
                "categories": ["all"]
                * (kind.name in ("Pod", "Service") or kind.group in ("apps", "batch")),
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
