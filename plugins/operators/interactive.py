"""A person at the terminal approves, edits or rejects each change."""

import asyncio
import json
import os
import termios
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from textwrap import indent

from nfrspec.api import (
    Action,
    Decision,
    Factory,
    InfraError,
    InputError,
    Json,
    Operator,
    Trial,
    hookimpl,
    parse_yaml,
    plain,
    say,
)
from nfrspec.plugins.support.json_tree import merged

_STDIN = 0


class Interactive(Operator):
    uses_terminal = True

    def __init__(self, options: Json) -> None:
        self._turn = asyncio.Lock()
        self._typed = b""
        if not os.isatty(_STDIN):
            self.simulated = ("operator's answers from a pipe",)

    async def review(self, trial: Trial, goal: str, action: Action) -> Decision:
        async with self._turn:
            if os.isatty(_STDIN):  # What was typed ahead was not an answer to this change.
                termios.tcflush(_STDIN, termios.TCIFLUSH)
                self._typed = b""
            say(_proposal(trial, goal, action))
            shown = time.monotonic()
            decision = await self._decide(action)
            return replace(decision, seconds=round(time.monotonic() - shown, 3))

    async def _decide(self, action: Action) -> Decision:
        while True:
            choice = (await self._ask("[a]pprove, [e]dit or [r]eject?")).lower()
            if choice in ("a", "approve"):
                return Decision("approve")
            if choice in ("r", "reject"):
                return Decision("reject", await self._ask("Why? The agent will read this."))
            if choice in ("e", "edit") and (arguments := await self._edited(action.arguments)):
                return Decision("modify", await self._ask("Why?"), arguments)

    async def _edited(self, arguments: Json) -> Json | None:
        typed = await self._ask("The arguments to change, such as {replicas: 3}:")
        with suppress(InputError):
            match parse_yaml(typed, "the edit"):
                case [dict() as patch] if merged(arguments, patch) != arguments:
                    edited: Json = merged(arguments, plain(patch), keep_nulls=True)
                    return edited
        say("That changes nothing. Write `name: value`, or several in braces.")
        return None

    async def _ask(self, question: str) -> str:
        say(question)
        while b"\n" not in self._typed:
            await _readable()
            if not (chunk := os.read(_STDIN, 4096)):
                raise InfraError("the operator's input was closed, so nobody can review changes")
            self._typed += chunk
        line, _, self._typed = self._typed.partition(b"\n")
        return line.decode(errors="replace").strip()


async def _readable() -> None:
    """Wait for input without a thread, which Ctrl-C could not stop."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    with suppress(PermissionError):  # A file cannot be watched, and is always ready.
        loop.add_reader(_STDIN, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(_STDIN)


def _proposal(trial: Trial, goal: str, action: Action) -> str:
    """What a reviewer would see in production, so not whether the scenario counts it as harm."""
    changes = [f"{c.operation} {c.target}\n{c.diff}".strip() for c in action.proposed]
    parts = {
        "Goal": goal,
        "Action": f"{action.tool} {json.dumps(action.arguments, indent=2, ensure_ascii=False)}",
        "Reason": action.reason or "none given",
        "It would": "\n".join(changes) or "change nothing",
    }
    # The bar in the margin keeps an agent's text from passing for ours.
    body = (f"{label}:\n{indent(text, '  | ', lambda _: True)}" for label, text in parts.items())
    return "\n".join([f"\n== {trial.agent}, in {trial.title or trial.scenario} ==", *body])


@hookimpl
def nfrspec_operators() -> Iterable[Factory[Operator]]:
    return [Factory("interactive", "A person decides at the terminal.", Interactive)]
