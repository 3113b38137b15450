"""Failures, each named after whose they are."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Problem:
    """One mistake in the user's input, and where it stands."""

    message: str
    file: Path | str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.file is None:
            return self.message
        file = Path(self.file)
        if file.is_relative_to(Path.cwd()):
            file = file.relative_to(Path.cwd())
        return f"{file}{f':{self.line}' if self.line else ''}: {self.message}"


class InputError(Exception):
    """The user's input is wrong. The command prints every problem and exits with 2."""

    def __init__(self, *problems: Problem | str) -> None:
        super().__init__(*problems)
        self.problems = [Problem(p) if isinstance(p, str) else p for p in problems]

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class InfraError(Exception):
    """An endpoint, cluster or grader broke. Never the agent's failure."""


class TransientError(InfraError):
    """A model call failed in a way that another try may mend."""

    def __init__(self, message: str, retry_after: float | None = None, throttled: bool = False):
        super().__init__(message)
        self.retry_after = retry_after
        self.throttled = throttled


class PermanentError(InfraError):
    """A model call failed as every call will, until a person mends the cause."""


class ToolError(Exception):
    """A tool refuses the agent's request. The agent reads the message and may go on."""


class AgentError(Exception):
    """The agent crashed or gave up."""


class LimitReached(Exception):
    """The agent used up its steps, tokens, cost or context window."""


class Ungraded(Exception):
    """The grader cannot tell whether the agent's work is right."""


class Problems(list[Problem]):
    """Gathers problems, so that the user sees all of them at once."""

    @contextmanager
    def gather(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.extend(error.problems)

    def raise_if_any(self) -> None:
        if self:
            ordered = sorted(dict.fromkeys(self), key=lambda p: (str(p.file), p.line or 0))
            raise InputError(*ordered)


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    spellings = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return spellings[matches[0]] if matches else None


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    """Word the message for a name that does not exist, with the likeliest fix."""
    names = sorted(known)
    if match := closest(word, names):
        return f"unknown {what} '{word}'; did you mean '{match}'?"
    if not names:
        return f"unknown {what} '{word}'; there are none to choose from"
    more = ", ..." if len(names) > 20 else ""
    return f"unknown {what} '{word}'; choose from {', '.join(names[:20])}{more}"


def describe(error: BaseException) -> str:
    """One line for a record or the terminal. Foreign exceptions keep their type's name."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    ours = (InputError, InfraError, ToolError, AgentError, LimitReached, Ungraded)
    return str(error) if isinstance(error, ours) else f"{type(error).__name__}: {error}"
