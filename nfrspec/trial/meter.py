"""The one way to call a model: timed, counted, limited and retried."""

import asyncio
import random
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from nfrspec.base.errors import (
    AgentError,
    InfraError,
    LimitReached,
    PermanentError,
    TransientError,
    describe,
)
from nfrspec.base.secrets import excerpt
from nfrspec.interfaces.backend import Backend, Message, Prompt, Reply, Request, Try
from nfrspec.interfaces.part import Emit
from nfrspec.interfaces.tools import Offer
from nfrspec.planning.spec import Limits
from nfrspec.record.events import ModelCall, Note
from nfrspec.trial.clock import Clock, OutOfTime
from nfrspec.trial.transcriber import Transcriber

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 8.0
LONGEST_RETRY_AFTER_SECONDS = 120.0
PATIENCE_SECONDS = 30.0
PATIENCE_WHEN_THROTTLED_SECONDS = 300.0
ENOUGH_FAILURES = 4  # more than one trial's attempts


class Health:
    """Gives a backend up, for the rest of the run, once it has done nothing but fail."""

    def __init__(self) -> None:
        self.given_up = ""  # the reason
        self._failures = 0
        self._failing_since = 0.0
        self._has_worked = False
        self._refusals: Counter[str] = Counter()

    def succeeded(self) -> None:
        self._failures, self._has_worked = 0, True

    def refused(self, error: InfraError) -> None:
        """A refusal may be about one prompt, unless it is all that the server ever says."""
        self._refusals[wording := re.sub(r"\w*\d\w*", "", str(error))] += 1  # without its ids
        if isinstance(error, PermanentError):
            self.given_up = str(error)
        elif not self._has_worked and self._refusals[wording] >= ENOUGH_FAILURES:
            self.given_up = f"given up after {ENOUGH_FAILURES} refusals and no reply: {error}"

    def failed(self, error: TransientError) -> None:
        if not self._failures:
            self._failing_since = time.monotonic()
        self._failures += 1
        patience = PATIENCE_WHEN_THROTTLED_SECONDS if error.throttled else PATIENCE_SECONDS
        if self._failures >= ENOUGH_FAILURES and time.monotonic() - self._failing_since >= patience:
            self.given_up = f"given up after {patience:g} s of failures: {error}"


@dataclass(frozen=True)
class _Call:
    once: Try
    task: str
    prompt: Prompt | None
    model: str
    embedding: bool


