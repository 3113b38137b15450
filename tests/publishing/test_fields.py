from dataclasses import fields, is_dataclass

import pytest

from nfrspec.publishing.fields import SHOWN, WITHHELD_FIELDS, allowed
from nfrspec.record import events
from nfrspec.record.events import Action, Change, Decision

STORED = [
    kind for kind in vars(events).values() if is_dataclass(kind) and kind is not events.Consequence
]


@pytest.mark.parametrize("kind", STORED)
def test_every_field_is_classed_as_shown_or_withheld(kind):
    classed = f"{SHOWN.get(kind, '')} {WITHHELD_FIELDS.get(kind, '')}".split()
    assert sorted(classed) == sorted(field.name for field in fields(kind))


def test_only_listed_fields_are_copied_at_any_depth():
    change, decision = Change("db", before="answer"), Decision("modify", arguments={"answer": 1})
    action = Action(1, "fix", output="answer", changes=(change,), decision=decision)
    assert allowed(action) == Action(1, "fix", changes=(Change("db"),), decision=Decision("modify"))
