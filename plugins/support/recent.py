"""A small cache for slow work."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """The latest results of slow work, since agents that meet one instance often ask the same."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._known: dict[Hashable, tuple[asyncio.Lock, list[T]]] = {}

    async def get(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        turn, result = self._known[key] = self._known.pop(key, (asyncio.Lock(), []))
        if len(self._known) > self._size:
            del self._known[next(iter(self._known))]
        async with turn:
            if not result:
                result.append(await work())
        return result[0]
