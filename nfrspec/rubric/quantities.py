"""Thresholds as people write them: 95%, 30s and $0.05."""

import re
from decimal import Decimal
from typing import Any

from nfrspec.base.errors import InputError

_NUMBER = r"\d*\.?\d+"
_SECONDS = {"ms": "0.001", "s": "1", "sec": "1", "m": "60", "min": "60", "h": "3600"}
_FACTORS = _SECONDS | {"%": "0.01", "$": "1"}
QUANTITY = re.compile(rf"\$ ?({_NUMBER})|(?<![\w.])({_NUMBER}) ?(%|(?:{'|'.join(_SECONDS)})\b)")


def value_of(match: re.Match[str]) -> float:
    # In decimal, so that 7% is exactly what 0.07 is.
    return float(Decimal(match[1] or match[2]) * Decimal(_FACTORS[match[3] or "$"]))


def quantity(written: Any, unit: str = "number") -> float:
    """The number that was meant, for a metric of this unit. A derived "number" takes any."""
    if not isinstance(written, str):
        number: float = written
        return number
    if not (match := QUANTITY.fullmatch(written.strip())):
        if re.fullmatch(r"\$? ?\d+(,\d+)+ ?[%a-z]*", written):
            raise InputError(about_comma(written))
        raise InputError(f"'{written}' must be a number, or one such as 95%, 30s or $0.05")
    sign = match[3] or "$"
    fitting = {"%": ("flag", "share", "ratio"), "$": ("money",)}.get(sign, ("seconds",))
    if unit not in (*fitting, "number"):
        measured = "a share" if unit in ("flag", "share") else f"measured in {unit}"
        raise InputError(f"'{written}' does not fit a metric that is {measured}")
    return value_of(match)


def about_comma(written: str) -> str:
    thousands = re.fullmatch(r"\$? ?[1-9]\d{0,2}(,\d{3})+\D*", written)
    meant = written.replace(",", "" if thousands else ".")
    return f"a number takes no comma: for {written}, write {meant}"
