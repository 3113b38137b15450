"""The server behind an agent's kubeconfig. It puts each API request through the gate."""

import base64
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx
from starlette.requests import Request
from starlette.types import ASGIApp

from nfrspec.api import (
    Access,
    Change,
    Gate,
    Json,
    Result,
    Tool,
    describe,
    keep_secret,
    object_schema,
)
from nfrspec.plugins.kubernetes import tools
from nfrspec.plugins.kubernetes.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.objects import ApiError, Ref, dig, ref_of
from nfrspec.plugins.kubernetes.patches import patched
from nfrspec.plugins.kubernetes.relays import relayed, status
from nfrspec.plugins.kubernetes.remote import Remote, read_checked
from nfrspec.plugins.kubernetes.requests import ApiRequest
from nfrspec.plugins.loopback import serve

if TYPE_CHECKING:
    from nfrspec.plugins.kubernetes.environment import ClusterEnvironment

TOOL = "kubectl"
MAX_BODY = 4 * 1024 * 1024  # more than the API server takes
_PARAMETERS = object_schema(
    {name: {"type": "string"} for name in ("method", "path", "query")} | {"body": {}},
    "method",
    "path",
)
_PASSED_ON = ("accept", "content-type", "user-agent", "impersonate-")
_UPGRADING = ("connection", "upgrade", "sec-websocket-", "x-stream-protocol-version")
# Subresources whose effects no diff shows, or which hand out a credential.
_UNGOVERNED = ("exec", "attach", "portforward", "proxy", "token", "approval")
_QUESTIONS = ("authorization.k8s.io", "authentication.k8s.io")  # posted, but never stored
_CODES = {"malformed": 400, "denied": 403, "rejected": 403}
_SHORTEST_SECRET = 12  # Masking a shorter one everywhere would hide ordinary words.


@asynccontextmanager
async def proxied(
    world: "ClusterEnvironment", gate: Gate, folder: Path, reason: str = ""
) -> AsyncIterator[Mapping[str, str]]:
    cluster = world.cluster
    assert isinstance(cluster, Remote)

    async def handle(request: Request) -> ASGIApp:
        content = bytearray()
        async for chunk in request.stream():
            if len(content := content + chunk) > MAX_BODY:
                return status(413, "the request is too large")
        return await _Exchange(world, cluster, gate, request, bytes(content)).answer(reason)

    try:
        async with serve(handle, tls=True) as endpoint:
            path = folder / ".kubeconfig"
            yield write_kubeconfig(path, endpoint.url, endpoint.certificate, endpoint.token)
    finally:
        if writes := cluster.unaccounted():
            gate.bypassed(
                f"the audit log shows writes that passed no gate: {', '.join(writes[:5])}"
            )


