"""Clean-up that survives cancellation."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import TypeVar

T = TypeVar("T")


async def with_teardown(work: Callable[[AsyncExitStack], Awaitable[T]]) -> T:
    """Do some work, then close what it put on the stack.

    Cancelling interrupts the work but never the closing, which sees no exception.
    """
    working = True

    async def work_and_close() -> T:
        nonlocal working
        stack = AsyncExitStack()
        try:
            return await work(stack)
        finally:
            working = False
            await stack.aclose()

    task = asyncio.create_task(work_and_close())
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        if working:
            task.cancel()
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        raise
