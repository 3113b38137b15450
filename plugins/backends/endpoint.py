"""The HTTP side of a model server: its address, connections, silences and sizes.

It uses aiohttp, where the rest of nfrspec uses httpx. CPU that one call spends ends up in the
timings of all others in flight, and aiohttp spends least.
"""

import asyncio
import json
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import aiohttp
from yarl import URL

from nfrspec.api import (
    InfraError,
    InputError,
    Json,
    LimitReached,
    PermanentError,
    Reply,
    TransientError,
    keep_secret,
)
from nfrspec.plugins.backends import network
from nfrspec.plugins.backends.failures import failure
from nfrspec.plugins.backends.protocols.reader import ErrorInReply, Reader
from nfrspec.plugins.backends.protocols.wire import document

Sink = Callable[[bytes], Awaitable[None]]
LARGEST_BODY = 64 * 2**20  # a stream of some 200,000 tokens
_LARGEST_ERROR = 64 * 2**10
_QUESTION_SECONDS = 10.0  # for connecting, and for anything but a model call
_CLOSING_SECONDS = 0.05  # A body that ends this soon after its last event keeps its connection.
_IDLE_SECONDS = 120.0
_UNREACHED = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)


def address(base_url: str) -> URL:
    with suppress(ValueError):
        url = URL(base_url.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InputError("'base_url' must be an address that starts with http:// or https://")


class Endpoint:
    _session: aiohttp.ClientSession

    def __init__(self, url: URL, key: str, headers: Mapping[str, str], timeout: float) -> None:
        self.url, self._key, self._timeout = url.with_user(None), key, timeout
        keep_secret(key)
        # A server that compresses a stream holds its pieces back.
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        self._headers |= {name.title(): value for name, value in headers.items()}
        if url.user or url.password:
            login = f"{url.user or ''}:{url.password or ''}".encode()
            self._headers["Authorization"] = f"Basic {b64encode(login).decode()}"
        if not all(text.isascii() and text.isprintable() for text in self._headers.values()):
            raise InputError("'api_key' and 'headers' take only ASCII text on one line")
        self._addresses: dict[str, URL] = {}
        self._proxy: URL | None = None

    def __str__(self) -> str:
        return str(self.url.with_query(None))

    def _at(self, path: str) -> URL:
        """The address of a path below the base, with the base's query."""
        if path not in self._addresses:
            whole = f"{self.url.path.rstrip('/')}/{path}"
            self._addresses[path] = self.url.with_path(whole, keep_query=True)
        return self._addresses[path]

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._proxy = network.proxy_for(self.url)
        secure = any(url and url.scheme == "https" for url in (self.url, self._proxy))
        connector = aiohttp.TCPConnector(
            limit=0,  # A call that waited for a connection would seem slow.
            ssl=network.trusted() if secure else True,
            keepalive_timeout=_IDLE_SECONDS,
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            headers=self._headers,
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(connect=_QUESTION_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_LARGEST_ERROR,
        )
        async with self._session:
            yield

    async def ask(self, path: str, body: Json | None = None, seconds: float = 0) -> tuple[int, Any]:
        """The status and JSON of any other request. The status is 0 if the server says nothing."""
        method, url = "GET" if body is None else "POST", self._at(path)
        with self._naming_failures():
            try:
                async with (
                    asyncio.timeout(seconds or min(self._timeout, _QUESTION_SECONDS)),
                    self._session.request(
                        method, url, json=body, allow_redirects=False
                    ) as response,
                ):
                    content = await _start_of(
                        response, LARGEST_BODY if response.ok else _LARGEST_ERROR
                    )
            except _UNREACHED:
                raise
            except (TimeoutError, aiohttp.ClientError):
                return 0, None
        try:
            return response.status, json.loads(content)
        except (ValueError, RecursionError):
            return response.status, None

    async def call(
        self,
        path: str,
        body: Json,
        reader: Reader,
        on_token: Callable[[], None],
        sink: Sink | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        """One try at a model call. Only output ends a silence: keep-alive comments do not."""
        url, data = self._at(path), document(body)
        with self._naming_failures():
            try:
                async with (
                    asyncio.timeout(self._timeout) as silence,
                    self._session.post(
                        url, data=data, headers=headers, allow_redirects=False
                    ) as got,
                ):
                    if got.status >= 300:
                        raise await self._refusal(got)
                    await self._read(got, reader, silence, on_token, sink)
            except (TimeoutError, aiohttp.ClientError):
                if not reader.done:  # Otherwise only the end of the body is missing.
                    raise
            return reader.reply()

    async def _read(
        self,
        response: aiohttp.ClientResponse,
        reader: Reader,
        silence: asyncio.Timeout,
        on_token: Callable[[], None],
        sink: Sink | None,
    ) -> None:
        now, size = asyncio.get_running_loop().time, 0
        while data := await response.content.readany():
            if (size := size + len(data)) > LARGEST_BODY:
                whose = LimitReached if reader.pieces > 1 else InfraError  # A model may run on.
                raise whose(f"the model's reply is over the limit of {LARGEST_BODY >> 20} MB")
            if output := reader.feed(data):
                on_token()
            if sink:
                await sink(data)
            if output or reader.done:
                silence.reschedule(now() + (_CLOSING_SECONDS if reader.done else self._timeout))

    async def _refusal(self, response: aiohttp.ClientResponse) -> Exception:
        body = b""
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_QUESTION_SECONDS):
                body = await _start_of(response, _LARGEST_ERROR)
        text = self._without_key(body.decode(errors="replace"))
        return failure(response.status, text, response.headers.get("Retry-After", ""))

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorCertificateError as error:
            fault = f"cannot trust the model server at {self}: {error.certificate_error}"
            raise PermanentError(f"{fault}; {network.authorities()}") from error
        except aiohttp.ClientError as error:
            raise TransientError(self._without_key(self._describe(error))) from error
        except TimeoutError:
            raise TransientError(f"the model server was silent for {self._timeout:g} s") from None
        except ErrorInReply as error:
            raise failure(error.status, self._without_key(error.body)) from None

    def _describe(self, error: aiohttp.ClientError) -> str:
        cause = str(error) or type(error).__name__
        if isinstance(error, aiohttp.ClientResponseError):  # Its text would quote a whole address.
            cause = " ".join(f"{error.status} {error.message}".split())
        if not isinstance(error, _UNREACHED):
            return f"lost the model server at {self}: {cause}"
        if self._proxy:
            proxy = f"the proxy {self._proxy.origin()}, which the environment names,"
            return f"{proxy} gave no way to {self}: {cause}"
        reason = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else "timed out"
        return f"cannot reach the model server at {self}: {reason}"

    def _without_key(self, text: str) -> str:
        """Servers quote the key that they refuse. This hides one too short for `keep_secret`."""
        whole_word = rf"(?<![A-Za-z0-9]){re.escape(self._key)}(?![A-Za-z0-9])"
        return re.sub(whole_word, "[redacted]", text) if self._key else text


async def _start_of(response: aiohttp.ClientResponse, size: int) -> bytes:
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
