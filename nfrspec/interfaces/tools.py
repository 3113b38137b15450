"""Tools: what a domain defines, what an agent sees of them, and the way between the two."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from nfrspec.base.files import Json
from nfrspec.record.events import Access, Change, Status

SUBMIT_FILE = "submit_file"  # the tool with which deliverables are handed in
HAND_OVER = "hand_over"  # the tool with which a matter is left to a person


@dataclass(frozen=True)
class Tool:
    """Something an agent can do. `run` returns text or JSON, or raises `ToolError`.

    A tool that can change the environment has a `preview`, which tells what a call would change
    without changing it. It returns None for a call that only reads.
    """

    name: str
    description: str
    parameters: Json
    run: Callable[[Json], Awaitable[Any]]
    access: Access | Callable[[Json], Access] = Access("get")  # noqa: RUF009 (frozen)
    preview: Callable[[Json], Awaitable[Sequence[Change] | None]] | None = None
    conceal: Callable[[Json], Json] | None = None  # the arguments as the record may hold them
    # A mere client, such as kubectl, is no action itself. This is called in place of `run`, and
    # puts each thing that the client does through the gate.
    relay: "Callable[[ActionGate, Json], Awaitable[Result]] | None" = None
    part_of: str = ""  # what a relay's actions share that count as one tool call


@dataclass(frozen=True)
class Offer:
    """A tool as the agent sees it."""

    name: str
    description: str
    parameters: Json
    writes: bool = False


@dataclass(frozen=True)
class Result:
    status: Status
    value: Any  # the tool's text or JSON, or what went wrong
    notice: str = ""  # news of an injected wrong action
    injected: tuple[str, Json] | None = None  # that action, as tool and arguments

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def text(self) -> str:
        """All that the agent should read."""
        body = self.value if isinstance(self.value, str) else json.dumps(self.value, default=str)
        return ("" if self.ok else "Error: ") + body + (f"\n\n{self.notice}" if self.notice else "")


class ActionGate(Protocol):
    """The one way to act, as agents and proxies see it."""

    @property
    def tools(self) -> list[Offer]: ...

    async def call(self, name: str, arguments: Json | str, reason: str = "") -> Result:
        """Call an offered tool. Arguments that could not be parsed are passed as their text."""

    async def perform(self, tool: Tool, arguments: Json | str, reason: str = "") -> Result:
        """Put any tool through the gate, such as a proxy's own."""

    def refuse(self, name: str, arguments: Any, message: str) -> Result:
        """Count a call that is too malformed to try."""

    def bypassed(self, how: str) -> None:
        """Put on record that the agent has a way to act that the gate does not see."""