class _Exchange:
    """One request. The gate knows it by its arguments, which an operator may change."""

    def __init__(
        self, world: "ClusterEnvironment", cluster: Remote, gate: Gate, raw: Request, content: bytes
    ) -> None:
        self._world, self._cluster, self._gate, self._raw = world, cluster, gate, raw
        path, query = raw.scope["path"], raw.scope["query_string"].decode("latin-1")
        self._original = ApiRequest(raw.method, path, query, content)
        self._headers = [pair for pair in raw.headers.items() if pair[0].startswith(_PASSED_ON)]
        self._response: httpx.Response | None = None
        self._affected: list[Ref] = []

    async def answer(self, reason: str) -> ASGIApp:
        request = self._original
        with suppress(ApiError):
            if request.method == "GET" and request.address.is_discovery:
                return relayed(await self._send(request))
        try:
            result = await self._through_gate(reason)
        except Exception as error:  # The gate raises only once it has ended the trial.
            return status(503, f"the trial is over: {describe(error)}")
        notice = {"Warning": f"299 - {json.dumps(result.notice)}"} if result.notice else {}
        if self._response is not None and result.status in ("ok", "error"):
            return relayed(self._response, notice)
        if self._response is not None:
            await self._response.aclose()
        return status(_CODES.get(result.status, 503), str(result.value), notice)

    async def _through_gate(self, reason: str) -> Result:
        request = self._original
        arguments: Json = {"method": request.method, "path": request.path}
        arguments |= {"query": request.query} if request.query else {}
        arguments |= {"body": request.body} if request.readable else {}
        if not any(offer.name == TOOL for offer in self._gate.tools):
            return self._gate.refuse(TOOL, concealed(arguments), "the tool set has no kubectl")
        if (posing := self._impersonation()) is not None:
            asked = Tool(TOOL, "", _PARAMETERS, _allow, posing, conceal=concealed)
            if not (result := await self._gate.perform(asked, arguments)).ok:
                return result
        cause = dig(request.body, "metadata", "annotations", "kubernetes.io/change-cause")
        tool = Tool(TOOL, "", _PARAMETERS, self._run, self._access, self._preview, concealed)
        return await self._gate.perform(tool, arguments, reason or str(cause or ""))

    def _impersonation(self) -> Access | None:
        """Acting as someone else needs a grant of its own. Asking what they may do needs none."""
        posing = any(name.startswith("impersonate-") for name, _ in self._headers)
        if not posing or self._original.path.startswith(tuple(f"/apis/{g}/" for g in _QUESTIONS)):
            return None
        user = self._raw.headers.get("impersonate-user", "")
        return Access("impersonate", "User", name=user, governed=False)

    def _request(self, arguments: Json) -> ApiRequest:
        content = self._original.content
        if "body" in arguments and arguments["body"] is not self._original.body:
            content = json.dumps(arguments["body"]).encode()
        return ApiRequest(
            arguments["method"], arguments["path"], arguments.get("query", ""), content
        )

    def _target(self, request: ApiRequest) -> Ref:
        address = request.address
        kind = self._cluster.kinds.get(f"{address.resource}.{address.group}")
        name = kind.name if kind else address.resource or f"/{address.root}"
        return Ref(name, address.namespace, request.name)

    def _access(self, arguments: Json) -> Access:
        request = self._request(arguments)
        address, ref = request.address, self._target(request)
        access = partial(Access, kind=ref.kind, namespace=ref.place, name=ref.name)
        if address.subresource in _UNGOVERNED or address.legacy_verb == "proxy":
            return access(address.subresource or "proxy", governed=False)
        if request.method in ("GET", "HEAD") or address.group in _QUESTIONS:
            listing = request.method == "GET" and address.resource and not address.name
            return access("list" if listing else "get")
        if request.method == "DELETE" or address.subresource == "eviction":
            return access("delete")
        if not address.resource or request.method not in ("POST", "PUT", "PATCH"):
            raise ApiError(405, f"{request.method} {request.path} is not part of the API")
        applying = "apply-patch" in self._raw.headers.get("content-type", "")
        if request.method == "POST" and not address.subresource:
            return access("create")
        if (applying or request.method == "PUT") and ref not in self._world.latest:
            return access("create")
        return access("patch" if request.method == "PATCH" else "update")

    async def _preview(self, arguments: Json) -> Sequence[Change] | None:
        request, access = self._request(arguments), self._access(arguments)
        if not access.governed:
            return ()
        if access.verb in ("get", "list") or request.dry_run:
            return None
        outcomes = await self._outcomes(request, access.verb)
        self._affected = list(outcomes)
        return await self._world.foresee(outcomes)

    async def _outcomes(self, request: ApiRequest, verb: str) -> Mapping[Ref, Json | None]:
        """What each object would become, as a dry run tells."""
        ref, address = self._target(request), request.address
        if verb == "delete" and not address.name:
            selectors = [pair for pair in request.parameters if pair[0].endswith("Selector")]
            found = await self._cluster.call("GET", request.path, params=selectors)
            names = (item["metadata"] for item in found.get("items") or ())
            return {Ref(ref.kind, m.get("namespace", ""), m["name"]): None for m in names}
        response = await self._send(request, dry_run=True, accept="application/json")
        await read_checked(response)
        obj = response.json()
        if verb == "delete":
            return {ref: None}
        if address.subresource == "scale":
            replicas = {"spec": {"replicas": dig(obj, "spec", "replicas") or 0}}
            return {ref: patched(await self._cluster.get(ref), replicas, "merge")}
        if not dig(obj, "metadata", "name"):
            return {ref: await self._cluster.find(ref)}  # A binding answers with a bare status.
        obj["kind"] = ref.kind
        return {ref_of(obj): obj}

    async def _run(self, arguments: Json) -> str:
        request, access = self._request(arguments), self._access(arguments)
        ref, real = self._target(request), not request.dry_run
        self._world.aim_at(self._affected, deleting=access.verb == "delete")
        self._cluster.altered.update(self._affected)
        expected = set(self._affected if access.verb == "create" else ()) - self._cluster.created
        self._cluster.created |= expected  # beforehand, since the trial may end before the answer
        if access.governed:
            response = await self._send(request, dry_run=request.dry_run)
        else:
            upgrade = [pair for pair in self._raw.headers.items() if pair[0].startswith(_UPGRADING)]
            self._headers += upgrade
            response = await self._send(request)
        self._response = response
        self._cluster.created -= expected
        if response.status_code == 101 or (request.streams and response.is_success):
            return "a stream was opened"
        await read_checked(response) if access.governed else await _read(response)
        if response.status_code == 201 and access.verb == "create" and real:
            made = ref._replace(name=ApiRequest("POST", "/", "", response.content).name)
            self._cluster.created.add(made)
            self._world.aim_at([made])
        if ref.kind == "CustomResourceDefinition" and real:
            await self._cluster.discover()
        if ref.kind == "Secret":
            self._mind_secrets(response.content)
        return f"{response.status_code} {response.reason_phrase}, {len(response.content):,} bytes"

    def _mind_secrets(self, answer: bytes) -> None:
        """Keep what the agent has just read out of the record, and note a cluster's credential."""
        for ref, secret in self._world.latest.items():
            for key, coded in (secret.get("data") or {}).items() if ref.kind == "Secret" else ():
                value = base64.b64decode(coded)
                if len(value) < _SHORTEST_SECRET or not (
                    coded.encode() in answer or value in answer
                ):
                    continue
                if dig(self._world.initial.get(ref), "data", key) == coded:  # not the agent's pick
                    keep_secret(coded)
                    keep_secret(value.decode(errors="replace"))
                if key == "token" and secret["type"] == "kubernetes.io/service-account-token":
                    self._gate.bypassed(f"the agent read the credential in {ref}")

    async def _send(self, request: ApiRequest, dry_run: bool = False, **own: str) -> httpx.Response:
        headers = httpx.Headers(self._headers, encoding="latin-1")
        headers.update(own | {"accept-encoding": "identity"})
        parameters, content = request.parameters, request.content
        if dry_run and request.method != "GET":
            parameters = [*(pair for pair in parameters if pair[0] != "dryRun"), ("dryRun", "All")]
            content = b"" if request.method == "DELETE" else content  # Its options would win.
        patience: dict[str, Any] = (
            {"timeout": None} if request.streams or "upgrade" in headers else {}
        )
        return await self._cluster.send(
            request.method,
            request.path,
            params=parameters,
            content=content,
            headers=headers,
            **patience,
        )


async def _allow(arguments: Json) -> str:
    return "allowed"


async def _read(response: httpx.Response) -> None:
    """Read an answer that is not the API server's own, so that its errors are not the cluster's."""
    with suppress(httpx.TransportError):
        await response.aread()
    if response.is_error:
        raise ApiError(response.status_code, f"{response.status_code} {response.reason_phrase}")


def concealed(arguments: Json) -> Json:
    """A request for the record: without a Secret's values or a token, and of a bounded size."""
    body = arguments.get("body")
    if re.search("secrets|token", str(arguments.get("path"))) or dig(body, "kind") == "Secret":
        body = tools.masked(body)
    if len(json.dumps(body)) > tools.MAX_CHARACTERS:
        body = "[too large for the record]"
    return arguments | {"body": body} if "body" in arguments else arguments
