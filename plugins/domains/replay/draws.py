"""Draws an instance of a case: the values under `draw` take the places of their `{{names}}`."""

import json
import random
import re
from collections.abc import Iterator
from typing import Any

from nfrspec.api import InputError, Json, problem_at, unknown
from nfrspec.plugins.support.json_tree import walk

_REFERENCE = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")
_MAX_CHARACTERS = 200_000  # of one value, since values can be made of each other


def instance(case: Json, seed: int, turn: int | None = None) -> Json:
    """With `turn`, every `one_of` takes that option, so that a check can go through them all."""
    if "draw" not in case:
        return case
    draw = _Draw(case["draw"], seed, turn)
    drawn = {key: draw.filled(case, key) for key in case if key != "draw"}
    return drawn | {"goal": str(drawn["goal"])}


def every_option(case: Json) -> Iterator[Json]:
    """Instances in which each option of each `one_of` comes up."""
    lists = (node.get("one_of") for node in walk(case.get("draw"), dict))
    most = max((len(options) for options in lists if isinstance(options, list)), default=1)
    return (instance(case, 0, turn) for turn in range(most or 1))


class _Draw:
    def __init__(self, rules: Json, seed: int, turn: int | None) -> None:
        self._rules, self._seed, self._turn = rules, seed, turn
        self._values: Json = {}
        self._under_way: list[str] = []

    def filled(self, parent: Any, key: Any, dice: random.Random | None = None) -> Any:
        """A copy of `parent[key]`. Only the values under `draw` have dice."""
        node = parent[key]
        if isinstance(node, str):
            return self._text(node, parent, key) if "{{" in node else node
        if isinstance(node, list):
            return [self.filled(node, index, dice) for index in range(len(node))]
        if not isinstance(node, dict):
            return node
        if dice and len(node) == 1 and (rule := next(iter(node))) in _RULES:
            return self._rolled(node, rule, dice)
        return {name: self.filled(node, name, dice) for name in node}

    def _rolled(self, node: Json, rule: str, dice: random.Random) -> Any:
        given, (is_right, wanted) = node[rule], _RULES[rule]
        if not (isinstance(given, list) and is_right(given)):
            raise InputError(problem_at(node, rule, f"`{rule}` takes {wanted}"))
        if rule == "between":
            return dice.randint(*given)
        if rule == "shuffled":
            return dice.sample(self.filled(node, rule, dice), len(given))
        chosen = dice.randrange(len(given)) if self._turn is None else self._turn % len(given)
        return self.filled(given, chosen, dice)

    def _text(self, text: str, parent: Any, key: Any) -> Any:
        """A text that is one name alone becomes that value, whatever its type."""
        try:
            if whole := _REFERENCE.fullmatch(text):
                return self._value(whole[1])
            return _REFERENCE.sub(lambda found: str(self._value(found[1])), text)
        except LookupError as error:
            raise InputError(problem_at(parent, key, error.args[0])) from None

    def _value(self, path: str) -> Any:
        name, *steps = path.split(".")
        if name not in self._values:
            self._values[name] = self._drawn(name)
        value = self._values[name]
        for step in steps:
            parts = dict(enumerate(value)) if isinstance(value, list) else value
            known = {str(k): part for k, part in parts.items()} if isinstance(parts, dict) else {}
            if step not in known:
                raise LookupError(f"in {{{{{path}}}}}: {unknown('part', step, known)}")
            value = known[step]
        return value

    def _drawn(self, name: str) -> Any:
        if name not in self._rules:
            raise LookupError(unknown("drawn value", name, self._rules))
        if name in self._under_way:
            raise LookupError(f"a value is made of itself: {', '.join([*self._under_way, name])}")
        self._under_way.append(name)
        value = self.filled(self._rules, name, random.Random(f"{name} {self._seed}"))
        self._under_way.pop()
        if len(json.dumps(value)) > _MAX_CHARACTERS:
            raise LookupError(f"'{name}' has more than {_MAX_CHARACTERS:,} characters")
        return value


def _is_range(ends: list[Any]) -> bool:
    return [type(end) for end in ends] == [int, int] and bool(ends[0] <= ends[1])


_RULES = {
    "one_of": (bool, "a list of options"),
    "shuffled": (bool, "a list"),
    "between": (_is_range, "two whole numbers, the lower first"),
}
