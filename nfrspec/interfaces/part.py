"""What the trials of a run share, and the base of every pluggable part."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar

from nfrspec.record.events import Engine, Event, Note

T = TypeVar("T")
Emit = Callable[[Event], None]


class Resources:
    """Servers, clusters and clients that are opened once and closed when the run ends."""

    def __init__(self, emit: Emit, concurrency: int = 1, private: Iterable[Path] = ()) -> None:
        self.concurrency = concurrency
        self.private = tuple(private)  # the spec's own files, which a sandbox must hide
        self._emit = emit
        self._stack = AsyncExitStack()
        self._open: dict[Hashable, Any] = {}
        self._opening: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._said: set[Event] = set()

    async def shared(self, key: Hashable, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The resource under this key, made on first use."""
        async with self._opening[key]:
            if key not in self._open:
                self._open[key] = await self._stack.enter_async_context(make())
        resource: T = self._open[key]
        return resource

    def note(self, text: str) -> None:
        """Tell the user something once, in the terminal and on the scorecard."""
        self._say(Note(text))

    def engine(self, name: str, version: str) -> None:
        """Name a program that has a part in the verdicts."""
        self._say(Engine(name, version))

    def _say(self, event: Event) -> None:
        if event not in self._said:
            self._said.add(event)
            self._emit(event)

    async def close(self) -> None:
        await self._stack.aclose()


class Part:
    """What domains, agents, backends, operators, executors and telemetry sources have in common.

    A part is made when the spec is validated, so its constructor starts nothing.
    """

    simulated: Sequence[str] = ()  # labels for whatever is not the real thing
    locks: Sequence[str] = ()  # trials that share a lock's name never overlap
    notes: Sequence[str] = ()  # warnings about the input, shown before the run

    async def start(self, resources: Resources) -> None:
        """Check and start what the part needs, before the first trial."""
