"""What agents and model backends say to each other, in no vendor's format."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal, Protocol

from nfrspec.base.files import Json
from nfrspec.interfaces.part import Part
from nfrspec.interfaces.tools import Offer
from nfrspec.record.events import Usage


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
    extra: Json = field(default_factory=dict)  # that of the reply which this message repeats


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
    finish: str = ""  # such as "stop", "tool_calls", "length", "content_filter", "context_window"
    paced: bool = True  # its tokens were streamed as they were made, which shows their speed
    extra: Json = field(default_factory=dict)  # reasoning state, which the server wants back


@dataclass(frozen=True)
class Prices:
    """Per million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    long_cache_write: float | None = None

    def of(self, usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        read = min(usage.cached_tokens or 0, usage.input_tokens)
        written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
        for_long = min(usage.long_cache_write_tokens or 0, written)
        writing = self.input if self.cache_write is None else self.cache_write
        parts = (
            (usage.input_tokens - read - written, self.input),
            (read, self.input if self.cached_input is None else self.cached_input),
            (written - for_long, writing),
            (for_long, writing if self.long_cache_write is None else self.long_cache_write),
            (usage.generated_tokens or 0, self.output),
        )
        return sum(tokens * price for tokens, price in parts) / 1e6


class Backend(Part, ABC):
    """One model on one server. `start` raises `InputError` for a wrong model or key."""

    model: str
    family = ""
    size = ""
    context_window: int | None = None
    prices: Prices | None = None
    other_models: Mapping[str, Prices | None] = {}  # which an outside agent may ask for by name
    retries = 3
    native_tools = True  # otherwise agents ask for tool calls in plain text
    fresh_per_scenario = False

    @abstractmethod
    async def complete(self, request: Request, on_token: Callable[[], None]) -> Reply:
        """Try once, calling `on_token` whenever streamed output arrives.

        Raise `TransientError` if another try may work, `LimitReached` if the prompt overflows
        the context window, `PermanentError` if no call will work, and `InfraError` otherwise.
        """

    async def relay(
        self,
        path: str,
        body: Json,
        headers: Mapping[str, str],
        on_token: Callable[[], None],
        sink: Callable[[bytes], Awaitable[None]],
    ) -> Reply | None:
        """Try an outside agent's own request once, and give `sink` the response's bytes.

        `path` is the API's, such as "responses". Return None to leave the request to `complete`.
        """
        return None

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Surrounds all of this model's trials, or each scenario's with `fresh_per_scenario`."""
        yield


Try = Callable[[Callable[[], None]], Awaitable[Reply]]
Prompt = Callable[[], Sequence[Message]]  # lazy, as reading a request is not always needed


class ModelMeter(Protocol):
    """The one way to call a model, as agents and proxies see it."""

    @property
    def backend(self) -> Backend: ...

    @property
    def seed(self) -> int: ...

    async def chat(
        self, messages: Sequence[Message], tools: Sequence[Offer] = (), task: str = ""
    ) -> Reply: ...

    async def measure(
        self,
        once: Try,
        task: str = "",
        *,
        prompt: Prompt | None = None,
        model: str = "",
        embedding: bool = False,
    ) -> Reply:
        """Meter a call that is made some other way, perhaps to another model of the backend."""

    def bypassed(self, how: str) -> None:
        """Put on record that calls may have gone past the meter, so that its sums are unknown."""
