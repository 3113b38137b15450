"""An agent's clock stops while it waits for a person or a failing server, and at no other time."""

import asyncio
import sys

import pytest

from nfrspec.api import TransientError
from nfrspec.trial.clock import Clock
from tests.plugins.agents.outside.specs import desk, python

SLOW = {"use": "slow"}
FLOOD = """
def flood():
    while True: call("touch")
for _ in range(4): meanwhile(flood)
"""


def test_idle_writes_buy_no_time_to_think(run):
    row = run(desk(python(FLOOD + "time.sleep(0.6)"))).row
    assert int(row["tool_calls"]) > 0 and float(row["working_seconds"]) >= 0.6


def test_idle_writes_do_not_hold_the_limit_off(run):
    row = run(desk(python(FLOOD + "time.sleep(600)"), limits={"seconds": 0.6})).row
    assert row["outcome"] == "timeout"


def test_waiting_for_the_operator_is_free(run):
    row = run(desk(python('call("touch")'), operator=SLOW)).row
    assert float(row["operator_seconds"]) >= 0.4


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process tree's CPU time")
def test_what_it_computes_while_the_operator_thinks_is_its_own_time(run, tmp_path):
    (tmp_path / "keep-waiting").touch()
    script = f"""
os.chdir({str(tmp_path)!r})
if os.fork():
    call("touch")
else:
    while not os.path.exists("asked"): time.sleep(0.01)
    began = time.process_time()
    while time.process_time() < began + 0.4: pass
    os.remove("keep-waiting")
"""
    result = run(desk(python(script), operator=SLOW))
    (wait,) = (wait for wait in result.events("Wait") if wait["kind"] == "operator")
    assert wait["start"] - result.events("Action")[0]["start"] >= 0.3


def waits_after(scene):
    """The waits of a clock whose time the scene sets."""
    waits = []
    clock = Clock(1000, waits.append)

    def at(moment):
        clock.now = lambda: moment

    async def play():
        async with clock.running():
            at(0)
            scene(clock, at)

    asyncio.run(play())
    return [(wait.kind, wait.start, wait.start + wait.seconds) for wait in waits]


def test_a_wait_is_free_only_after_the_agents_other_calls_have_ended():
    def scene(clock, at):
        with clock.paused("operator"):
            with clock.working():
                at(40)
            at(60)

    assert waits_after(scene) == [("operator", 40, 60)]


@pytest.mark.parametrize(
    ("fails", "expected"), [(False, []), (True, [("retry", 0, 10), ("retry", 10, 30)])]
)
def test_a_retry_beside_another_call_is_free_only_if_that_fails_too(fails, expected):
    def scene(clock, at):
        try:
            with clock.working():
                at(10)
                clock.refund("retry", 0)
                at(30)
                if fails:
                    raise TransientError("down")
        except TransientError:
            clock.refund("retry", 0)

    assert waits_after(scene) == expected


def test_cpu_time_is_charged_once_to_waits_that_overlap():
    def scene(clock, at):
        used = 0
        with clock.apart(lambda: used), clock.paused("operator"):
            with clock.paused("operator"):
                used = 25
                at(60)
            at(70)

    assert waits_after(scene) == [("operator", 25, 60), ("operator", 60, 70)]
