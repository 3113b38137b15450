"""The server behind the kubeconfig of a user's own scripts. It passes every request on, ungated.

So a script can reach no other cluster, no credential is copied, and what it writes is known.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
from starlette.requests import Request
from starlette.types import ASGIApp

from nfrspec.api import InfraError
from nfrspec.plugins.kubernetes.access.proxy import INTO_CONTAINERS, PASSED_ON, UPGRADING
from nfrspec.plugins.kubernetes.access.relays import relayed, status
from nfrspec.plugins.kubernetes.access.requests import ApiRequest
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.clusters.remote import Remote
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref
from nfrspec.plugins.support.local_server import serve


@dataclass
class Passage:
    cluster: Remote
    on_create: Callable[[Ref], None] = lambda ref: None
    created: set[Ref] = field(default_factory=set)
    written: list[Ref] = field(default_factory=list)  # in any way, and once for each request
    entered: str = ""  # how a script asked for the inside of a container, if one did

    @asynccontextmanager
    async def open(self, folder: Path, context: str) -> AsyncIterator[dict[str, str]]:
        async with serve(self._handle, tls=True) as at:
            yield write_kubeconfig(folder / "config", at.url, at.certificate, at.token, context)

    async def _handle(self, raw: Request) -> ASGIApp:
        query = raw.scope["query_string"].decode("latin-1")
        request = ApiRequest(raw.method, raw.scope["path"], query, await raw.body())
        wanted = PASSED_ON + UPGRADING * ("upgrade" in raw.headers)
        headers = [pair for pair in raw.headers.items() if pair[0].startswith(wanted)]
        try:
            response = await self.cluster.send(
                request.method,
                request.path,
                params=request.parameters,
                content=request.content,
                headers=httpx.Headers([*headers, ("accept-encoding", "identity")], "latin-1"),
                timeout=None,  # The script has a time limit of its own.
            )
            with suppress(ApiError):
                await self._note(request, response)
        except (InfraError, httpx.TransportError) as error:
            return status(503, str(error))
        return relayed(response)

    async def _note(self, request: ApiRequest, response: httpx.Response) -> None:
        address = request.address
        if address.subresource in (*INTO_CONTAINERS, "log"):
            self.entered = address.subresource
            return
        asks = request.method in ("GET", "HEAD") or address.is_question or request.dry_run
        if asks or not response.is_success or address.subresource == "token":
            return
        word = f"{address.resource}.{address.group}"
        if not self.cluster.kinds.get(word):
            await self.cluster.discover()
        name = address.name or ApiRequest("POST", "/", "", await response.aread()).name
        ref = Ref(self.cluster.kinds[word].name, address.namespace, name)
        self.written.append(ref)
        if response.status_code == 201 and not address.subresource:
            self.created.add(ref)
            self.cluster.created.add(ref)
            self.on_create(ref)
