"""What the sources that talk to a service share."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar
from urllib.parse import urlsplit

from nfrspec.api import InputError, Json, problem_at

T = TypeVar("T")


def setting(options: Json, key: str, *variables: str) -> str:
    """An option, or else the first of these variables. There is no default: no host is guessed."""
    given = options.get(key) or next(filter(None, map(os.environ.get, variables)), "")
    if not given.strip():
        raise InputError(f"{options['use']} needs `{key}`, or {' or '.join(variables)} to be set")
    return str(given).strip()


def address(options: Json, key: str, *variables: str) -> str:
    url = setting(options, key, *variables).rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        message = f"'{url}' is not an address such as http://127.0.0.1:9090"
        raise InputError(problem_at(options, key if key in options else "use", message))
    return url


async def in_background(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but the process can end while a service still hangs."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)
