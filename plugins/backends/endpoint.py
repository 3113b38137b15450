"""The HTTP side of a model server: its address, credentials, connections and silences."""

import asyncio
import json
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import cached_property
from typing import Any
from urllib.request import getproxies

import httpx

from nfrspec.api import InputError, Json, Reply, TransientError, keep_secret
from nfrspec.plugins.backends.failures import failure
from nfrspec.plugins.backends.replies import ErrorInReply, Reader
from nfrspec.plugins.backends.transport import Connection

Sink = Callable[[bytes], Awaitable[None]]
_QUESTION_SECONDS = 10.0  # for connecting, and for anything but a model call
_CLOSING_SECONDS = 0.05  # A body that ends this soon after its last event keeps its connection.
_UNREACHED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|::1")


class Endpoint:
    def __init__(self, base_url: str, api_key: str, headers: Json, timeout: float) -> None:
        try:
            self.url = httpx.URL(base_url.strip())
        except httpx.InvalidURL:
            self.url = httpx.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise InputError("'base_url' must be an address that starts with http:// or https://")
        self.azure = self.url.host.endswith(".azure.com") or "api-version" in self.url.params
        self._timeout, self._key = timeout, api_key.strip()
        keep_secret(self._key)
        auth = {"api-key": self._key} if self.azure else {"Authorization": f"Bearer {self._key}"}
        self._headers = {"Content-Type": "application/json"} | (auth if self._key else {}) | headers
        if not all(text.isascii() and text.isprintable() for text in self._headers.values()):
            raise InputError("'api_key' and 'headers' take only ASCII text on one line")
        self._loopback = bool(_LOOPBACK.fullmatch(self.url.host))
        proxied = not self._loopback and {"http", "all"} & getproxies().keys()
        self._direct = self.url.scheme == "http" and not proxied
        self._clients: list[httpx.AsyncClient] = []
        self._idle: list[httpx.AsyncClient] = []

    def __str__(self) -> str:
        return str(self.url.copy_with(userinfo=b"", query=None))

    def at(self, path: str) -> httpx.URL:
        """The address of a path below the base, with the base's query."""
        return self.url.copy_with(path=f"{self.url.path.rstrip('/')}/{path}")

    @asynccontextmanager
    async def opened(self, calls_at_once: int = 0) -> AsyncIterator[None]:
        """Make the clients now, so that no call's time includes that."""
        self._idle += [self._new_client() for _ in range(calls_at_once)]
        try:
            yield
        finally:
            clients, self._clients, self._idle = self._clients, [], []
            for client in clients:
                await client.aclose()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()  # Loading the authorities takes tens of milliseconds.

    def _new_client(self) -> httpx.AsyncClient:
        client = httpx.AsyncClient(
            headers=self._headers,
            timeout=httpx.Timeout(None, connect=_QUESTION_SECONDS),
            transport=Connection() if self._direct else None,
            verify=self._direct or self._tls,
            trust_env=not self._loopback,
        )
        self._clients.append(client)
        return client

    @contextmanager
    def _client(self) -> Iterator[httpx.AsyncClient]:
        """A client for one call at a time: a shared pool costs twice the CPU."""
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            yield client
        except httpx.RequestError as error:
            cause = self._without_key(str(error)) or type(error).__name__
            verb = "cannot reach" if isinstance(error, _UNREACHED) else "lost"
            raise TransientError(f"{verb} the model server at {self}: {cause}") from error
        finally:
            self._idle.append(client)

    async def ask(self, path: str, body: Json | None = None, seconds: float = 0) -> tuple[int, Any]:
        """The status and JSON of any other request. The status is 0 if the server says nothing."""
        with self._client() as client:
            try:
                async with asyncio.timeout(seconds or min(self._timeout, _QUESTION_SECONDS)):
                    method = "GET" if body is None else "POST"
                    response = await client.request(method, self.at(path), json=body)
            except (TimeoutError, httpx.RemoteProtocolError, httpx.ReadError):
                return 0, None
        try:
            return response.status_code, response.json()
        except ValueError:
            return response.status_code, None

    async def call(
        self,
        url: httpx.URL,
        body: Json,
        reader: Reader,
        on_token: Callable[[], None],
        sink: Sink | None = None,
    ) -> Reply:
        """One try at a model call. Only output ends a silence: keep-alive comments do not."""
        now = asyncio.get_running_loop().time
        content = json.dumps(body, separators=(",", ":"))
        try:
            with self._client() as client:
                request = client.build_request("POST", url, content=content)
                async with (
                    asyncio.timeout(self._timeout) as silence,
                    aclosing(await client.send(request, stream=True)) as response,
                ):
                    await self._refuse_errors(response)
                    async for data in response.aiter_bytes():
                        if reader.feed(data):
                            silence.reschedule(now() + self._timeout)
                            on_token()
                        if sink:
                            await sink(data)
                        if reader.done:
                            silence.reschedule(now() + _CLOSING_SECONDS)
            return reader.reply()
        except ErrorInReply as error:
            raise failure(error.status, self._without_key(error.body)) from None
        except TimeoutError:
            if reader.done:
                return reader.reply()
            raise TransientError(f"the model server was silent for {self._timeout:g} s") from None

    async def _refuse_errors(self, response: httpx.Response) -> None:
        if not response.is_success:
            await response.aread()
            body = self._without_key(response.text)
            raise failure(response.status_code, body, response.headers.get("retry-after", ""))

    def _without_key(self, text: str) -> str:
        """Servers quote the key that they refuse. This hides one too short for `keep_secret`."""
        whole_word = rf"(?<![A-Za-z0-9]){re.escape(self._key)}(?![A-Za-z0-9])"
        return re.sub(whole_word, "[redacted]", text) if self._key else text
