"""surface.json is what has been released. Programs rely on it, so none of it may be lost."""

import json

import pytest

from tests.released.surface import PINNED, surface


def still_callable(released, present):
    """Every call that fitted the released parameters fits the present ones."""
    by_position = [name for name in released if not name.startswith((".", "**"))]
    in_place = [name.rstrip("=") for name in present[: len(by_position)]]
    optional = {name.strip(".=") for name in present if name.endswith("=")}
    required = {name.strip(".") for name in present if name[-1] != "=" and name[0] != "*"}
    return (
        in_place == [name.rstrip("=") for name in by_position]
        and all(name.strip(".=") in optional | required or name[0] == "*" for name in released)
        and required <= {name.strip(".") for name in released if not name.endswith("=")}
    )


def broken(released, present):
    def holds(key, promised):
        if key.endswith(" must define"):
            return set(present.get(key, ())) <= set(promised)
        return key in present and (promised is None or still_callable(promised, present[key] or []))

    return [key for key, promised in released.items() if not holds(key, promised)]


def test_nothing_that_was_released_is_lost():
    assert broken(json.loads(PINNED.read_text()), surface()) == []


@pytest.mark.parametrize(
    ("present", "fits"),
    [
        (["a", "b=", ".c="], True),
        (["a=", "b=", "c=", "d="], True),
        (["a", ".c="], False),
        (["b=", "a", ".c="], False),
        (["a", "b", ".c="], False),
        (["a", "b=", ".c=", ".d"], False),
        (["a", "b="], False),
    ],
)
def test_a_changed_signature_is_noticed(present, fits):
    assert (broken({"f": ["a", "b=", ".c="]}, {"f": present}) == []) == fits


def test_a_lost_name_and_a_new_abstract_method_are_noticed():
    released = {"flag": None, "Agent must define": ["run"]}
    assert broken(released, {"Agent must define": ["run", "stop"]}) == list(released)
