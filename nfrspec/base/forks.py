"""Shares pure work out among the machine's cores."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

A = TypeVar("A")
R = TypeVar("R")
_MOST_WORKERS = 4
_FEWEST_ITEMS = 4
_work: list[Callable[[Any], Any]] = []  # in a worker


def forked_map(work: Callable[[A], R], items: Sequence[A]) -> list[R]:
    """The workers inherit `work` and all that it reads, so only items and results are pickled."""
    workers = min(os.cpu_count() or 1, _MOST_WORKERS)
    # Another thread may hold a lock, which a copy of this process would wait for in vain.
    if workers == 1 or len(items) < _FEWEST_ITEMS or threading.active_count() > 1:
        return list(map(work, items))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _begin, (work,))
    try:
        return list(pool.map(_do, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(work: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # A collection would copy every page that is shared with the parent.
    _work.append(work)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A worker that outlived a killed command would keep its hold on the run's folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(item: Any) -> Any:
    return _work[0](item)
