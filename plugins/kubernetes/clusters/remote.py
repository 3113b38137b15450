"""A real API server. It is reached through `kubectl proxy`, which knows every way to sign in."""

import asyncio
import os
import re
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from nfrspec.api import InfraError, InputError, Json, Program, find_program
from nfrspec.plugins.kubernetes import KUBECTL
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster, Write
from nfrspec.plugins.kubernetes.model import discovery
from nfrspec.plugins.kubernetes.model.kinds import STANDARD, Kind, Kinds
from nfrspec.plugins.kubernetes.model.objects import (
    ApiError,
    Ref,
    State,
    is_going,
    ref_of,
    with_metadata,
)
from nfrspec.plugins.support.json_tree import dig
from nfrspec.plugins.support.polling import polls
from nfrspec.plugins.support.processes.run import Process, scratch_folder, started

PATIENCE = 120  # seconds for a program to start, or for an object to go
_THROTTLED_TRIES, _LONGEST_RETRY_AFTER = 6, 10  # seconds
_PATCH_TYPES = {"strategic": "strategic-merge-patch", "merge": "merge-patch", "json": "json-patch"}
# These groups store nothing of their own.
_VIEWS = ("events.k8s.io", "metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io")


def required(program: Program) -> str:
    if path := find_program(program.name):
        return path
    raise InputError(f"this cluster needs {program.name}: run `nfrspec tools install`")


@asynccontextmanager
async def attached(kubeconfig: Path, context: str) -> AsyncIterator["Remote"]:
    """The cluster of this context, as it is: nothing is set up in it, and nothing cleaned up."""
    async with client_for(kubeconfig, context) as client:
        cluster = Remote(client)
        await cluster.discover()
        yield cluster


@asynccontextmanager
async def client_for(kubeconfig: Path, context: str) -> AsyncIterator[httpx.AsyncClient]:
    with scratch_folder() as folder:
        socket, log = folder / "api", folder / "kubectl.log"
        argv = [required(KUBECTL), f"--kubeconfig={kubeconfig.absolute()}", f"--context={context}"]
        argv += ["proxy", f"--unix-socket={socket}", "--reject-paths=^$"]
        limits, timeout = httpx.Limits(max_connections=None), httpx.Timeout(PATIENCE)
        transport = httpx.AsyncHTTPTransport(uds=str(socket), limits=limits, verify=False)
        with log.open("wb") as output:
            async with (
                started(argv, env=os.environ, output=output) as process,  # Sign-in plugins need it.
                httpx.AsyncClient(
                    transport=transport, base_url="http://localhost", timeout=timeout
                ) as client,
            ):
                async for _ in attempts("kubectl to start", {log: process}):
                    if "Starting to serve" in log.read_text(errors="replace"):
                        break
                yield client


async def attempts(what: str, needed: Mapping[Path, Process] | None = None) -> AsyncIterator[None]:
    """Yield until the caller has what it waits for. `needed` are processes, by their logs."""
    async for _ in polls(PATIENCE):
        for log, process in (needed or {}).items():
            if process.returncode is not None:
                said = log.read_text(errors="replace").strip()[-400:]
                raise InfraError(f"{log.stem} stopped with status {process.returncode}: {said}")
        yield
    raise InfraError(f"waited {PATIENCE} s in vain for {what}")


