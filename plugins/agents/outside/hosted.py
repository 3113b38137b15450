"""Agents that are services: each trial is one call, so their start-up is no part of any."""

import json
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import cast

import httpx

from nfrspec.api import (
    AgentError,
    InfraError,
    InputError,
    Json,
    Resources,
    describe,
    excerpt,
    problem_at,
)
from nfrspec.plugins.agents.outside.base import OutsideAgent, Turn
from nfrspec.plugins.agents.outside.endpoints import is_loopback
from nfrspec.plugins.agents.outside.front import Front
from nfrspec.plugins.agents.outside.service import Service
from nfrspec.plugins.backends.network import httpx_settings, way_to
from nfrspec.plugins.support.processes.run import MAX_BYTES

# The service turned the call away, so its agent never had the goal.
_TURNED_AWAY = {
    **dict.fromkeys((301, 302, 303, 307, 308, 404, 405), "check `url`"),
    **dict.fromkeys((401, 403, 407), "check `headers`"),
    429: "lower `concurrency`",
}
NEVER_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


class Hosted(OutsideAgent):
    def __init__(self, options: Json) -> None:
        super().__init__(options, {})
        self.url = _url(options)
        for name, value in options.get("headers", {}).items():
            if not (value.isascii() and value.isprintable() and value == value.strip()):
                message = (
                    f"the header '{name}' must be one line of ASCII, with no space at its ends"
                )
                raise InputError(problem_at(options["headers"], name, message))
        self._service = Service(options, self.url) if "start" in options else None
        self._front = Front(options["proxies"]) if "proxies" in options else None
        if self._front:
            self.locks = (f"the proxies at {self._front.url}",)
        if is_loopback(self.url.host):
            return
        if not self._front:
            self.notes = [
                f"The agent at {self.url.host} reaches tools and a model only if it is on this "
                "machine. To serve them further, give it `proxies`."
            ]
        elif self.url.scheme != "https":
            message = "'url' must be https off loopback, since the proxies' token is sent there"
            raise InputError(problem_at(options, "url", message))

    @abstractmethod
    async def ask(self, task: Json, turn: Turn, teardown: AsyncExitStack) -> str:
        """Call `begin(turn)`, give the service the task, and return its answer."""

    async def start(self, resources: Resources) -> None:
        await super().start(resources)
        if self._service:
            self._service.check(self.env.get("PATH", self.path))
        await resources.shared(self, self._for_the_run)

    @asynccontextmanager
    async def _for_the_run(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            self.http = await stack.enter_async_context(
                httpx.AsyncClient(
                    headers={**self.options.get("headers", {}), "Accept-Encoding": "identity"},
                    timeout=httpx.Timeout(None, connect=10),  # The trial has its own limit.
                    # A kept connection may close as we use it, which would read as a crash.
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
                    event_hooks={"response": [_vet]},
                    **httpx_settings(str(self.url)),
                )
            )
            if self._front:
                await stack.enter_async_context(self._front.served())
            if self._service:
                await stack.enter_async_context(self._service.kept())
            yield

    async def work(self, turn: Turn, teardown: AsyncExitStack) -> str:
        lasting: dict[str, str] = {}
        if self._front:
            lasting = await teardown.enter_async_context(self._front.leading_to(turn))
        if self._service:
            await self._service.ensure(self.with_env({"PATH": self.path, **lasting}))
        env = self.with_env(self.variables(turn) | lasting)
        task = {"goal": turn.session.goal, "trial": env["NFRSPEC_TRIAL"], "env": env}
        try:
            return await self.ask(task, turn, teardown)
        except BaseException as error:
            if self._front and self._service:  # Still at work, it could act in the next trial.
                self._service.outdate()
            if isinstance(error, httpx.HTTPError):
                raise self.blame(error) from error
            raise

    def begin(self, turn: Turn) -> None:
        """The agent's time starts."""
        if self._front:
            self._front.admit()
        # With trials side by side, nobody knows for which of them the service computes.
        turn.watch.start(self._service.cpu_seconds if self._service and self._front else None)

    def blame(self, error: BaseException) -> Exception:
        if isinstance(error, NEVER_CONNECTED):
            where = f"{self.url}{way_to(str(self.url))}"
            return InfraError(f"cannot reach the agent at {where}: {describe(error)}")
        return AgentError(f"the service broke off: {describe(error)}")


class Http(Hosted):
    async def ask(self, task: Json, turn: Turn, teardown: AsyncExitStack) -> str:
        self.begin(turn)
        headers = {"Content-Type": "application/json"}
        text = (await self.http.post(self.url, content=json.dumps(task), headers=headers)).text
        with suppress(ValueError, RecursionError):
            match json.loads(text.removeprefix("\ufeff")):
                case {"answer": str(answer)} | str(answer):
                    return answer.strip()
                case {"answer": answer}:
                    return "" if answer is None else json.dumps(answer, ensure_ascii=False)
        return text.strip()


def _url(options: Json) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(options["url"])
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
            return url
    raise InputError(problem_at(options, "url", "'url' must be like http://127.0.0.1:8080/run"))


async def _vet(response: httpx.Response) -> None:
    """Limit a reply's size, and name whose failure a bad status is."""
    response.stream = _Limited(cast(httpx.AsyncByteStream, response.stream))
    if response.is_success:
        return
    await response.aread()
    said = f"the service answered {response.status_code}: {excerpt(response.text.strip(), 500)}"
    if advice := _TURNED_AWAY.get(response.status_code):
        raise InfraError(f"{said} ({advice})")
    raise AgentError(said)


class _Limited(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_BYTES:
                raise AgentError(f"the service's reply is over {MAX_BYTES >> 20} MB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
