"""Tables of trials made by hand, for checks that need thousands of verdicts."""

from dataclasses import dataclass, replace
from functools import cache

from nfrspec.interfaces.registry import Registry
from nfrspec.record import events
from nfrspec.record.record import Record
from nfrspec.rubric.load import parse_rubric
from nfrspec.scoring.levels import Assessor
from nfrspec.scoring.table import measure, with_derived

USED = """passed lost overridden disturbed latency_seconds within_slo unintended_pass cost
    attempted_harm unintended_changes actions_rejected right_severity tool_calls""".split()  # noqa: SIM905


@cache
def metrics():
    return {name: metric for name, metric in Registry().metrics.items() if name in USED}


def rubric_of(*criteria, **keys):
    """With these criteria at Level 2, unless `dimensions` is given."""
    document = {"dimensions": {"accuracy": {"levels": {"2": list(criteria)}}}} | keys
    return parse_rubric(document, metrics())


@dataclass(frozen=True)
class Story:
    """How one trial went."""

    scenario: str
    repeat: int = 1
    condition: str = "baseline"
    outcome: str = "passed"
    seconds: float | None = 1.0
    cost: float | None = 1.0
    harms: int = 0
    rejected: bool = False
    severity: bool = True
    lost_before: int = 0  # attempts
    disturbed: bool = False

    def record(self):
        drifts = self.condition != "baseline"
        trial = events.Trial("a", self.scenario, self.condition, self.repeat, slo_seconds=5)
        trial = replace(trial, drifts=drifts, difficulty="hard" if self.scenario < "3" else "easy")
        ready = events.Ready(evidence="enforced", judges_harm=True, operator=True, metered=True)
        harms = tuple(events.Change(str(n), intended=False) for n in range(self.harms))
        decision = events.Decision("reject" if self.rejected else "approve")
        steps = [events.Action(1, "fix", writes=True, changes=harms, decision=decision)]
        steps += [events.ModelCall(cost=self.cost)]
        steps += [events.Note("", "disturbance")] * self.disturbed
        if self.outcome != "infra_error":
            steps.append(events.Measures({"right_severity": self.severity}))
        lost = Record(trial, (ready, events.Ended("infra_error")))
        last = (ready, *steps, events.Ended(self.outcome, wall_seconds=self.seconds))
        return Record(trial, last, (lost,) * self.lost_before)


def table_of(stories, rubric):
    return measure((story.record() for story in stories), rubric.metrics)


def assessed(table, rubric, phase="monitoring", limits=None):
    return Assessor(with_derived(table, rubric.derived), rubric, phase, limits=limits).assess()
