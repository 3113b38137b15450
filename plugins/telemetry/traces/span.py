"""A span in no vendor's format."""

from dataclasses import astuple, dataclass, field
from typing import Any, Literal

from nfrspec.api import Usage

Kind = Literal["model", "tool", "agent", "other"]
MOMENT_SECONDS = 0.1  # Less time than this between two spans holds no model call.
_SHORTEST_CALL_SECONDS = 0.0025  # No model answers faster, so the span was logged afterwards.
_LENT = ("model", "cost", "first_token", "requests", "answered", "output", "call_id")


@dataclass(frozen=True)
class Requested:
    """A tool call that a model asked for."""

    name: str
    arguments: Any = None
    id: str = ""


@dataclass(slots=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    start: float  # Unix time
    end: float | None
    kind: Kind = "other"
    failed: bool = False
    paused: bool = False  # It stopped to ask a person, and starts anew when they have answered.
    sums: bool = False  # Its usage is the total of the calls below it.
    call_id: str = ""  # the id of a model's reply, or of a tool call
    task: str = ""
    trace_name: str = ""
    # Of a model call
    model: str = ""
    prompt: int = 0  # a hash
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    cost: float | None = None
    first_token: float | None = None
    requests: tuple[Requested, ...] = ()
    answered: frozenset[str] = frozenset()  # ids of the tool calls whose results its prompt holds
    # Of a tool call
    tool: str = ""
    arguments: Any = None
    output: str = ""
    dispatches: tuple[str, ...] = ()  # the tools that an untyped span was told to run

    @property
    def seconds(self) -> float | None:
        return (
            None if self.end is None or self.end < self.start else round(self.end - self.start, 6)
        )

    @property
    def timed(self) -> bool:
        return (self.seconds or 0) > _SHORTEST_CALL_SECONDS

    def complete(self, other: "Span") -> None:
        """Take what it lacks from another span of the same call."""
        pairs = zip(astuple(self.usage), astuple(other.usage), strict=True)
        self.usage = Usage(*(theirs if own is None else own for own, theirs in pairs))
        for name in _LENT:
            setattr(self, name, getattr(self, name) or getattr(other, name))

    @property
    def detail(self) -> int:
        """How much it tells. Of two copies of a span, the fuller is kept."""
        told = (self.end, self.usage != Usage(), self.requests, self.arguments, self.output)
        return sum(map(bool, (*told, self.answered, self.dispatches, self.task, self.failed)))


@dataclass(frozen=True)
class Page:
    """A part of a longer reply. Paging by cursor gives no numbers."""

    number: int | None = None
    of: int | None = None


@dataclass
class Batch:
    """What one file or reply holds."""

    spans: list[Span] = field(default_factory=list)
    verdicts: list[tuple[str, bool]] = field(default_factory=list)  # by trace id
    page: Page | None = None
