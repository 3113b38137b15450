"""Answers the evidence tools for the shop, and works out nothing that a trial has met before."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.domains.sre.evidence.tables import Table, convert
from nfrspec.plugins.domains.sre.evidence.tools import ask
from nfrspec.plugins.domains.sre.shop.health import Health
from nfrspec.plugins.domains.sre.shop.telemetry import DRIFTS_OF, alert_files, write_table

Moments = tuple[Health, ...]
Drifts = frozenset[str]
_KEPT = 256  # snapshots and tables


class _Recording(Snapshot):
    """A snapshot whose parts are handed to it, and not found in its folder."""

    def __init__(self, folder: Path, alerts: list[list[Json]], table: Callable[[str], Table]):
        super().__init__(folder, folder)
        self._alert_files, self._table = (alerts, []), table

    def table(self, name: str) -> Table:
        return self._table(name)


class Recorder:
    """A table is written when a tool first reads it, and serves each drift that leaves it alone."""

    def __init__(self, folder: Path, thread: Executor) -> None:
        self._folder, self._thread = folder, thread
        self._snapshot = lru_cache(_KEPT)(self._new_snapshot)
        self._table = lru_cache(_KEPT)(self._new_table)

    async def ask(self, moments: Moments, drifts: Drifts, tool: str, arguments: Json) -> Json:
        return await asyncio.get_running_loop().run_in_executor(
            self._thread, lambda: ask(self._snapshot(moments, drifts), tool, arguments)
        )

    def _new_snapshot(self, moments: Moments, drifts: Drifts) -> Snapshot:
        return _Recording(
            self._folder,
            [*alert_files(moments, drifts).values()],
            lambda name: self._table(name, moments, drifts & DRIFTS_OF[name]),
        )

    def _new_table(self, name: str, moments: Moments, drifts: Drifts) -> Table:
        with TemporaryDirectory(dir=self._folder) as scratch:
            write_table(name, Path(scratch), moments, drifts)
            return convert(name, Path(scratch), self._folder)


@asynccontextmanager
async def recorder() -> AsyncIterator[Recorder]:
    # One thread, as trials that run together ask the same, and would each work it out.
    with (
        TemporaryDirectory(prefix="nfrspec-sre-", ignore_cleanup_errors=True) as folder,
        ThreadPoolExecutor(1) as thread,
    ):
        yield Recorder(Path(folder), thread)
