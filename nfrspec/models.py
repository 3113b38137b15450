"""What agents and model backends say to each other, in no vendor's format."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from nfrspec.files import Json
from nfrspec.gate import Offer
from nfrspec.record import Usage
from nfrspec.resources import Part


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json | str  # text when the model's JSON could not be read
    extra: Json = field(default_factory=dict)  # what the server wants sent back with the call


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    calls: Sequence[ToolCall] = ()  # made by an assistant
    answers: ToolCall | None = None  # the call to which a tool message replies


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[Offer] = ()
    seed: int = 0  # the trial's


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[ToolCall] = ()
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    finish: str = ""
    paced: bool = True  # its tokens were streamed as they were made, which shows their speed


@dataclass(frozen=True)
class Prices:
    """Per million tokens."""

    input: float
    output: float
    cached_input: float | None = None

    def of(self, usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached = min(usage.cached_tokens or 0, usage.input_tokens)
        cached_price = self.input if self.cached_input is None else self.cached_input
        # Some servers show thinking only in the total, and bill it as output.
        output = max(usage.output_tokens, (usage.total_tokens or 0) - usage.input_tokens)
        fresh = usage.input_tokens - cached
        return (fresh * self.input + cached * cached_price + output * self.output) / 1e6


class Backend(Part, ABC):
    """One model on one server. `start` raises `InputError` for a wrong model or key."""

    model: str
    family = ""
    size = ""
    context_window: int | None = None
    prices: Prices | None = None
    retries = 3
    native_tools = True  # otherwise agents ask for tool calls in plain text
    fresh_per_scenario = False

    @abstractmethod
    async def complete(self, request: Request, on_token: Callable[[], None]) -> Reply:
        """Try once, calling `on_token` whenever streamed output arrives.

        Raise `TransientError` if another try may work, `LimitReached` if the prompt overflows
        the context window, and `InfraError` otherwise.
        """

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Surrounds all of this model's trials, or each scenario's with `fresh_per_scenario`."""
        yield
