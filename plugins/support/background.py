"""Work that goes on for as long as a block lasts."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def meanwhile(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        # One cancellation can be lost, if it meets the end of a wait with a time limit.
        while task.cancel():
            await asyncio.wait([task], timeout=5)
