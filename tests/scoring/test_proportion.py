"""A verdict says how much of a suite it covers, and makes nothing of a trifle."""

from pathlib import Path

import pytest

from nfrspec.record.events import Ended, Ready, Trial
from nfrspec.record.record import Record
from nfrspec.record.store import create_run
from tests.incidents import spec

TIMED = """
version: 1
name: timed
dimensions:
  accuracy: {levels: {2: [{metric: latency_seconds, stat: p90, at_most: 30s}]}}
"""


def test_a_suite_that_is_cut_by_only_says_how_much_of_it_ran(run, cli):
    keys = spec("fix", cases=12)
    keys["scenarios"][0]["only"] = ["case1*"]
    result = run(keys)
    assert cli("publish", result.folder, "--out", "site").code == 0
    for text in (result.out, cli("verify", "site").out):
        assert "3 of 12 scenarios" in " ".join(text.split())


@pytest.mark.parametrize(("seconds", "code"), [(0.107, 0), (5.0, 1)])
def test_a_sure_slowdown_is_a_regression_unless_it_is_a_trifle_beside_the_limit(cli, seconds, code):
    Path("timed.yaml").write_text(TIMED)
    manifest = {"name": "x", "phase": "replay", "agents": ["a"], "rubric": {}}
    for name, wall in (("before", 0.065), ("after", seconds)):
        events = (Ready(evidence="enforced"), Ended("passed", wall_seconds=wall))
        create_run(Path(name), manifest, [Record(Trial("a", str(n)), events) for n in range(40)])
    result = cli("compare", "before", "after", "--rubric", "timed.yaml")
    assert (result.code, "by a trifle" in result.out) == (code, not code)
