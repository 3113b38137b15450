"""Two ways to a server's raw samples: its own page, and a Prometheus that scrapes it."""

import asyncio
import json
import math
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
from yarl import URL

from nfrspec.api import InfraError, Missing, Value
from nfrspec.plugins.backends.network import httpx_settings, proxy_for, trusted, way_to
from nfrspec.plugins.telemetry.prometheus.figures import (
    GENERATED,
    NAMES,
    Samples,
    Series,
    Window,
    parse_page,
    series,
)
from nfrspec.plugins.telemetry.service import in_background

_POLL_SECONDS = 0.5
_NO_SERIES = "no series of vLLM or llama.cpp was found when the work began"


@dataclass(frozen=True)
class Access:
    url: str
    headers: Mapping[str, str]
    labels: Mapping[str, str]
    timeout_seconds: float

    def silent(self, error: Exception) -> InfraError:
        """A client's own message is a screenful about its connection pool."""
        return InfraError(f"no answer from {self.url}{way_to(self.url)} ({type(error).__name__})")


@dataclass(eq=False)
class Mark:
    """The moment from which some work is measured."""

    time: float
    window: Window


def _mark(moment: float, samples: Samples) -> Mark:
    return Mark(moment, Window(samples, "" if samples else _NO_SERIES))


class Page:
    """Reads the page before and after the work, and in between for the gauges."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._open: set[Mark] = set()
        self._reading = asyncio.Lock()  # Samples out of order would look like a reset.

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        access = self._access
        way = httpx_settings(access.url)
        with httpx.Client(
            headers=access.headers, timeout=access.timeout_seconds, **way
        ) as self._http:
            await self._read()
            polling = asyncio.create_task(self._poll())
            try:
                yield
            finally:
                polling.cancel()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(Exception):  # The reading at the end of the work reports a fault.
                await self._read()

    async def _read(self, ending: Mark | None = None) -> Samples:
        async with self._reading:
            marks = list(self._open)
            samples = await in_background(self._fetch)
            for mark in marks:
                mark.window.add(samples, at_work=mark in self._open)
            if ending:
                ending.window.add(samples, at_work=False)
            return samples

    def _fetch(self) -> Samples:
        try:
            reply = self._http.get(self._access.url)
        except httpx.HTTPError as error:
            raise self._access.silent(error) from error
        if reply.status_code != 200:
            raise InfraError(f"{self._access.url} answered {reply.status_code}")
        wanted = set(self._access.labels.items())
        return {key: value for key, value in parse_page(reply.text).items() if wanted <= key[1]}

    async def settle(self) -> None:
        """A page is always up to date."""

    async def mark(self) -> Mark:
        self._open.add(mark := _mark(time.time(), await self._read()))
        return mark

    def drop(self, mark: Mark) -> None:
        self._open.discard(mark)

    async def close(self, mark: Mark) -> None:
        self.drop(mark)
        await self._read(ending=mark)


class Refused(InfraError):
    """Prometheus answers a query with an error."""


class Prometheus:
    """Subtracts raw samples, since `increase()` extrapolates. All times are by its own clock."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._labels = "".join(f",{k}={json.dumps(v)}" for k, v in access.labels.items())
        names = "|".join(sorted(name.replace(":", "[:_]") for name in NAMES))
        self._selector = f'{{__name__=~"{names}"{self._labels}}}'

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        self._client = await in_background(self._connect)
        await self._now()
        yield

    def _connect(self) -> Any:
        from prometheus_api_client import PrometheusConnect

        access = self._access
        return PrometheusConnect(
            access.url,
            dict(access.headers),
            retry=0,
            timeout=access.timeout_seconds,
            session=_session(access.url),
        )

    async def query(self, query: str, at: float | None = None) -> Any:
        from prometheus_api_client.exceptions import PrometheusApiClientException

        params = {} if at is None else {"time": f"{at:.3f}"}
        try:
            return await in_background(lambda: self._client.custom_query(query, params))
        except OSError as error:
            raise self._access.silent(error) from error
        except PrometheusApiClientException as error:
            raise Refused(f"Prometheus refused the query: {error!s:.300}") from error

    async def _now(self) -> float:
        return float((await self.query("time()"))[1])

    async def settle(self) -> None:
        """Wait for a scrape that began after this moment, and so holds all that went before."""
        names = "|".join(name.replace(":", "[:_]") for name in GENERATED)
        oldest = f'min(timestamp({{__name__=~"{names}"{self._labels}}})) or min(timestamp(up))'
        moment = await self._now()
        while (found := await self.query(oldest)) and float(found[0]["value"][1]) <= moment:
            await asyncio.sleep(_POLL_SECONDS / 2)

    async def mark(self) -> Mark:
        moment = await self._now()
        found = await self.query(self._selector, moment)
        return _mark(moment, {_series(row): float(row["value"][1]) for row in found})

    def drop(self, mark: Mark) -> None:
        """Nothing is gathered while the work goes on."""

    async def close(self, mark: Mark) -> None:
        ended = await self._now()
        await self.settle()
        now = await self._now()
        scrapes: defaultdict[float, dict[Series, float]] = defaultdict(dict)
        for row in await self.query(f"{self._selector}[{_span(now - mark.time)}]", now):
            for moment, value in row["values"]:
                scrapes[moment][_series(row)] = float(value)
        for moment, samples in sorted(scrapes.items()):
            mark.window.add(samples, at_work=moment <= ended)
        final = (key for moment, samples in scrapes.items() if moment > ended for key in samples)
        if mark.window.first and _servers(final) != _servers(mark.window.first):
            mark.window.spoilt = "a server came or went, or its last scrape failed"

    async def evaluate(self, query: str, mark: Mark) -> Value:
        now = await self._now()
        try:
            found = await self.query(query.replace("$__range", _span(now - mark.time)), now)
        except Refused as error:
            return Missing(str(error))
        if found and not isinstance(found[0], dict):
            found = [{"value": found}]  # a scalar
        if len(found) != 1 or "value" not in found[0]:
            advice = "; reduce them to one, as with sum()" if found else ""
            return Missing(f"the query gave {len(found)} series{advice}")
        value = float(found[0]["value"][1])
        return value if math.isfinite(value) else Missing(f"the query gave {value}")


def _session(url: str) -> Any:
    """Takes the way that a model call would, where requests has rules of its own."""
    import requests

    proxy = proxy_for(URL(url))

    class Session(requests.Session):
        def merge_environment_settings(self, *given: Any) -> Any:
            found = super().merge_environment_settings(*given)
            return {**found, "proxies": {"all": str(proxy)} if proxy else {}}

    session = Session()
    if url.startswith("https"):
        trusted()  # It names a file that is wrong.
        session.verify = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or True
    return session


def _series(row: Any) -> Series:
    labels = dict(row["metric"])
    return series(labels.pop("__name__"), labels)


def _servers(keys: Iterable[Series]) -> set[str | None]:
    return {dict(labels).get("instance") for _, labels in keys}


def _span(seconds: float) -> str:
    return f"{max(math.ceil(seconds * 1000), 1)}ms"
