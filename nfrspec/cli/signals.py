"""Works through a run until it is done, or a signal stops it."""

import asyncio
import os
import signal
import time
from collections.abc import Coroutine, Sequence
from typing import Any

from nfrspec.base.terminal import say
from nfrspec.cli.progress import Progress
from nfrspec.planning.spec import Spec
from nfrspec.record.events import Trial
from nfrspec.record.store import StoredRun
from nfrspec.running.resume import unfinished
from nfrspec.running.runner import Runner

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_SECONDS = 2.0  # Wrappers such as make pass on a signal that we got ourselves.


def run_due_trials(
    spec: Spec, stored: StoredRun, trials: Sequence[Trial], may_stop: bool = False
) -> bool:
    """Run those of the trials that have no result yet. Returns whether a signal cut it short."""
    due = unfinished(stored.outcomes, trials)
    if done := len(trials) - len(due):
        say(f"Resuming: {done:,} of {len(trials):,} trials are done.")
    progress = Progress(spec, len(trials), done)
    lots = None
    if may_stop and trials:
        from nfrspec.running.rounds import until_settled  # Late, since it loads pandas.

        lots = until_settled(spec, stored, trials, progress.settled)
    with progress.shown():
        runner = Runner(spec, stored, progress.finished, progress.note)
        return asyncio.run(_until_signalled(runner.run(due, lots), progress))


async def _until_signalled(work: Coroutine[Any, Any, None], progress: Progress) -> bool:
    task, loop = asyncio.create_task(work), asyncio.get_running_loop()
    first: float | None = None

    def interrupt() -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            task.cancel()
            progress.note("Stopping and cleaning up. Interrupt again to skip that.")
        elif time.monotonic() - first > _ECHO_SECONDS:
            os._exit(130)

    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    if handlers[signal.SIGHUP] == signal.SIG_IGN:  # as under nohup
        del handlers[signal.SIGHUP]
    for number in handlers:
        loop.add_signal_handler(number, interrupt)
    try:
        await task
    except asyncio.CancelledError:
        if first is None:
            raise
    finally:
        for number, handler in handlers.items():
            loop.remove_signal_handler(number)
            signal.signal(number, handler)
    return first is not None
