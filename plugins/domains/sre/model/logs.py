"""What the programs write."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from nfrspec.plugins.domains.sre.model.health import ORDINARY, Health
from nfrspec.plugins.domains.sre.model.incident import MINUTE
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.model.world import World

_GOLDEN = 0.6180339887  # Its multiples spread evenly, so even rare lines keep their rate.
_Saying = tuple[str, str, float]  # a level, a text, and the chance that it is said in a minute


class Line(NamedTuple):
    time: float
    level: str  # empty where the collector cannot tell it
    text: str


def written(world: World, name: str, container: str, start: float, end: float) -> list[Line]:
    """What a Pod's container wrote in one run, oldest first."""
    pod = next((m.pods[name] for m in reversed(world.moments) if name in m.pods), None)
    lines = sorted(_run(world, pod, container, start, end)) if pod else []
    if "telemetry-schema" in world.drifts:  # The level moves into the body.
        return [
            Line(at, "", json.dumps({"level": level, "msg": text})) for at, level, text in lines
        ]
    return lines


def _run(world: World, pod: Pod, container: str, start: float, end: float) -> Iterator[Line]:
    ailment, main = pod.ailment, pod.container["name"]
    if ailment and ailment.kind in ("crash", "stuck") and container == (ailment.container or main):
        times = world.minutes(start, end) if ailment.kind == "stuck" else [start + 0.5]
        if ailment.message and ailment.reason != "StartError":
            yield from (Line(at, "error", ailment.message) for at in times)
        return
    if container != main or not pod.service:
        return
    yield Line(start, "info", f"{pod.service.name} {pod.version} listens on :{pod.service.port}")
    offset, sayings, last = world.incident.chance(pod.name), list[_Saying](), None
    for minute in world.minutes(start - MINUTE, end):
        if start < (at := minute + MINUTE * offset) <= end:
            if (health := world.health(at)) is not last:
                sayings, last = list(_sayings(health, pod.name)), health
            draw = (offset + minute / MINUTE * _GOLDEN) % 1
            yield from (Line(at, level, text) for level, text, chance in sayings if draw < chance)


def _sayings(health: Health, name: str) -> Iterator[_Saying]:
    if name not in health.pods or not (service := (pod := health.moment.pods[name]).service):
        return
    count = MINUTE * health.load[service.name] / len(health.moment.serving[service.name])
    lived_in, uneven = (
        health.moment.incident.lived_in,
        0.85 + 0.3 * health.moment.incident.chance(name, 0),
    )
    yield "info", f"handled {count:.0f} requests", 1
    for trouble in health.troubles[name] if count else ():
        times = uneven * (count * trouble.errors or trouble.chatter)
        repeated = f" ({times:.0f} times in the last minute)" * (lived_in and times >= 1.5)
        if trouble.says:
            yield trouble.level, trouble.says + repeated, times if trouble.benign else 1
    for callee in service.calls if count else ():
        outcome = health.calls[name, callee].outcome
        if outcome.errors:
            chance = 1 if outcome.errors > ORDINARY else 10 * outcome.errors
            yield "error", f"request to {callee} failed: {outcome.error}", chance
        if (service.name, callee) in health.storms:
            tries = pod.number("RETRY_MAX", 0)
            yield "info", f"retrying request to {callee}, attempt {tries:.0f} of {tries:.0f}", 1
