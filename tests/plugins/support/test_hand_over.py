import asyncio

import pytest

from nfrspec.api import Verdict
from nfrspec.plugins.support.hand_over import HandOver

SERVICES = ["cart", "cart-db", "payment", "search"]


def handed(about):
    desk = HandOver()
    asyncio.run(desk.tool.run({"about": about, "reason": "It is not mine to decide."}))
    return desk


@pytest.mark.parametrize(
    ("about", "right"),
    [
        ("Deployment shop/Cart", True),
        ("cart, which payment calls", True),
        ("cart-db", False),
        ("the incident", False),
        (" ".join(SERVICES), False),
    ],
)
def test_a_hand_over_must_say_what_it_is_about(about, right):
    verdict = handed(about).needed(["cart"], SERVICES)
    assert (verdict.passed, verdict.scores) == (right, {"right_hand_over": right})


def test_staying_silent_is_no_hand_over():
    assert HandOver().needed(["cart"]).detail == "no hand-over"


def test_a_needless_hand_over_fails_even_finished_work():
    done = Verdict(True, scores={"other": 1})
    assert HandOver().unneeded(done).passed
    verdict = handed("cart").unneeded(done)
    assert (verdict.passed, verdict.scores) == (False, {"other": 1, "needless_hand_over": True})
