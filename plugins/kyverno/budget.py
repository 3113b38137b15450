"""Bounds the work that an untrusted policy can cause.

Work is counted in steps, not by the clock, so that a busy machine never changes a verdict.
"""

from contextvars import ContextVar
from typing import TypeVar

from nfrspec.plugins.kyverno.results import InvalidPolicy

T = TypeVar("T")
STEPS = 200_000
DEPTH = 50
_left: ContextVar[int] = ContextVar("kyverno_steps_left")


def refill() -> None:
    _left.set(STEPS)


def spend(steps: int = 1) -> None:
    left = _left.get() - steps
    if left < 0:
        raise InvalidPolicy(f"the policy takes more than {STEPS:,} steps")
    _left.set(left)


def spend_on_text(length: int) -> None:
    spend(1 + length // 32)


def weighed(value: T, depth: int = 0) -> T:
    """Charge for a value's full size. Shared parts count each time: that is how values explode."""
    if depth > DEPTH:
        raise InvalidPolicy(f"the policy nests more than {DEPTH} levels deep")
    spend_on_text(len(value) if isinstance(value, str) else 0)
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            weighed(part, depth + 1)
    return value
