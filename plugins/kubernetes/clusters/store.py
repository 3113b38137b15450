"""A copy of a local control plane's etcd that a watch keeps fresh, and writes that go straight in.

A trial looks at every object after each action, which through the API takes some sixty requests.
And the API cannot give an object a past, nor be reset while an agent's admission policy forbids it.
"""

import asyncio
import json
import time
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

import httpx

from nfrspec.api import InfraError, Json
from nfrspec.plugins.kubernetes.clusters.remote import PATIENCE
from nfrspec.plugins.kubernetes.model.objects import with_metadata
from nfrspec.plugins.support.background import meanwhile

_EVERY_KEY = {"key": "AA==", "range_end": "AA=="}


@dataclass(frozen=True)
class Entry:
    revision: str = field(compare=False)
    value: str  # in base64

    @cached_property
    def obj(self) -> Json:
        return with_metadata(json.loads(b64decode(self.value)), resourceVersion=self.revision)


class Store:
    def __init__(self, etcd: httpx.AsyncClient) -> None:
        self._etcd, self._news, self._over = etcd, asyncio.Event(), False
        self.entries: dict[str, Entry] = {}  # by key, such as /registry/pods/shop/web
        self.revision, self._written_at = 0, time.monotonic()

    async def catch_up(self) -> None:
        """Wait until the copy has every write that has been answered."""
        await self._reach(await self._transact([]))

    async def changed(self, since: int, seconds: float) -> bool:
        """Whether anything is written after this revision, within so many seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.revision <= since:
                    if self._over:
                        raise InfraError("etcd has stopped")
                    await self._news.wait()
        return self.revision > since

    async def rests(self, at: int, seconds: float) -> bool:
        """Whether this revision is still the last, so many seconds after its write."""
        return not await self.changed(at, self._written_at + seconds - time.monotonic())

    async def put(self, objects: Mapping[str, Json]) -> None:
        """Store each under its key, unless that has changed since the object's resourceVersion."""
        steps = []
        for key, obj in objects.items():
            metadata = dict(obj["metadata"])
            known = metadata.pop("resourceVersion", "0")
            value = _coded(json.dumps(obj | {"metadata": metadata}))
            unchanged = {"key": _coded(key), "target": "MOD", "mod_revision": known}
            steps.append({"request_txn": {"compare": [unchanged], "success": [_put(key, value)]}})
        await self._reach(await self._transact(steps))

    async def overwrite(self, entries: Mapping[str, Entry], erased: Iterable[str]) -> None:
        steps = [_put(key, entry.value) for key, entry in entries.items()]
        steps += [{"request_delete_range": {"key": _coded(key)}} for key in erased]
        await self._reach(await self._transact(steps))

    async def follow(self) -> None:
        watch = {"create_request": _EVERY_KEY | {"start_revision": 1}}
        try:
            async with self._etcd.stream("POST", "/v3/watch", json=watch, timeout=None) as stream:
                async for line in stream.aiter_lines():
                    self._take(json.loads(line).get("result", {}).get("events", ()))
        except httpx.HTTPError:
            pass  # Whoever waits is told.
        finally:
            self._over = True
            self._news.set()

    def _take(self, events: Iterable[Json]) -> None:
        for event in events:
            key, revision = b64decode(event["kv"]["key"]).decode(), event["kv"]["mod_revision"]
            if event.get("type") == "DELETE":
                self.entries.pop(key, None)
            elif key.startswith("/registry/"):
                self.entries[key] = Entry(revision, event["kv"]["value"])
            self.revision, self._written_at = int(revision), time.monotonic()
        self._news.set()
        self._news.clear()

    async def _reach(self, revision: int) -> None:
        if not await self.changed(revision - 1, PATIENCE):
            raise InfraError(f"waited {PATIENCE} s in vain for news from etcd")

    async def _transact(self, steps: list[Json]) -> int:
        try:
            answer = await self._etcd.post("/v3/kv/txn", json={"success": steps})
            return int(answer.raise_for_status().json()["header"]["revision"])
        except httpx.HTTPError as error:
            raise InfraError(f"etcd does not answer: {error!r}") from error


@asynccontextmanager
async def followed(etcd: httpx.AsyncClient) -> AsyncIterator[Store]:
    store = Store(etcd)
    async with meanwhile(store.follow()):
        yield store


def _coded(text: str) -> str:
    return b64encode(text.encode()).decode()


def _put(key: str, value: str) -> Json:
    return {"request_put": {"key": _coded(key), "value": value}}
