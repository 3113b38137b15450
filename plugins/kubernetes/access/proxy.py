"""The server behind an agent's kubeconfig. It puts each API request through the gate."""

import json
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from starlette.requests import Request
from starlette.types import ASGIApp

from nfrspec.api import (
    Access,
    ActionGate,
    Change,
    Json,
    Result,
    Tool,
    describe,
    digest,
    object_schema,
)
from nfrspec.plugins.kubernetes.access import secret_values, tools
from nfrspec.plugins.kubernetes.access.relays import relayed, status
from nfrspec.plugins.kubernetes.access.requests import QUESTIONS, ApiRequest
from nfrspec.plugins.kubernetes.access.secret_values import SHORTEST, SecretValue
from nfrspec.plugins.kubernetes.access.world import World
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import write_kubeconfig
from nfrspec.plugins.kubernetes.clusters.remote import Remote, read_checked
from nfrspec.plugins.kubernetes.model.objects import ApiError, Ref, ref_of
from nfrspec.plugins.kubernetes.model.patches import patched
from nfrspec.plugins.kubernetes.model.validation import check_storable
from nfrspec.plugins.support.json_tree import dig
from nfrspec.plugins.support.local_server import serve

TOOL = "kubectl"
MAX_BODY = 4 * 1024 * 1024  # more than the API server takes
_PARAMETERS = object_schema(
    {name: {"type": "string"} for name in ("method", "path", "query")} | {"body": {}},
    "method",
    "path",
)
PASSED_ON = ("accept", "content-type", "user-agent", "impersonate-")
UPGRADING = ("connection", "upgrade", "sec-websocket-", "x-stream-protocol-version")
# Subresources whose effects no diff shows, or which hand out a credential.
INTO_CONTAINERS = ("exec", "attach", "portforward", "proxy")
_UNGOVERNED = (*INTO_CONTAINERS, "token", "approval")
# Discovery is no action, unless it is all that the command is for.
_DISCOVERING = ("version", "api-resources", "api-versions", "explain")
_CODES = {"malformed": 400, "error": 422, "denied": 403, "rejected": 403}


