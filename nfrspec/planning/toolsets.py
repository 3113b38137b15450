"""Tool sets: which tools an agent is offered, and what it may do with them."""

from dataclasses import dataclass
from functools import lru_cache

from nfrspec.base.files import Json
from nfrspec.base.patterns import matches
from nfrspec.record.events import Access


@dataclass(frozen=True)
class Grant:
    verbs: tuple[str, ...] = ("*",)
    kinds: tuple[str, ...] = ("*",)
    namespaces: tuple[str, ...] = ("*",)

    def covers(self, access: Access) -> bool:
        # What the gate cannot govern must be granted by name, never by a wildcard.
        verb = matches(access.verb, self.verbs) if access.governed else access.verb in self.verbs
        return (
            verb and matches(access.kind, self.kinds) and matches(access.namespace, self.namespaces)
        )


@dataclass(frozen=True)
class Toolset:
    tools: tuple[str, ...] = ("*",)
    grants: tuple[Grant, ...] = (Grant(),)

    @classmethod
    def parse(cls, entry: Json) -> "Toolset":
        grants = [
            Grant(**{key: tuple(names) for key, names in grant.items()})
            for grant in entry.get("permissions", [{}])
        ]
        return cls(tuple(entry.get("tools", ["*"])), tuple(grants))

    def offers(self, tool: str) -> bool:
        return matches(tool, self.tools)

    def allows(self, access: Access) -> bool:
        return _allowed(self.grants, access)


@lru_cache(maxsize=8192)
def _allowed(grants: tuple[Grant, ...], access: Access) -> bool:
    return any(grant.covers(access) for grant in grants)
