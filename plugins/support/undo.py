"""Sees that a set-up is undone: after a failure, after Ctrl-C, and after `kill -9` too.

Before a set-up begins, a pledge is written to the user's cache and kept locked. One that is found
unlocked was left by a run that died, or whose undoing failed.
"""

import fcntl
import json
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from nfrspec.api import InfraError, Resources, cache_folder, digest, with_teardown

Remember = Callable[[Any], None]  # adds to a pledge something that its undoing will need


class Undoing:
    def __init__(self, place: Any, resources: Resources) -> None:
        """`place` names the scripts and the cluster, so that nothing is undone anywhere else."""
        self._folder, self._resources = cache_folder("undo") / digest(place)[:16], resources
        self._halted = ""

    def halt(self, why: str) -> None:
        """Let no further set-up begin."""
        self._halted = self._halted or why
        self._resources.note(why)

    def check(self) -> None:
        if self._halted:
            raise InfraError(self._halted)

    async def catch_up(self, undo: Callable[[str, list[Any]], Awaitable[None]]) -> None:
        """Undo what earlier runs left. `undo` gets the scenario's id and what was remembered."""
        for path in sorted(self._folder.glob("*.jsonl")):
            with suppress(BlockingIOError, FileNotFoundError), path.open() as pledge:
                fcntl.flock(pledge, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not (lines := [json.loads(line) for line in pledge if line.endswith("\n")]):
                    continue
                name, *remembered = lines
                try:
                    await undo(name, remembered)
                except InfraError as error:
                    raise InfraError(
                        f"an earlier run left {name} set up, and undoing it failed: {error}. "
                        f"Undo it yourself, and then delete {path}"
                    ) from error
                path.unlink()
                self._resources.note(f"An earlier run had left {name} set up. It was undone first.")

    @asynccontextmanager
    async def pledged(
        self, name: str, undo: Callable[[], Awaitable[object]]
    ) -> AsyncIterator[Remember]:
        """Set the scenario up inside this block. If `undo` fails, no further set-up begins."""
        self.check()
        path = self._folder / f"{uuid.uuid4().hex}.jsonl"
        self._folder.mkdir(parents=True, exist_ok=True)

        async def redeem() -> None:
            try:
                await undo()
                path.unlink()
            except InfraError as error:
                self.halt(f"{name} may still be in the cluster, so no trial follows: {error}")

        async def shielded(teardown: AsyncExitStack) -> None:
            teardown.push_async_callback(redeem)

        with path.open("x") as pledge:
            fcntl.flock(pledge, fcntl.LOCK_EX)

            def remember(value: Any) -> None:
                print(json.dumps(value), file=pledge, flush=True)

            remember(name)
            try:
                yield remember
            finally:
                await with_teardown(shielded)