class Remote(Cluster):
    real = True
    no_shell = ""  # why nobody can reach into its containers, if that is so

    def __init__(self, client: httpx.AsyncClient) -> None:
        self._client = client
        self._listed: list[Kind] = []
        self._lists: dict[Kind, State] = {}
        self._few_at_once = asyncio.Semaphore(6)
        self.created: set[Ref] = set()  # by our requests, and by those that we passed on
        self.altered: set[Ref] = set()  # the targets of all such writes
        self.locked_out = ""  # why the lock on the cluster is no longer ours
        self.sent: set[str] = set()  # the ids under which an audit log shows those writes
        self.unlistable: dict[str, str] = {}  # kinds that the state leaves out, and why

    async def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Send any request. The caller reads or closes the response."""
        built = self._client.build_request(method, quote(path, safe="/:"), **request)
        if method != "GET":
            self.sent.add(built.headers.setdefault("Audit-ID", str(uuid.uuid4())))
        try:
            return await self._client.send(built, stream=True)
        except httpx.TransportError as error:
            raise InfraError(f"the cluster does not answer: {error!r}") from error

    async def call(
        self, method: str, path: str, tries: int = _THROTTLED_TRIES, **request: Any
    ) -> Json:
        """A read that the server throttles is tried again, as client libraries do."""
        async with self._few_at_once:
            for left in reversed(range(tries if method == "GET" else 1)):
                response = await self.send(method, path, **request)
                if response.status_code != 429 or not left:
                    break
                await response.aclose()
                wait = response.headers.get("retry-after", "")
                await asyncio.sleep(min(int(wait), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 1)
            await read_checked(response)
        answer: Json = response.json()
        return answer

    def is_ours(self, ref: Ref) -> bool:
        return ref in self.created

    def unaccounted(self) -> Sequence[str]:
        """Writes since the last call that did not come from here, if an audit log tells."""
        return ()

    async def discover(self) -> None:
        kinds, listed = dict[str, Kind](), []
        for path in ("/api", "/apis"):
            groups = await self.call("GET", path, headers={"Accept": discovery.MEDIA_TYPE})
            if "items" not in groups:
                raise InfraError("the cluster is too old: nfrspec needs Kubernetes 1.30 or later")
            for kind, verbs in discovery.kinds_in(groups):
                if kind.name in kinds and kind.group not in _VIEWS:  # The first keeps the name.
                    kind = Kind(
                        f"{kind.name}.{kind.group}", kind.api_version, kind.plural, kind.namespaced
                    )
                kinds[kind.name if kind.group not in _VIEWS else str(kind)] = kind
                if {"list", "watch"} <= verbs and kind.group not in _VIEWS:
                    listed.append(kind)
        self.kinds, self._listed = Kinds(kinds.values()), listed

    def path(self, kind: str, namespace: str = "", name: str = "") -> str:
        found = self.kinds[kind]
        if any("/" in part or part in (".", "..") for part in (namespace, name)):
            raise ApiError(400, "a name may not hold a slash, or be made of dots")
        place = f"/namespaces/{namespace}" if namespace and found.namespaced else ""
        root = f"/{'apis' if found.group else 'api'}/{found.api_version}"
        return f"{root}{place}/{found.plural}/{name}".rstrip("/")

    async def get(self, ref: Ref) -> Json:
        return await self.call("GET", self.path(*ref))

    async def find(self, ref: Ref) -> Json | None:
        try:
            return await self.get(ref)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    async def list(self, kind: str, namespace: str = "", selector: str = "") -> Sequence[Json]:
        path, found = self.path(kind, namespace), self.kinds[kind]
        tries = 1 if found.name in self.unlistable else _THROTTLED_TRIES
        answer = await self.call("GET", path, tries, params={"labelSelector": selector})
        head = {"apiVersion": found.api_version, "kind": found.name}
        return [item | head for item in answer.get("items") or ()]

    async def write(self, write: Write, dry_run: bool = False) -> Json:
        options = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        self.altered.update(() if dry_run else [write.ref])
        if write.verb == "apply":
            return await self._create_or_replace(write.ref, write.body, options)
        if write.verb == "patch":
            headers = {"Content-Type": f"application/{_PATCH_TYPES[write.patch_type]}+json"}
            path = self.path(*write.ref)
            return await self.call("PATCH", path, json=write.body, params=options, headers=headers)
        obj = await self.get(write.ref)
        options["propagationPolicy"] = "Background"
        await self.call("DELETE", self.path(*write.ref), params=options)
        if not dry_run:
            await self.see_off(write.ref)
        return obj

    async def create(self, ref: Ref, obj: Json, options: Json | None = None) -> Json:
        body = with_metadata(obj, resourceVersion=None, uid=None)
        known = ref in self.created
        if not options or "dryRun" not in options:
            self.created.add(ref)  # beforehand, since the answer may never reach us
        try:
            return await self.call("POST", self.path(*ref[:2]), json=body, params=options)
        except ApiError:
            if not known:
                self.created.discard(ref)
            raise

    async def _create_or_replace(self, ref: Ref, obj: Json, options: Json, tries: int = 5) -> Json:
        try:
            if (old := await self.find(ref)) is None:
                return await self.create(ref, obj, options)
            body = with_metadata(obj, resourceVersion=old["metadata"]["resourceVersion"], uid=None)
            return await self.call("PUT", self.path(*ref), json=body, params=options)
        except ApiError as error:
            if error.code != 409 or not tries:  # 409: a controller wrote in between.
                raise
            return await self._create_or_replace(ref, obj, options, tries - 1)

    async def see_off(self, ref: Ref) -> None:
        """Give a deleted object time to go, so that its name is free. A finalizer may keep it."""
        async for _ in polls(PATIENCE / 2 if ref.kind == "Namespace" else 10):
            if not is_going(await self.find(ref)):
                return

    async def snapshot(self) -> State:
        """What is being deleted counts as gone, so that the deletion belongs to its request."""
        stored = await self.stored()
        if not (going := {ref for ref, obj in stored.items() if is_going(obj)}):
            return stored
        places = {ref.name for ref in going if ref.kind == "Namespace"}
        return {r: obj for r, obj in stored.items() if r not in going and r.namespace not in places}

    async def stored(self) -> State:
        """Every object."""
        try:
            await self.discover()
            kinds = self._listed
            lists = await asyncio.gather(*map(self._readable, kinds))
        except ApiError as error:
            raise InfraError(f"cannot read the cluster's state: {error}") from error
        self._lists = dict(zip(kinds, map(self._reusing, kinds, lists), strict=True))
        return {ref: obj for objects in self._lists.values() for ref, obj in objects.items()}

    def _reusing(self, kind: Kind, objects: Sequence[Json]) -> State:
        known, listed = self._lists.get(kind, {}), {ref_of(obj): obj for obj in objects}
        return {ref: known[ref] if known.get(ref) == obj else obj for ref, obj in listed.items()}

    async def _readable(self, kind: Kind) -> Sequence[Json]:
        try:
            return await self.list(kind.name)
        except ApiError as error:
            if error.code == 404:  # Its definition has just been deleted.
                return ()
            if not (error.code == 429 or error.code >= 500) or self._matters(kind):
                raise
            self.unlistable.setdefault(kind.name, str(error))
            return list(self._lists.get(kind, {}).values())  # They must not seem deleted.

    def _matters(self, kind: Kind) -> bool:
        """Whether a trial cannot be judged without this kind. Somebody's add-on may be broken."""
        written = any(ref.kind == kind.name for ref in self.created | self.altered)
        return written or "." not in kind.group or kind.group in {k.group for k in STANDARD}


async def read_checked(response: httpx.Response) -> None:
    """Read the body. Raise the server's refusal, or `InfraError` if it is not the server's own."""
    try:
        await response.aread()
    except httpx.TransportError as error:
        raise InfraError(f"the cluster's answer broke off: {error!r}") from error
    finally:
        await response.aclose()
    if response.is_success:
        return
    code, message = response.status_code, None
    with suppress(ValueError):
        message = dig(response.json(), "message")
    if code == 401 or (code >= 500 and not message):
        raise InfraError(
            f"the cluster answers {code}: {message or response.text[:300]}".strip(": ")
        )
    message = str(message or response.text[:300])
    if len(message) > 1000 or "/secrets" in response.url.path:  # It may quote the whole object.
        message = re.sub(r'(?s)(Invalid value: )".*"(?=: )', r"\1...", message)[:1000]
    raise ApiError(code, message)
