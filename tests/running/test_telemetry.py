"""No fault of a telemetry source reaches a trial."""

import pytest

from tests.conftest import SCRIPT_PLUGIN
from tests.traces import save, watched

PLUGIN = """
import asyncio
from nfrspec.api import Factory, Metric, Telemetry, hookimpl

class Probe(Telemetry):
    metrics = [Metric("heat", "count", "Heat.")]
    timeout_seconds = 0.05

    async def after_trial(self, record, alone):
        return {"heat": 1}

    async def METHOD(self, *_):
        open("calls", "a").write("x")
        BODY

@hookimpl
def nfrspec_telemetry():
    return [Factory("probe", "A probe.", lambda _: Probe())]
"""


@pytest.fixture
def probed(run):
    def run_with(method, body):
        save("probe.py", PLUGIN.replace("METHOD", method).replace("BODY", body))
        more = {"plugins": [SCRIPT_PLUGIN, "probe.py"], "repeats": 4, "concurrency": 1}
        result = run(watched({"use": "probe"}, **more))
        assert [row["passed"] for row in result.rows] == ["true"] * 4
        return result

    return run_with


@pytest.mark.parametrize(
    ("method", "body", "calls", "reason"),
    [
        ("start", "raise SystemExit(1)", 1, "SystemExit"),
        ("before_trial", "raise OSError('refused')", 3, "refused"),
        ("after_trial", "await asyncio.sleep(60)", 3, "no answer within 0.05 s"),
    ],
)
def test_a_failing_source_is_given_up(probed, tmp_path, method, body, calls, reason):
    result = probed(method, body)
    reasons = [e["values"]["heat"]["reason"] for e in result.events("Measures") if e["trial"]]
    assert len(reasons) == 4 and all(reason in text for text in reasons)
    assert (tmp_path / "calls").read_text() == "x" * calls and result.err.count(reason) == 1


def test_only_declared_numbers_go_on_record(probed):
    row = probed("after_trial", "return {'heat': 'hot', 'right_severity': True}").rows[0]
    assert (row["heat"], row["right_severity"]) == ("", "")


def test_a_failed_export_keeps_the_measures(probed):
    assert probed("export", "raise OSError").rows[0]["heat"] == "1"
