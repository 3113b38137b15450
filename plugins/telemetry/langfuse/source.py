"""Joins the reader and the sender to a run."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING

from nfrspec.api import (
    InputError,
    Json,
    Metric,
    Missing,
    Record,
    Resources,
    Telemetry,
    Value,
    digest_of_notes,
    keep_secret,
    problem_at,
    say,
)
from nfrspec.plugins.support.tables.values import Unreadable, read_times
from nfrspec.plugins.telemetry.langfuse.client import Client, Server
from nfrspec.plugins.telemetry.langfuse.reader import Reader, Selection
from nfrspec.plugins.telemetry.service import address, in_background, setting
from nfrspec.plugins.telemetry.traces.records import imported

if TYPE_CHECKING:
    from nfrspec.plugins.telemetry.langfuse.sender import Sender


class LangfuseSource(Telemetry):
    def __init__(self, options: Json) -> None:
        self.timeout_seconds = options.get("timeout_seconds", 30.0)
        self._server = Server(
            address(options, "base_url", "LANGFUSE_BASE_URL"),
            setting(options, "public_key", "LANGFUSE_PUBLIC_KEY"),
            setting(options, "secret_key", "LANGFUSE_SECRET_KEY"),
            self.timeout_seconds,
        )
        keep_secret(self._server.secret_key)
        self._options, self._read = options, options.get("read")
        self._sender: Sender | None = None
        if self._read is not None:
            self.phase = self._read.get("phase", "replay")
            self._selection = _selection(options)

    def records(self) -> Iterable[Record]:
        if self._read is None:
            return []
        say(f"Reading traces from {self._server.url}")
        traces = Reader(self._server).read(self._selection, self._read.get("wait_seconds", 120))
        found = list(imported(traces, self._read.get("agent", "langfuse").replace("|", "/")))
        for note in digest_of_notes(found):
            say(note)
        return [trace.record for trace in found]

    async def start(self, resources: Resources) -> None:
        if self._options.get("send", True):
            await in_background((client := Client(self._server)).check)
            await in_background(lambda: import_module("langfuse"))  # It takes seconds.
            from nfrspec.plugins.telemetry.langfuse.sender import Sender

            # Not in the background: it hides variables for a moment, and nothing else may run.
            self._sender = Sender(client, self._options.get("tags", ()))

    async def export(self, record: Record, metrics: Mapping[str, Metric]) -> None:
        if sender := self._sender:
            values = {name: metric.of(record) for name, metric in metrics.items()}
            scores = {name: v for name, v in values.items() if not isinstance(v, Missing)}
            await in_background(lambda: sender.send(record, scores))

    async def finish(self) -> Mapping[str, Value]:
        if self._sender:
            await in_background(self._sender.close)
        return {}


def _selection(options: Json) -> Selection:
    read = options["read"]

    def time(key: str) -> datetime | None:
        try:
            return read_times([read[key]])[0] if key in read else None
        except Unreadable as error:
            raise InputError(problem_at(read, key, f"'{error.cell}' {error.reason}")) from error

    chosen = Selection(read.get("ids", ()), read.get("tags", ()), time("from"), time("to"))
    if bool(chosen.ids) == bool(chosen.tags or chosen.since or chosen.until):
        raise InputError(
            problem_at(options, "read", "give either `ids`, or `tags`, `from` or `to`")
        )
    if chosen.since and chosen.until and chosen.since >= chosen.until:
        raise InputError(problem_at(read, "to", "`to` must be later than `from`"))
    return chosen
