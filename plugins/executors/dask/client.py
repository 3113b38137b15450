"""The side of the Dask executor that runs beside the run's folder."""

import asyncio
import logging
import math
import pickle
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import dask
from distributed import Client, LocalCluster

from nfrspec.api import Emit, Executor, InfraError, InputError, PreparedJob, RemoteJob, Trial
from nfrspec.plugins.executors.dask import worker

PATIENCE_SECONDS = 60.0  # with a cluster that has no worker
_ROLL_CALL_SECONDS = 2.0


class Dask(Executor):
    def __init__(self, address: str | None, workers: int) -> None:
        self._address, self._size = address, workers
        self._run = f"nfrspec-{uuid.uuid4().hex}"
        self._listeners: dict[str, Callable[[int, str], None]] = {}
        self._claims: list[str] = []  # markers on the scheduler that are no longer needed
        self._alive: list[str] = []
        self._last_seen = time.monotonic()

    async def prepare(self, job: PreparedJob, trials: Sequence[Trial]) -> None:
        parcel = RemoteJob.pack(job)
        self._client = await job.resources.shared(self, lambda: self._connected(job))
        while not self._alive:
            self._check_cluster()
            await asyncio.sleep(0.05)
        # One worker checks models and clusters, so that a mistake shows before the first trial.
        replies = await self._client.run(
            worker.prepare,
            self._run,
            parcel,
            list(trials),
            workers=self._alive[:1],
            on_error="return",
        )
        # A task of its own, so that it is sent once and outlives the loss of any worker.
        self._parcel = self._client.submit(pickle.loads, pickle.dumps(parcel), key=self._run)
        for reply in replies.values():
            if isinstance(reply, InputError | InfraError):
                raise reply
            if isinstance(reply, BaseException):
                raise InfraError(f"a Dask worker cannot run nfrspec: {reply!r}")

    @asynccontextmanager
    async def _connected(self, job: PreparedJob) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            target = self._address or await stack.enter_async_context(self._local_cluster(job))
            try:
                client = Client(target, asynchronous=True, set_as_default=False, timeout=10)
                await stack.enter_async_context(client)
            except (OSError, ValueError) as error:
                raise InfraError(
                    f"cannot reach the Dask scheduler at {self._address}: {error}"
                ) from error
            client.subscribe_topic(self._run, self._hear)
            stack.push_async_callback(self._dismiss, client)
            stack.callback(asyncio.create_task(self._call_the_roll(client)).cancel)
            yield client

    @asynccontextmanager
    async def _local_cluster(self, job: PreparedJob) -> AsyncIterator[Any]:
        # The profiler would take its samples in the midst of timed calls.
        settings = {"distributed.worker.profile.enabled": False}
        with dask.config.set(settings):
            async with LocalCluster(
                n_workers=self._size,
                threads_per_worker=math.ceil(job.resources.concurrency / self._size),
                host="127.0.0.1",
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                memory_limit=None,
                silence_logs=logging.CRITICAL,
                preload=[worker.__name__],
                asynchronous=True,
            ) as cluster:
                yield cluster

    async def _call_the_roll(self, client: Any) -> None:
        """Learn which workers live, and tell them that this run does."""
        while True:
            with suppress(OSError):
                present = await client.nthreads()
                # In order of arrival, so that the first stays first while it lives.
                self._alive = [
                    name for name in dict.fromkeys([*self._alive, *present]) if name in present
                ]
                if present:
                    self._last_seen = time.monotonic()
                await client.run(worker.renew, self._run, on_error="ignore")
            await asyncio.sleep(_ROLL_CALL_SECONDS)

    async def _dismiss(self, client: Any) -> None:
        with suppress(OSError):
            await asyncio.wait_for(client.run(worker.close, self._run, on_error="ignore"), 60)
            for key in self._claims:
                await client.scheduler.event_clear(name=key)

    def _hear(self, event: tuple[float, Any]) -> None:
        message = event[1]
        if listener := self._listeners.get(message["key"]):
            listener(message["index"], message["line"])

    def _check_cluster(self, pinned: Sequence[str] = ()) -> None:
        if self._client.status != "running":
            raise InfraError("the Dask scheduler was lost")
        if time.monotonic() - self._last_seen > PATIENCE_SECONDS:
            raise InfraError(f"the Dask cluster has had no worker for {PATIENCE_SECONDS:g} s")
        if not set(pinned) <= set(self._alive):
            raise InfraError(worker.LOST)

    async def attempt(self, job: PreparedJob, trial: Trial, emit: Emit) -> None:
        key, heard = f"{self._run}-{uuid.uuid4().hex}", 0

        def listen(index: int, line: str) -> None:
            nonlocal heard
            if index == heard:  # Lines come twice: as they happen, and with the result.
                heard += 1
                RemoteJob.receive(job, line, emit)

        # What a lock guards, such as a real cluster, is held by one worker for the whole run.
        pinned = self._alive[:1] if any(part.locks for part in job.parts(trial)) else []
        self._check_cluster()
        self._listeners[key] = listen
        future = self._client.submit(
            worker.attempt, self._run, key, trial, self._parcel, key=key, workers=pinned or None
        )
        try:
            lines = await self._result(future, pinned)
        finally:
            del self._listeners[key]
            future.release()
            self._claims.append(key)
        for index, line in enumerate(lines):
            listen(index, line)

    async def _result(self, future: Any, pinned: Sequence[str]) -> list[str]:
        waiting = asyncio.ensure_future(future)
        try:
            while not (await asyncio.wait([waiting], timeout=1))[0]:
                self._check_cluster(pinned)
            lines: list[str] = waiting.result()
        except InfraError:
            raise
        except Exception as error:
            raise InfraError(f"the Dask task failed: {error}") from error
        except asyncio.CancelledError:
            if not waiting.done():
                raise
            raise InfraError("Dask cancelled the task") from None
        finally:
            waiting.cancel()
        return lines
