"""Takes addresses, paths, secrets and chosen names out of text."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, Literal, get_origin

from nfrspec.base.secrets import SECRET_WORDS, redact_name

WITHHELD = "(withheld)"
_END = r"""[^\s"'`<>\\)\]},;]"""  # what an address or a path may go on with
_PRIVATE = re.compile(
    "|".join(
        [
            r"-----BEGIN [A-Z ]+-----.*?(?:-----END [A-Z ]+-----|$)",
            r"\b(?:bearer|basic) +(?=[a-z]*[\d=._-])[\w.~+/=-]{8,}",
            rf"""(?<![a-z])(?:{SECRET_WORDS})\\?["']?"""
            rf"""[ \t]*[:=][ \t]*\\?["']?{_END}{{4,}}""",
            r"\b(?:sk|pk|hf|gh[pousr]|glpat|xox[abp])[_-][\w-]{16,}|\bAKIA\w{16}|\beyJ[\w.-]{20,}",
            rf"\b[a-z][a-z\d+]{{1,15}}://(?:\[[\da-f:]+\])?{_END}*",
            r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?(?!\.?\w)",
            r"(?<![\w:])(?:(?:[\da-f]{1,4}:){7}[\da-f]{1,4}|(?:[\da-f]{1,4}:){1,6}:[\da-f:]*)(?!\w)",
            r"(?<![\w.-])(?:[\w-]+\.)+(?:internal|intranet|corp|lan|local|localdomain|svc|arpa)"
            r"(?::\d+)?(?![\w-])",
            r"(?<![\w.@-])(?:[\w-]+\.){2,}(?:com|net|org)(?::\d+)?\b|\blocalhost(?::\d+)?\b",
            r"(?<![\w.-])[a-z][\w-]*(?:\.[\w-]+)+:\d{2,5}\b",
            rf"(?<![\w./~-])(?:~|\.\.)?/[\w.@+-]+/{_END}*|(?<![\w/])~/{_END}+",
            rf"(?:\b[a-z]:|(?<![\w\\])\\\\[\w.-]+)(?:\\+{_END}+)+",
        ]
    ),
    re.IGNORECASE | re.DOTALL,
)
# Where a name starts and ends: beside no letter or digit, or as in "GlobexAgent" and "globex2".
_STARTS = r"(?:(?<![^\W_])|(?-i:(?<=[a-z])(?=[A-Z])))"
_ENDS = r"(?:(?![^\W_])|(?-i:(?<=[a-z])(?=[A-Z\d])))"
_SECRET_KEY = re.compile(rf"({SECRET_WORDS})$", re.IGNORECASE)
_REMEMBERED = 4096  # texts, since most come again and again
_DOMAIN = re.compile(r"[a-z\d-]+(?:\.[a-z\d-]+)+", re.IGNORECASE)
_REST_OF_KEY = re.compile(r"""/[\w.-]*\w(?![\w/?-]|\.\w)(\\?["']?[:=])?""")
_OF_KEYS = re.compile(r"annotat|label|selector|taint|finalizer|apiVersion|\bkey", re.IGNORECASE)


def _starts_a_key(match: re.Match[str]) -> bool:
    """Annotations, labels and API groups begin with a domain, as in `team.example.com/owner`."""
    text, (start, end) = match.string, match.span()
    if not (rest := _REST_OF_KEY.match(text, end)) or not _DOMAIN.fullmatch(match[0]):
        return False
    has_value = rest[1]
    stands_alone = start == 0 and rest.end() == len(text)
    named_so = _OF_KEYS.search(text, max(start - 80, 0), rest.end() + 30)
    is_address = not match[0].rpartition(".")[2].isalpha()
    return not is_address and bool(has_value or stands_alone or named_so)


class Aliases(dict[str, str]):
    """Equal things get one alias and different things different ones, so counts stay true."""

    def of(self, value: Any) -> str:
        key = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        return self.setdefault(key, f"(withheld {len(self) + 1})")


class Censor:
    def __init__(
        self, names: Iterable[str] = (), spared: Iterable[str] = (), aliases: Aliases | None = None
    ) -> None:
        """A name is spared where it is only a part of a spared one: "gpt" in "gpt-mini"."""
        self._spared = {name.lower() for name in spared}
        # A single letter identifies nobody, and is a word in many a sentence.
        words = {name.lower() for name in names if len(name) > 1} | self._spared
        longest_first = (
            r"[\W_]?".join(map(re.escape, re.split(r"[ _-]", word)))
            for word in sorted(words - {""}, key=len, reverse=True)
        )
        self._names = re.compile(rf"{_STARTS}(?:{'|'.join(longest_first) or '(?!)'}){_ENDS}", re.I)
        self.aliases = Aliases() if aliases is None else aliases
        self.text = lru_cache(maxsize=_REMEMBERED)(self._text)

    def _text(self, text: str) -> str:
        def alias(match: re.Match[str]) -> str:
            return match[0] if _starts_a_key(match) else self.aliases.of(match[0])

        return self.names(_PRIVATE.sub(alias, redact_name(text)))

    def names(self, text: str) -> str:
        def alias(match: re.Match[str]) -> str:
            word = match[0].lower()
            return match[0] if word in self._spared else self.aliases.of(word)

        return self._names.sub(alias, text)

    def all(self, value: Any) -> Any:
        """Censor every text in an event or a JSON value."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return type(value)(map(self.all, value))
        if isinstance(value, Mapping):
            return {self.text(key): self._under(key, item) for key, item in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            free = ((name, getattr(value, name)) for name in _free_fields(value.__class__))
            return dataclasses.replace(value, **{k: self.all(v) for k, v in free if v})
        return value

    def _under(self, key: str, value: Any) -> Any:
        return self.aliases.of(value) if value and _SECRET_KEY.search(key) else self.all(value)


@cache
def _free_fields(kind: type) -> list[str]:
    """Not those with a fixed set of words, which another agent's name may happen to be."""
    fields = (f for f in dataclasses.fields(kind) if get_origin(f.type) is not Literal)
    return [field.name for field in fields if field.name not in ("agent", "simulated")]
