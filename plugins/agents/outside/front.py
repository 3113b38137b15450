"""One address and token for a whole run, which lead to the proxies of the present trial."""

import base64
import json
import re
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import httpx
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp

from nfrspec.api import InputError, Json, path_at, problem_at
from nfrspec.plugins.agents.outside import endpoints
from nfrspec.plugins.agents.outside.base import Turn
from nfrspec.plugins.agents.outside.endpoints import Address
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import write_kubeconfig
from nfrspec.plugins.support.local_server import HOST, TOKEN_HEADERS, Place, refusal, serve
from nfrspec.plugins.support.processes.run import scratch_folder

_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")  # It is also part of addresses.
_OF_ONE_HOP = ("host", "connection", "content-length", "transfer-encoding", "upgrade", "date")


class Front:
    def __init__(self, options: Json) -> None:
        self._options = options
        host, token = options.get("host", HOST), options.get("token", "")
        try:
            address = ip_address(host)
        except ValueError:
            raise self._fault("host", "'host' must be an IP address of this machine") from None
        if "token" in options and not _TOKEN.fullmatch(token):
            raise self._fault("token", "'token' must be 16 or more letters, digits and -._~")
        if ("certificate" in options) != ("key_file" in options):
            raise self._fault("port", "'certificate' and 'key_file' go together")
        secure = "certificate" in options
        if not address.is_loopback and not (secure and token):
            raise self._fault(
                "host", "off loopback, the proxies need 'certificate', 'key_file' and 'token'"
            )
        if address.is_unspecified and "url" not in options:
            raise self._fault("host", f"with {host}, give the 'url' that the agent is to call")
        name = f"[{host}]" if address.version == 6 else host
        own = f"{'https' if secure else 'http'}://{name}:{options['port']}"
        self.url: str = options.get("url", own).rstrip("/")
        plain = re.match(r"http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/|$)", self.url)
        if not (plain or self.url.startswith("https://")):
            raise self._fault("url", "off loopback, 'url' must start with https://")
        self._place = Place(host, options["port"], token, self._tls() if secure else None)
        self._routes: dict[str, tuple[httpx.AsyncClient, Address]] = {}
        self._admitting = False

    def _fault(self, key: str, message: str) -> InputError:
        return InputError(problem_at(self._options, key, message))

    def _tls(self) -> ssl.SSLContext:
        certificate, key = (path_at(self._options, name) for name in ("certificate", "key_file"))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            message = "these must be PEM files: a certificate, and its key without a password"
            raise self._fault("certificate", message) from error
        return context

    @asynccontextmanager
    async def served(self) -> AsyncIterator[None]:
        """Surrounds the run."""
        async with AsyncExitStack() as stack:
            try:
                endpoint = await stack.enter_async_context(serve(self._handle, place=self._place))
            except OSError as error:
                where = f"{self._place.host}, port {self._place.port}"
                raise self._fault("port", f"cannot listen on {where}: {error.strerror}") from error
            self._token = endpoint.token
            folder = stack.enter_context(scratch_folder())
            self._cluster = self._write_kubeconfig(folder / "kubeconfig")
            yield

    def _write_kubeconfig(self, path: Path) -> dict[str, str]:
        # kubectl sends a token only over TLS, so it is in the address too.
        url, trusted = f"{self.url}/{self._token}/kubernetes", ""
        if "certificate" in self._options:  # The same file may hold the key.
            text = path_at(self._options, "certificate").read_text("ascii", "ignore")
            trusted = "\n".join(re.findall(r"(?s)-+BEGIN CERTIFICATE.*?END CERTIFICATE-+", text))
        return write_kubeconfig(path, url, trusted, self._token) | {"KUBERNETES_URL": url}

    @asynccontextmanager
    async def leading_to(self, turn: Turn) -> AsyncIterator[dict[str, str]]:
        """Yield the variables that take the place of this trial's, and are the same in the next."""
        own, variables = turn.proxies, dict(turn.proxies)
        variables |= endpoints.to_tools(self.url, self._token)
        targets = {"mcp": Address(own["NFRSPEC_MCP_URL"], own["NFRSPEC_MCP_TOKEN"])}
        if turn.session.meter:
            lasting = endpoints.to_model(self.url, self._token)
            variables |= {name: value for name, value in lasting.items() if name in own}
            targets["v1"] = Address(own["OPENAI_BASE_URL"], own["OPENAI_API_KEY"])
        for name, address in endpoints.addresses(turn.world).items():
            if name == "KUBECONFIG":
                targets["kubernetes"] = address
                variables |= self._cluster
            else:
                targets[route := name.removesuffix("_URL").lower()] = address
                variables[name] = f"{self.url}/{self._token}/{route}"
        async with AsyncExitStack() as stack:
            stack.callback(self._close)
            for route, address in targets.items():
                self._routes[route] = await stack.enter_async_context(_client(address)), address
            yield variables

    def admit(self) -> None:
        """The agent's time has started, so it may do more than learn what is on offer."""
        self._admitting = True

    def _close(self) -> None:
        self._routes, self._admitting = {}, False

    async def _handle(self, request: Request) -> ASGIApp:
        route, slash, rest = request.scope["raw_path"].decode("latin-1")[1:].partition("/")
        routes = self._routes  # A request that is slow to arrive must not reach the next trial.
        body = await request.body()
        if routes is not self._routes or not routes:
            return refusal(503, "no trial is running")
        if not (self._admitting or _asks_what_is_offered(route, rest, body)):
            return refusal(503, "the trial has not begun")
        if route not in routes:
            return refusal(404, f"this trial has only /{', /'.join(routes)}")
        client, target = routes[route]
        dropped = (*_OF_ONE_HOP, *TOKEN_HEADERS)
        headers = [pair for pair in request.headers.raw if pair[0].decode() not in dropped]
        headers += [(b"authorization", f"Bearer {target.token}".encode())] * bool(target.token)
        query = request.scope["query_string"].decode("latin-1")
        url = f"{target.url.rstrip('/')}{slash}{rest}{'?' * bool(query)}{query}"
        try:
            onward = httpx.Request(request.method, url, headers=headers, content=body)
            response = await client.send(onward, stream=True)
        except (httpx.HTTPError, httpx.InvalidURL, RuntimeError) as error:
            return refusal(503, f"the trial's /{route} does not answer: {type(error).__name__}")
        kept = {name: value for name, value in response.headers.items() if name not in _OF_ONE_HOP}
        return StreamingResponse(_chunks(response), response.status_code, kept)


def _client(address: Address) -> httpx.AsyncClient:
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if address.authority:
        trust.load_verify_locations(cadata=base64.b64decode(address.authority).decode())
    elif address.url.startswith("https"):
        trust.load_default_certs()
    limits = httpx.Limits(max_connections=None)
    return httpx.AsyncClient(verify=trust, timeout=None, limits=limits, trust_env=False)


def _asks_what_is_offered(route: str, rest: str, body: bytes) -> bool:
    """Many services list their tools and models as they start."""
    if route != "mcp":
        return (route, rest) == ("v1", "models")
    with suppress(ValueError, RecursionError, AttributeError):
        return bool(json.loads(body or "{}").get("method") != "tools/call")
    return False


async def _chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    try:
        with suppress(httpx.HTTPError):  # The trial ended first.
            async for chunk in response.aiter_raw():
                yield chunk
    finally:
        await response.aclose()