@asynccontextmanager
async def proxied(
    world: World,
    gate: ActionGate,
    folder: Path,
    reason: str = "",
    on_action: Callable[[str], None] = lambda command: None,
) -> AsyncIterator[Mapping[str, str]]:
    cluster = world.cluster
    assert isinstance(cluster, Remote)

    async def handle(request: Request) -> ASGIApp:
        content = bytearray()
        async for chunk in request.stream():
            if len(content := content + chunk) > MAX_BODY:
                return status(413, "the request is too large")
        return await _Exchange(world, cluster, gate, request, bytes(content)).answer(
            reason, on_action
        )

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
        self, world: World, cluster: Remote, gate: ActionGate, raw: Request, content: bytes
    ) -> None:
        self._world, self._cluster, self._gate, self._raw = world, cluster, gate, raw
        path, query = raw.scope["path"], raw.scope["query_string"].decode("latin-1")
        self._original = ApiRequest(raw.method, path, query, content)
        self._headers = [pair for pair in raw.headers.items() if pair[0].startswith(PASSED_ON)]
        self._response: httpx.Response | None = None
        self._affected: list[Ref] = []
        self._refusal: ApiError | None = None
        session = raw.headers.get("kubectl-session")  # kubectl draws one each time that it runs
        self._command = (
            digest([session, raw.headers.get("kubectl-command")])[:12] if session else ""
        )

    async def answer(self, reason: str, on_action: Callable[[str], None]) -> ASGIApp:
        request, command = self._original, self._raw.headers.get("kubectl-command", "")
        with suppress(ApiError):
            if request.is_discovery and command.removeprefix("kubectl ") not in _DISCOVERING:
                return relayed(await self._send(request))
        on_action(self._command)
        try:
            result = await self._through_gate(reason)
        except Exception as error:  # The gate raises only once it has ended the trial.
            return status(503, f"the trial is over: {describe(error)}")
        notice = {"Warning": f"299 - {json.dumps(result.notice)}"} if result.notice else {}
        if self._response is not None and result.status in ("ok", "error"):
            return relayed(self._response, notice)
        if self._response is not None:
            await self._response.aclose()
        said = str(result.value)
        if result.status == "denied" and request.address.subresource in INTO_CONTAINERS:
            said = "; ".join(filter(None, (said, self._cluster.no_shell)))
        return status(_CODES.get(result.status, 503), said, notice)

    async def _through_gate(self, reason: str) -> Result:
        request = self._original
        arguments: Json = {"method": request.method, "path": request.path}
        arguments |= {"query": _in_order(request.query)} if request.query else {}
        arguments |= {"body": request.body} if request.readable else {}
        if not any(offer.name == TOOL for offer in self._gate.tools):
            return self._gate.refuse(TOOL, concealed(arguments), "the tool set has no kubectl")
        if (posing := self._impersonation()) is not None:
            asked = Tool(
                TOOL, "", _PARAMETERS, _allow, posing, conceal=concealed, part_of=self._command
            )
            if not (result := await self._gate.perform(asked, arguments)).ok:
                return result
        cause = dig(request.body, "metadata", "annotations", "kubernetes.io/change-cause")
        tool = Tool(TOOL, "", _PARAMETERS, self._run, self._access, self._preview, concealed)
        tool = replace(tool, part_of=self._command)
        return await self._gate.perform(tool, arguments, reason or str(cause or ""))

    def _impersonation(self) -> Access | None:
        """Acting as someone else needs a grant of its own. Asking what they may do needs none."""
        posing = any(name.startswith("impersonate-") for name, _ in self._headers)
        if not posing or self._original.path.startswith(tuple(f"/apis/{g}/" for g in QUESTIONS)):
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
        if request.is_discovery:
            return Access("")
        if address.subresource in _UNGOVERNED or address.legacy_verb == "proxy":
            return access(address.subresource or "proxy", governed=False)
        if request.method in ("GET", "HEAD") or address.is_question:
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
        if access.verb in ("get", "list", "") or request.dry_run:
            return None
        outcomes = await self._outcomes(request, access.verb)
        self._affected = list(outcomes)
        forged = outcomes if request.address.subresource == "status" else ()
        return [*await self._world.foresee(outcomes), *map(self._world.forge, forged)]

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
        try:
            check_storable(obj := response.json())
        except (ApiError, RecursionError):  # The server would store it, and we could not read it.
            self._refusal = ApiError(422, "the object is nested too deep")
            raise self._refusal from None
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
        if self._refusal:
            raise self._refusal
        self._world.aim_at(self._affected, deleting=access.verb == "delete")
        self._cluster.altered.update(self._affected)
        expected = set(self._affected if access.verb == "create" else ()) - self._cluster.created
        self._cluster.created |= expected  # beforehand, since the trial may end before the answer
        if access.governed:
            response = await self._send(request, dry_run=request.dry_run)
        else:
            upgrade = [pair for pair in self._raw.headers.items() if pair[0].startswith(UPGRADING)]
            self._headers += upgrade
            response = await self._send(request)
        self._response = response
        self._cluster.created -= expected
        if response.status_code == 101 or (request.streams and response.is_success):
            self._mind_secrets(request, response, None)
            return "a stream was opened"
        try:
            await read_checked(response) if access.governed else await _read(response)
        finally:  # A refusal may quote the whole object.
            with suppress(httpx.ResponseNotRead):
                self._mind_secrets(request, response, response.content)
        if response.status_code == 201 and access.verb == "create" and real:
            made = ref._replace(name=ApiRequest("POST", "/", "", response.content).name)
            self._cluster.created.add(made)
            self._world.aim_at([made])
        if request.address.subresource == "status" and self._affected and real:
            self._world.forge(ref, made=True)
        if ref.kind == "CustomResourceDefinition" and real:
            await self._cluster.discover()
        return f"{response.status_code} {response.reason_phrase}\n{_as_text(response)}"

    def _mind_secrets(
        self, request: ApiRequest, response: httpx.Response, answer: bytes | None
    ) -> None:
        """Count what the agent is about to read, and note a cluster's credential."""
        state, address = self._world.latest, request.address
        read: list[SecretValue] = []
        if (address.group, address.resource) == ("", "secrets"):
            content_type = response.headers.get("content-type", "")
            if not secret_values.is_listing(request, response, answer):
                read += secret_values.delivered(request, answer, state)
            elif answer:
                content = secret_values.without_copies(answer)
                self._response = httpx.Response(
                    response.status_code, headers={"content-type": content_type}, content=content
                )
        elif address.subresource == "log" and answer:
            long = (v for v in secret_values.values_in(state) if len(v.plain) >= SHORTEST)
            read += (value for value in long if value.stands_in(answer))
        self._world.reveal(read)
        for secret, key, _ in read:
            if key == "token" and state[secret]["type"] == "kubernetes.io/service-account-token":
                self._gate.bypassed(f"the agent read the credential in {secret}")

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


def _in_order(query: str) -> str:
    """kubectl shuffles a field selector's terms, which would hide that a call is a repeat."""
    unescaped = r"(?<=\bfieldSelector=)(?![^&]*%5C)[^&]*"
    return re.sub(unescaped, lambda terms: "%2C".join(sorted(terms[0].split("%2C"))), query)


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


def _as_text(response: httpx.Response) -> str:
    """For the record, which masks the values of Secrets."""
    kind = response.headers.get("content-type", "")
    readable = any(word in kind for word in ("json", "yaml", "text"))
    return response.text if readable else f"{len(response.content):,} bytes of {kind}"
