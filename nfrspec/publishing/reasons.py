"""Cuts a grader's reason down to what gives no answer away."""

import re
from collections.abc import Collection

from nfrspec.publishing.censor import WITHHELD

_PLAIN = re.compile(r"[A-Za-z ,'-]{1,80}")  # no number, and no path or key
# How many cases went wrong, and which sort of check it was.
_HARMLESS = re.compile(
    r"\d+ of \d+$|\d+ missed, \d+ named wrongly$|(?:says|does not say|calls|leaves)\b"
)


def public_reason(detail: str, expected: str = "", shown: Collection[str] = ()) -> str:
    """Graders write "category: particulars", of which only the particulars may name an answer.

    Those stay that are `shown` elsewhere in the site, as the objects that an agent harmed are.
    """
    category, colon, particulars = detail.partition(":")
    if not _PLAIN.fullmatch(category.strip().rstrip(".")):
        return detail and WITHHELD
    if not colon:
        return WITHHELD if _quotes(detail, expected) else detail
    parts = (_particular(part.strip(), shown) for part in particulars.split(";"))
    return f"{category}: {'; '.join(dict.fromkeys(parts))}"


def _particular(text: str, shown: Collection[str]) -> str:
    if text in shown:
        return text
    if harmless := _HARMLESS.match(text):
        return text if harmless[0] == text else f"{harmless[0]} {WITHHELD}"
    return WITHHELD


def _quotes(detail: str, expected: str) -> bool:
    """A grader may not keep to the form. What it expected ends with the part that matters."""
    ends = (re.findall(r"[\w-]+", part)[-1:] for part in re.split(r"[;,\n]", expected.lower()))
    return not set(re.findall(r"[\w-]+", detail.lower())).isdisjoint(
        word for end in ends for word in end
    )
