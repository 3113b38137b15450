"""The side of the Dask executor that runs in each worker's event loop."""

import asyncio
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from distributed import get_worker

from nfrspec.api import InfraError, Json, RemoteJob, Trial

LOST = "the Dask worker was lost"
LEASE_SECONDS = 60.0


class _Guest:
    """One run's share of a worker. It leaves when told to, or when its run has fallen silent."""

    def __init__(self, run: str, parcel: Json) -> None:
        self.job = RemoteJob(parcel)
        self.renewed = time.monotonic()
        self.attempts: set[asyncio.Task[None]] = set()
        self._lease = asyncio.create_task(self._expire(run))

    async def _expire(self, run: str) -> None:
        while time.monotonic() - self.renewed < LEASE_SECONDS:
            await asyncio.sleep(LEASE_SECONDS / 10)
        await close(run)

    async def leave(self) -> None:
        # Dask cannot cancel a running task, so this is how an interrupt reaches the trials.
        for task in self.attempts:
            task.cancel()
        await asyncio.gather(*self.attempts, return_exceptions=True)
        await self.job.close()
        self._lease.cancel()


_guests: dict[str, _Guest] = {}
_closed: set[str] = set()


def dask_setup(worker: Any) -> None:
    """A local worker shares the terminal. It must outlive Ctrl-C, to clean its trials up."""
    with suppress(ValueError):
        signal.signal(signal.SIGINT, lambda *_: None)


async def prepare(run: str, parcel: Json, trials: Sequence[Trial]) -> None:
    _guests[run] = _Guest(run, parcel)
    await _guests[run].job.start(trials)


async def renew(run: str) -> None:
    if run in _guests:
        _guests[run].renewed = time.monotonic()


async def close(run: str) -> None:
    _closed.add(run)
    if guest := _guests.pop(run, None):
        await guest.leave()


async def attempt(run: str, key: str, trial: Trial, parcel: Json) -> list[str]:
    worker, lines = get_worker(), list[str]()
    # Dask runs a lost worker's task again in silence. That must be an attempt of its own.
    if await worker.scheduler.event_is_set(name=key):
        raise InfraError(LOST)
    await worker.scheduler.event_set(name=key)
    if run in _closed:
        raise InfraError("the run has left this worker")
    if run not in _guests:
        _guests[run] = _Guest(run, parcel)
    guest = _guests[run]

    def send(line: str) -> None:
        worker.log_event(run, {"key": key, "index": len(lines), "line": line})
        lines.append(line)

    task = asyncio.create_task(guest.job.attempt(trial, send))
    guest.attempts.add(task)
    await asyncio.wait([task])
    guest.attempts.discard(task)
    if task.cancelled():
        raise InfraError("the run has left this worker")
    task.result()
    return lines
