"""Shows any objects to a real kubectl, read-only and without a cluster."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.access.relays import status
from nfrspec.plugins.kubernetes.access.requests import address_of
from nfrspec.plugins.kubernetes.clusters.embedded import Embedded
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.model import discovery
from nfrspec.plugins.kubernetes.model.objects import ApiError
from nfrspec.plugins.support.json_tree import dig
from nfrspec.plugins.support.local_server import serve


@asynccontextmanager
async def served_read_only(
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
        served = (kind for kind in cluster.kinds if bool(kind.group) == (path == "/apis"))
        return JSONResponse(discovery.of(served), media_type=discovery.MEDIA_TYPE)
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
