"""A real Prometheus for one trial. It is given the incident's past, and then follows the world."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import httpx

from nfrspec.api import InfraError
from nfrspec.plugins.domains.sre.apis.remote_write import HEADERS, Scrapes, Series, body, series_of
from nfrspec.plugins.domains.sre.model.alerts import firing, rules
from nfrspec.plugins.domains.sre.model.metrics import Scraper
from nfrspec.plugins.domains.sre.model.world import World
from nfrspec.plugins.kubernetes.clusters.remote import PATIENCE, attempts
from nfrspec.plugins.support.background import meanwhile
from nfrspec.plugins.support.processes.run import free_port, scratch_folder, started
from nfrspec.plugins.support.read_proxy import Read, Reply, Service, forwarded

_PAST_STEP, _PRESENT_STEP = 30, 10  # seconds between samples
_OLDEST_ALERT = 6 * 3600  # seconds before the first sample, for one that has always fired
_CLOCK = ":last_evaluation:seconds"  # a rule of ours, which tells how far the others have got
_CONFIG = {"global": {"evaluation_interval": "500ms"}, "rule_files": ["*.rules"]}
_FLAGS = (
    *("--config.file=config.yml", "--storage.tsdb.path=data", "--query.timeout=30s"),
    *("--web.enable-remote-write-receiver", "--rules.alert.for-grace-period=0s"),
)
_ASKING = ("query", "query_range", "query_exemplars", "series", "labels")
_DESCRIPTION = (
    "Ask Prometheus' HTTP API, such as /api/v1/alerts, /api/v1/label/__name__/values, or "
    "/api/v1/query with the parameter `query`."
)


class Prometheus:
    """It starts when it is first needed."""

    def __init__(self, program: str, world: Callable[[], World], stack: AsyncExitStack) -> None:
        self._program, self._world, self._stack = program, world, stack
        self._busy = asyncio.Lock()
        self._shown: World | None = None  # as of the latest samples
        self._sampled = 0  # their time, in milliseconds
        self._changed = 0.0  # a read waits for an evaluation that began after this time
        self.service = Service(
            "prometheus",
            _DESCRIPTION,
            self._answer,
            paths=("/api/v1/*", "/federate", "/-/healthy", "/-/ready"),
            posts=[f"/api/v1/{name}" for name in _ASKING],
            prepare=self._be_current,
        )

    async def follow(self) -> None:
        """Store what has happened since the last time."""
        async with self._busy:
            world = self._world()
            if self._shown is None or world.drifts != self._shown.drifts:  # which change its past
                await self._begin(world)
            elif world is not self._shown:
                # Two samples give a new counter its rate.
                await self._write(await asyncio.to_thread(self._present, world, 2))
                # An evaluation that began while they were on their way has not seen them.
                self._changed = max(time.time(), self._sampled / 1000)
            elif time.time() - self._sampled / 1000 >= _PRESENT_STEP:
                await self._write(await asyncio.to_thread(self._present, world, 1))
            self._shown = world

    async def keep_following(self) -> None:
        while True:
            await asyncio.sleep(1)
            if self._shown:
                with suppress(InfraError):  # The next read meets it too, and ends the trial.
                    await self.follow()

    async def _answer(self, read: Read) -> Reply:
        return await forwarded(self._client, read)

    async def _be_current(self) -> None:
        await self.follow()
        # From the third evaluation on, alerts have the ages that their past gives them.
        seen = f"{_CLOCK} >= {self._changed} and count_over_time({_CLOCK}[1d]) >= 3"
        async for _ in attempts("Prometheus to evaluate its rules", self._process):
            with suppress(httpx.HTTPError):
                answer = await self._client.get("/api/v1/query", params={"query": seen})
                if answer.raise_for_status().json()["data"]["result"]:
                    return

    async def _begin(self, world: World) -> None:
        """Prometheus reads the ages of alerts only as it starts, so it is started twice."""
        await self._stack.aclose()
        self._shown, self._scraper, self._scrapes = None, Scraper(), Scrapes()
        folder = self._stack.enter_context(scratch_folder("nfrspec-prometheus-"))
        (folder / "config.yml").write_text(json.dumps(_CONFIG))
        async with self._running(folder):
            await self._write(await asyncio.to_thread(self._past, world))
        group = {"name": "incident", "rules": [*rules(world), {"record": _CLOCK, "expr": "time()"}]}
        (folder / "alerts.rules").write_text(json.dumps({"groups": [group]}))
        await self._stack.enter_async_context(self._running(folder))

    @asynccontextmanager
    async def _running(self, folder: Path) -> AsyncIterator[None]:
        address, log = f"127.0.0.1:{free_port()}", folder / "prometheus.log"
        argv = [self._program, *_FLAGS, f"--web.listen-address={address}"]
        client = partial(httpx.AsyncClient, timeout=PATIENCE, trust_env=False, verify=False)
        with log.open("wb") as output:
            async with (
                started(argv, cwd=folder, output=output) as process,
                client(base_url=f"http://{address}") as self._client,
            ):
                self._process = {log: process}
                async for _ in attempts("Prometheus to start", self._process):
                    with suppress(httpx.TransportError):
                        if (await self._client.get("/-/ready")).is_success:
                            break
                yield

    def _past(self, world: World) -> bytes:
        """Every series up to now, with those that Prometheus itself keeps of firing alerts."""
        now, alerting, ages = time.time(), Scrapes(), dict[Series, float]()
        steps = range(int(world.start), int(now), _PAST_STEP)
        for at in sorted({*steps, *map(int, world.turns(now)), int(now) - 1, int(now)}):
            on, earlier, ages = {}, ages, {}
            for alert in firing(world, at):
                labels = {"alertname": alert.name} | alert.labels
                on[series_of("ALERTS", labels | {"alertstate": "firing"})] = 1.0
                began = at if at > world.start else max(alert.since, at - _OLDEST_ALERT)
                age = series_of("ALERTS_FOR_STATE", labels)
                ages[age] = earlier.get(age, int(began))
            alerting.add(ages | on, at * 1000)
            self._scrape(world, at * 1000)
        return body(self._scrapes, alerting)

    def _present(self, world: World, samples: int) -> bytes:
        for _ in range(samples):
            self._scrape(world, max(int(time.time() * 1000) + 1, self._sampled + 10))
        return body(self._scrapes)

    def _scrape(self, world: World, milliseconds: int) -> None:
        samples = self._scraper.scrape(world, milliseconds / 1000)
        self._scrapes.add({series_of(s.name, s.labels): s.value for s in samples}, milliseconds)
        self._sampled = milliseconds

    async def _write(self, content: bytes) -> None:
        try:
            answer = await self._client.post("/api/v1/write", content=content, headers=HEADERS)
        except httpx.HTTPError as error:
            raise InfraError(f"Prometheus does not answer: {error!r}") from error
        if answer.is_error:
            raise InfraError(f"Prometheus refuses the incident's series: {answer.text[:300]}")


@asynccontextmanager
async def prometheus(program: str, world: Callable[[], World]) -> AsyncIterator[Prometheus]:
    async with AsyncExitStack() as stack:
        server = Prometheus(program, world, stack)
        async with meanwhile(server.keep_following()):
            yield server
