"""Kubernetes' quantities, such as `500m` and `2Gi`."""

import re
from fractions import Fraction
from typing import Any

DIGITS = r"(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})"
_BINARY = {f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)
}
_QUANTITY = re.compile(rf"([+-]?{DIGITS}(?:[eE][+-]?[0-9]{{1,2}})?)([KMGTPE]i|[numkMGTPE]?)")


def quantity(value: Any) -> Fraction | None:
    """The amount in a quantity, or None if the value is none."""
    found = _QUANTITY.fullmatch(str(value))
    return Fraction(found[1]) * (_BINARY.get(found[2]) or _DECIMAL[found[2]]) if found else None


def quantity_text(amount: Fraction, binary: bool) -> str:
    """A quantity with the largest suffix that keeps it whole."""
    for suffix, size in reversed((_DECIMAL | _BINARY if binary else _DECIMAL).items()):
        if amount and amount % size == 0:
            return f"{amount // size}{suffix}"
    return f"{int(amount * 10**9)}n" if amount else "0"