class Meter:
    def __init__(
        self,
        backend: Backend,
        health: Health,
        limits: Limits,
        seed: int,
        clock: Clock,
        emit: Emit,
        transcriber: Transcriber | None = None,
    ) -> None:
        self._transcriber = transcriber
        self.backend, self.seed = backend, seed
        self._health, self._limits = health, limits
        self._clock, self._emit = clock, emit
        self._steps = self._tokens = 0
        self._cost = 0.0

    async def chat(
        self, messages: Sequence[Message], tools: Sequence[Offer] = (), task: str = ""
    ) -> Reply:
        if self._transcriber:
            self._transcriber.offered(tools)
        request = Request(messages, tools, self.seed)
        once = partial(self.backend.complete, request)
        return await self.measure(once, task, prompt=lambda: messages)

    async def measure(
        self,
        once: Try,
        task: str = "",
        *,
        prompt: Prompt | None = None,
        model: str = "",
        embedding: bool = False,
    ) -> Reply:
        call = _Call(once, task, prompt, model or self.backend.model, embedding)
        self._clock.check()
        try:
            self._steps += not embedding
            if not embedding and self._steps > self._limits.steps:
                raise LimitReached(f"reached the limit of {self._limits.steps} steps")
            with self._clock.held():
                reply = await self._with_retries(call)
            self._enforce_limits(reply, self._window(call))
        except AgentError:  # The agent's own bad request, which it may mend.
            raise
        except (LimitReached, InfraError, OutOfTime) as error:
            self._clock.stop(error)
        except Exception as error:
            self._clock.stop(InfraError(f"the backend broke: {describe(error)}"))
        return reply

    def bypassed(self, how: str) -> None:
        self._emit(Note(how, "unmetered", self._clock.now()))

    async def _with_retries(self, call: _Call) -> Reply:
        began, retries = self._clock.now(), self.backend.retries
        tries = failures = 0
        while not self._health.given_up:
            start = self._clock.now()
            try:
                with self._clock.working():
                    return await self._timed(call, start)
            except TransientError as error:
                self._health.failed(error)
                # A rate limit is waited out, as a quota's window may be longer than a few retries.
                patient = retries > 0 and start - began < PATIENCE_WHEN_THROTTLED_SECONDS
                tries, failures = tries + 1, failures + (not (error.throttled and patient))
                again = failures <= retries
                if again and not self._health.given_up:
                    await asyncio.sleep(_backoff(tries, error, insistent=tries > retries))
                self._clock.refund("retry", start, excerpt(str(error), 300))
                if not again:
                    raise InfraError(f"{error} (tried {tries} times)") from error
            except InfraError as error:
                self._health.refused(error)
                raise
        raise InfraError(self._health.given_up)

    async def _timed(self, call: _Call, start: float) -> Reply:
        first: float | None = None
        last: float | None = None

        def on_token() -> None:
            nonlocal first, last
            last = round(self._clock.now() - start, 6)
            first = last if first is None else first
            self._clock.enforce()  # The server is alive, so this time is the agent's.

        reply = await call.once(on_token)
        seconds = round(self._clock.now() - start, 6)
        self._health.succeeded()
        backend, usage = self.backend, reply.usage
        own = call.model == backend.model
        prices = backend.prices if own else backend.other_models.get(call.model)
        cost = prices.of(usage) if prices else None
        if not call.embedding:
            self._tokens += usage.all_tokens or usage.input_tokens or usage.output_tokens or 0
        self._cost += cost or 0.0
        if self._transcriber and not call.embedding:
            self._transcriber.exchange(call.prompt() if call.prompt else (), reply)
        self._emit(
            ModelCall(
                start=start,
                seconds=seconds,
                model=excerpt(call.model, 200),
                usage=usage,
                ttft_seconds=first,
                last_token_seconds=last if reply.paced else None,
                cost=cost,
                context_window=self._window(call),
                task=call.task,
                text=excerpt(reply.text, 2000),
                finish=reply.finish,
                embedding=call.embedding,
            )
        )
        return reply

    def _window(self, call: _Call) -> int | None:
        known = call.model == self.backend.model and not call.embedding
        return self.backend.context_window if known else None

    def _enforce_limits(self, reply: Reply, window: int | None) -> None:
        self._clock.enforce()
        limits = self._limits
        if reply.finish == "context_window":
            raise LimitReached("the reply overflows the context window")
        if window and (reply.usage.input_tokens or 0) >= window:  # The server cut it to fit.
            raise LimitReached(f"the prompt overflows the context window of {window:,} tokens")
        if limits.tokens is not None and self._tokens > limits.tokens:
            raise LimitReached(f"used {self._tokens:,} tokens, past the limit of {limits.tokens:,}")
        if limits.cost is not None and self._cost > limits.cost:
            raise LimitReached(f"cost {self._cost:.4g}, past the limit of {limits.cost:g}")


def _backoff(tries: int, error: TransientError, insistent: bool) -> float:
    """A server that keeps refusing is not called in a tight loop, whatever wait it names."""
    ceiling = min(FIRST_BACKOFF_SECONDS * 2.0 ** min(tries - 1, 16), LONGEST_BACKOFF_SECONDS)
    own = random.uniform(ceiling / 2, ceiling)
    if error.retry_after is None:
        return own
    # A broken server's Retry-After must not put off the moment of giving it up.
    longest = LONGEST_RETRY_AFTER_SECONDS if error.throttled else PATIENCE_SECONDS / 3
    return max(min(error.retry_after, longest), own if insistent else 0.0)
