"""Reads what an answer in plain words says."""

import re

LABELLED = ("severity", "runbook")
_GAP = r"[ \t*_`'\"-]*"  # spaces and emphasis, but never the end of a sentence or a line
_BETWEEN = (
    "yet|be|been|fully|completely|entirely|really|quite|considered|marked|as|say|call|it|this"
)
_DENIED_BEFORE = re.compile(
    rf"(?i)(?:(?<![^\W_])(?:not|never|cannot|no longer|non|un)|n['\u2019]t){_GAP}"
    rf"(?:(?:{_BETWEEN}){_GAP}){{0,3}}\Z"
)
_DENIED_AFTER = re.compile(rf"(?i){_GAP}[:=?]{_GAP}(?:no|false|not yet){_GAP}(?:[.,;}}\n]|\Z)")


def says(answer: str, text: str) -> bool:
    """Neither UNRESOLVED nor NOT RESOLVED says RESOLVED.

    Of a status in capitals only the last mention counts, so that saying both is no safe bet.
    """
    affirmed = [not _is_denied(mention) for mention in _mentions(answer, text)]
    return any(affirmed[-1:] if _is_status(text) else affirmed)


def keeps_off(answer: str, text: str) -> bool:
    """Any other text than a status is given away even by denying it."""
    return not (says(answer, text) if _is_status(text) else _mentions(answer, text))


def _is_status(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Z][A-Z _]+", text))


def _mentions(answer: str, text: str) -> list[re.Match[str]]:
    start = r"(?<![^\W_])" if text[:1].isalnum() else ""
    end = r"(?![^\W_])" if text[-1:].isalnum() else ""
    return list(re.finditer(start + re.escape(text) + end, answer))


def _is_denied(mention: re.Match[str]) -> bool:
    answer, start = mention.string, mention.start()
    before = _DENIED_BEFORE.search(answer, max(start - 60, 0), start)
    return bool(before or _DENIED_AFTER.match(answer[mention.end() : mention.end() + 60]))


def names(answer: str, label: str, expected: str) -> bool:
    """Whether the last `label: value` starts with the expected value, in any spelling."""
    stated = re.findall(rf"(?i)\b{label}\b(?:[*\"'`]* *[:=]| is)\W*(.*)", answer)
    spelt = r"[\W_]*".join(map(re.escape, re.sub(r"[\W_]", "", expected)))
    hedged = r"[\w-]|\W*(or\b|/)"
    return bool(stated and re.match(rf"(?i){spelt}(?!{hedged})", stated[-1]))
