"""Waits for something by asking again and again."""

import asyncio
import time
from collections.abc import AsyncIterator


async def polls(seconds: float, longest_pause: float = 0.2) -> AsyncIterator[None]:
    """Yield at once, then ever less often, and for the last time when the seconds are over."""
    deadline, pause = time.monotonic() + seconds, 0.01
    yield
    while (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(pause := min(pause * 1.5, longest_pause, seconds / 10), left))
        yield
