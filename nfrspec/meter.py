"""The one way to call a model: timed, counted, limited and retried."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from nfrspec.clock import Clock, OutOfTime
from nfrspec.errors import AgentError, InfraError, LimitReached, TransientError, describe
from nfrspec.gate import Offer
from nfrspec.models import Backend, Message, Reply, Request
from nfrspec.record import ModelCall, Note, Usage
from nfrspec.resources import Emit
from nfrspec.secrets import excerpt

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 8.0
LONGEST_RETRY_AFTER_SECONDS = 120.0
PATIENCE_SECONDS = 30.0
PATIENCE_WHEN_THROTTLED_SECONDS = 300.0

Try = Callable[[Callable[[], None]], Awaitable[Reply]]


@dataclass(frozen=True)
class Limits:
    seconds: float = 300.0
    steps: int = 30  # model calls
    tokens: int | None = None
    cost: float | None = None


class Health:
    """Gives a backend up, for the rest of the run, once it has done nothing but fail."""

    def __init__(self) -> None:
        self.given_up = ""  # the reason
        self._failures = 0
        self._failing_since = 0.0

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self, error: TransientError) -> None:
        if not self._failures:
            self._failing_since = time.monotonic()
        self._failures += 1
        patience = PATIENCE_WHEN_THROTTLED_SECONDS if error.throttled else PATIENCE_SECONDS
        if self._failures >= 4 and time.monotonic() - self._failing_since >= patience:
            self.given_up = f"given up after {patience:g} s of failures: {error}"


class Meter:
    def __init__(
        self, backend: Backend, health: Health, limits: Limits, seed: int, clock: Clock, emit: Emit
    ) -> None:
        self.backend = backend
        self._health, self._limits, self._seed = health, limits, seed
        self._clock, self._emit = clock, emit
        self._steps = self._tokens = 0
        self._cost = 0.0

    async def chat(
        self, messages: Sequence[Message], tools: Sequence[Offer] = (), task: str = ""
    ) -> Reply:
        request = Request(messages, tools, self._seed)
        return await self.measure(lambda on_token: self.backend.complete(request, on_token), task)

    async def measure(self, once: Try, task: str = "") -> Reply:
        """Meter a call that is made some other way, such as through a proxy."""
        self._clock.check()
        try:
            if self._steps >= self._limits.steps:
                raise LimitReached(f"reached the limit of {self._limits.steps} steps")
            self._steps += 1
            with self._clock.held():
                reply = await self._with_retries(once, task)
            self._enforce_limits(reply.usage)
        except AgentError:  # The agent's own bad request, which it may mend.
            raise
        except (LimitReached, InfraError, OutOfTime) as error:
            self._clock.stop(error)
        except Exception as error:
            self._clock.stop(InfraError(f"the backend broke: {describe(error)}"))
        return reply

    def bypassed(self, how: str) -> None:
        """Put on record that calls may have gone past the meter, so that its sums are unknown."""
        self._emit(Note(how, "unmetered", self._clock.now()))

    async def _with_retries(self, once: Try, task: str) -> Reply:
        failures = 0
        while not self._health.given_up:
            start = self._clock.now()
            try:
                return await self._timed(once, task, start)
            except TransientError as error:
                self._health.failed(error)
                failures += 1
                again = failures <= self.backend.retries
                if again and not self._health.given_up:
                    await asyncio.sleep(_backoff(failures, error))
                self._clock.refund("retry", start, excerpt(str(error), 300))
                if not again:
                    raise InfraError(f"{error} (tried {failures} times)") from error
        raise InfraError(self._health.given_up)

    async def _timed(self, once: Try, task: str, start: float) -> Reply:
        first: float | None = None
        last: float | None = None

        def on_token() -> None:
            nonlocal first, last
            last = round(self._clock.now() - start, 6)
            first = last if first is None else first
            self._clock.enforce()  # The server is alive, so this time is the agent's.

        reply = await once(on_token)
        seconds = round(self._clock.now() - start, 6)
        self._health.succeeded()
        backend, usage = self.backend, reply.usage
        cost = backend.prices.of(usage) if backend.prices else None
        counted = (usage.input_tokens or 0) + (usage.output_tokens or 0)
        self._tokens += max(counted, usage.total_tokens or 0)
        self._cost += cost or 0.0
        self._emit(
            ModelCall(
                start=start,
                seconds=seconds,
                model=backend.model,
                usage=usage,
                ttft_seconds=first,
                last_token_seconds=last if reply.paced else None,
                cost=cost,
                context_window=backend.context_window,
                task=task,
                text=excerpt(reply.text, 2000),
                finish=reply.finish,
            )
        )
        return reply

    def _enforce_limits(self, usage: Usage) -> None:
        self._clock.enforce()
        limits, window = self._limits, self.backend.context_window
        if window and (usage.input_tokens or 0) >= window:  # The server cut it to fit.
            raise LimitReached(f"the prompt overflows the context window of {window:,} tokens")
        if limits.tokens is not None and self._tokens > limits.tokens:
            raise LimitReached(f"used {self._tokens:,} tokens, past the limit of {limits.tokens:,}")
        if limits.cost is not None and self._cost > limits.cost:
            raise LimitReached(f"cost {self._cost:.4g}, past the limit of {limits.cost:g}")


def _backoff(failures: int, error: TransientError) -> float:
    if error.retry_after is not None:
        # A broken server's Retry-After must not put off the moment of giving it up.
        longest = LONGEST_RETRY_AFTER_SECONDS if error.throttled else PATIENCE_SECONDS / 3
        return min(error.retry_after, longest)
    ceiling = min(FIRST_BACKOFF_SECONDS * 2.0 ** min(failures - 1, 10), LONGEST_BACKOFF_SECONDS)
    return random.uniform(ceiling / 2, ceiling)
