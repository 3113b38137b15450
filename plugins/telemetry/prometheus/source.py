"""Decides whose a server's counters are: a trial's if it ran alone, and always the run's."""

import asyncio
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from nfrspec.api import (
    InputError,
    Json,
    Metric,
    Missing,
    Record,
    Resources,
    Telemetry,
    Trial,
    Value,
    problem_at,
)
from nfrspec.plugins.telemetry.prometheus.feeds import Access, Mark, Page, Prometheus
from nfrspec.plugins.telemetry.prometheus.figures import SERVER_METRICS
from nfrspec.plugins.telemetry.service import address

_REQUEST_SECONDS = 10.0
_FRESH_SECONDS = 1.0
_SHARED = Missing("other trials used the server at the same time; set `concurrency: 1`")
_NO_MODEL = Missing("the agent called no model", applies=False)


class ServerWatch(Telemetry):
    def __init__(self, options: Json) -> None:
        self.timeout_seconds = options.get("timeout_seconds", 90.0)
        url = address(options, "url", "VLLM_PROMETHEUS_URL", "PROMETHEUS_URL")
        patience = min(self.timeout_seconds, _REQUEST_SECONDS)
        access = Access(url, options.get("headers", {}), options.get("labels", {}), patience)
        self._feed = (Page if urlsplit(url).path.endswith("/metrics") else Prometheus)(access)
        named = options.get("metrics", {})
        if named and isinstance(self._feed, Page):
            message = "PromQL needs a Prometheus, and this url is a server's own page"
            raise InputError(problem_at(options, "metrics", message))
        for name in named.keys() & {metric.name for metric in SERVER_METRICS}:
            raise InputError(problem_at(named, name, f"the metric '{name}' exists already"))
        entries = {n: e if isinstance(e, dict) else {"query": e} for n, e in named.items()}
        self._queries = {name: entry["query"] for name, entry in entries.items()}
        self.metrics = [
            *SERVER_METRICS,
            *(
                Metric(name, e.get("unit", "number"), e.get("definition", f"PromQL: {e['query']}"))
                for name, e in entries.items()
            ),
        ]
        self._run: Mark | None = None
        self._began = 0.0
        self._marks: dict[str, Mark | None] = {}  # of the trials under way; None if not alone
        self._turn = asyncio.Lock()
        self._settled: float | None = None  # when the samples last held all the work so far

    async def start(self, resources: Resources) -> None:
        self._resources = resources
        await resources.shared(self, self._feed.connected)

    async def before_trial(self, trial: Trial) -> None:
        async with self._turn:
            if self._marks:
                self._marks[trial.id] = None
                return
            # A pause may have held a model's warm-up, or a restart.
            pause = time.monotonic() - (self._settled or 0)
            if self._settled is None or (trial.model and pause > _FRESH_SECONDS):
                await self._feed.settle()
                self._settled = time.monotonic()
            if not self._run:
                self._run, self._began = await self._feed.mark(), time.monotonic()
            self._marks[trial.id] = await self._feed.mark()

    async def after_trial(self, record: Record, alone: bool) -> Mapping[str, Value]:
        mark = self._marks.pop(record.trial.id, None)
        if mark:
            self._feed.drop(mark)
        retried = any(wait.kind == "retry" for wait in record.waits)
        idle = record.metered and not record.model_calls and not retried
        if idle and not self._queries and isinstance(self._feed, Prometheus):
            return self._all(_NO_MODEL)  # Not worth the wait for a scrape.
        self._settled = None
        if not alone or not mark:
            self._resources.note(
                "Trials overlapped, and a server's counters cannot tell them apart, so its figures "
                "are for the whole run. Set `concurrency: 1` to have them for each trial."
            )
            return self._all(_SHARED)
        async with self._turn:  # No other trial starts until this one's last scrape is in.
            values = await self._measure(mark, record.ended.wall_seconds if record.ended else None)
            self._settled = time.monotonic()
        replied = [call.usage.output_tokens for call in record.model_calls]
        counted = values["server_generation_tokens"]
        comparable = record.metered and None not in replied and isinstance(counted, int)
        if comparable and counted != sum(filter(None, replied)):
            self._resources.note(
                "In some trials the server counted other tokens than the replies did. Its figures "
                "include every client, and calls that failed or were cut off."
            )
        return values

    async def finish(self) -> Mapping[str, Value]:
        return await self._measure(self._run, time.monotonic() - self._began) if self._run else {}

    async def _measure(self, mark: Mark, seconds: float | None) -> dict[str, Value]:
        await self._feed.close(mark)
        values = mark.window.figures(seconds)
        if mark.window.spoilt and (mark.window.first or not self._queries):
            self._resources.note(f"Some server figures are missing: {mark.window.spoilt}.")
        if isinstance(self._feed, Prometheus):
            for name, query in self._queries.items():
                values[name] = value = await self._feed.evaluate(query, mark)
                if isinstance(value, Missing):
                    self._resources.note(f"Some values of {name} are missing: {value.reason}.")
        return values

    def _all(self, reason: Missing) -> dict[str, Value]:
        return {metric.name: reason for metric in self.metrics}
