"""Sampled traces: some from each entry and worker, and one a minute wherever many fail."""

from collections.abc import Sequence
from functools import lru_cache
from random import Random
from typing import NamedTuple, TypeVar

from nfrspec.plugins.domains.sre.model.health import ORDINARY, TIMED_OUT, Health, Outcome
from nfrspec.plugins.domains.sre.model.incident import MINUTE
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.model.world import World

T = TypeVar("T")
_ENTRIES_EVERY, _WORKERS_EVERY = 3 * MINUTE, 10 * MINUTE
_MOST_REPEATS = 12  # that are traced, of one call
_RARE_FAILURES_KEPT = 0.08  # The sampler prefers traces that fail.


class Span(NamedTuple):
    at: float
    trace_id: str
    id: str
    parent: str
    service: str
    pod: str
    operation: str
    kind: str  # Server or Client
    ms: float
    error: str


def spans(world: World, since: float, until: float) -> list[Span]:
    minutes = () if "no-traces" in world.drifts else world.minutes(since, until)
    return [span for minute in minutes for span in _sampled(world.health(minute), minute)]


@lru_cache(maxsize=256)
def _sampled(health: Health, minute: int) -> list[Span]:
    system, found = health.moment.system, []
    for name in (name for name in system.sources if name in health.services and health.load[name]):
        dice = Random(f"{health.moment.incident.salt} {name} {minute}")
        errors, pods = health.services[name].errors, health.moment.serving[name]
        due = minute % (_ENTRIES_EVERY if name in system.traffic else _WORKERS_EVERY) == 0
        failing = errors > ORDINARY or (errors > 0 and dice.random() < _RARE_FAILURES_KEPT)
        for fails in [False] * (due and errors < 1) + [True] * failing:
            pod = _likely(dice, [(pod, health.pods[pod.name]) for pod in pods], fails)
            found += _Trace(health, dice, whole=due and fails == (errors >= 1)).serve(
                pod, fails, "", minute
            )
    return found


def _likely(dice: Random, options: Sequence[tuple[T, Outcome]], fails: bool) -> T:
    weights = [1e-9 + (outcome.errors if fails else 1 - outcome.errors) for _, outcome in options]
    return dice.choices(options, weights)[0][0]


class _Trace:
    """It follows the calls that fail. A `whole` one shows each service's other calls too."""

    def __init__(self, health: Health, dice: Random, whole: bool) -> None:
        self._health, self._dice, self._whole = health, dice, whole
        self._id, self._met = f"{dice.getrandbits(128):032x}", set[str]()

    def serve(
        self, pod: Pod, fails: bool, parent: str, at: float, late: bool = False
    ) -> list[Span]:
        assert pod.service
        name, health, cause = pod.service.name, self._health, None
        own = [trouble for trouble in health.troubles[pod.name] if not trouble.caller]
        calls = [(to, health.calls[pod.name, to].outcome) for to in pod.service.calls]
        if fails:
            cause = _likely(self._dice, [("", Outcome(sum(t.errors for t in own))), *calls], True)
        shown = (fails or late or self._whole) and name not in self._met
        self._met.add(name)
        server = self._span(at, parent, pod, f"GET /{name}", "Server", 0, "")
        below, waited = list[Span](), 0.0
        for callee, outcome in calls:
            made = list[Span]()
            for number in range(self._repeats(name, callee) * (shown or callee == cause)):
                failing = (callee == cause and not number) or outcome.errors >= 1
                made += self._call(pod, callee, failing, server)
            below, waited = below + made, max(waited, made[0].ms if made else outcome.ms)
        uneven = self._dice.lognormvariate(0, 0.25) if health.moment.incident.lived_in else 1
        ms = (pod.service.latency_ms + sum(trouble.delay_ms for trouble in own)) * uneven + waited
        return [server._replace(ms=ms, error=health.pods[pod.name].error * fails), *below]

    def _repeats(self, caller: str, callee: str) -> int:
        """How often one request calls it, with retries and needless calls."""
        times = self._health.sent[caller, callee] / (self._health.rate[caller] or 1)
        return min(max(round(times), 1), _MOST_REPEATS)

    def _call(self, pod: Pod, callee: str, fails: bool, server: Span) -> list[Span]:
        legs = self._health.calls[pod.name, callee].legs
        leg, outcome = _likely(self._dice, [(pair, pair[1]) for pair in legs], fails)
        at, error = server.at + 0.001, outcome.error * fails
        client = self._span(at, server.id, pod, f"call {callee}", "Client", outcome.ms, error)
        if not leg.pod or leg.error:
            return [client]
        if fails and outcome.culprit and outcome.error != TIMED_OUT:  # It was turned away.
            answer = self._span(at, client.id, leg.pod, f"GET /{callee}", "Server", 1, "")
            return [client, answer] if error.startswith("status") else [client]
        inside = self._health.pods[leg.pod.name]
        if outcome.error == TIMED_OUT and fails:  # The caller gave up, and the callee went on.
            return [
                client,
                *self.serve(leg.pod, inside.errors > ORDINARY, client.id, at + 0.001, late=True),
            ]
        below = self.serve(leg.pod, fails, client.id, at + 0.001)
        if outcome.error == TIMED_OUT:  # This one was just in time.
            below = [span._replace(ms=span.ms * 0.9 * outcome.ms / below[0].ms) for span in below]
        return [client._replace(ms=below[0].ms + 1), *below]

    def _span(
        self, at: float, parent: str, pod: Pod, operation: str, kind: str, ms: float, error: str
    ) -> Span:
        assert pod.service
        own = f"{self._dice.getrandbits(64):016x}"
        return Span(
            at, self._id, own, parent, pod.service.name, pod.name, operation, kind, ms, error
        )
