"""Seeded simulations of runs that stop once they are settled."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from nfrspec.planning.plan import evenly
from nfrspec.scoring import stats
from nfrspec.scoring.standing import Stage, standing
from nfrspec.scoring.stopping import early_looks, looks_reached
from nfrspec.scoring.table import PLACE, measure
from tests.scoring.tables import Story, rubric_of

pytestmark = pytest.mark.slow
RUNS, SCENARIOS, REPEATS = 300, 10, 20
RUN = SimpleNamespace(phase="replay", choices=SimpleNamespace(limits={}, offered={}))


class Exam:
    """Every fifth scenario is another kind of work."""

    def __init__(self):
        self.rubric = rubric_of({"metric": "passed", "at_least": 0.6})
        records = {}
        for repeat, number in np.ndindex(REPEATS, SCENARIOS):
            record = Story(str(number), repeat + 1).record()
            trial = replace(record.trial, task="rare" if number % 5 == 0 else "common")
            records[trial.id] = replace(record, trial=trial)
        self.plan = evenly([record.trial for record in records.values()], seed=1)
        self.table = measure((records[trial.id] for trial in self.plan), self.rubric.metrics)
        self.table[PLACE] = range(len(self.plan))

    def passes(self, rates, dice):
        return dice.random(len(self.plan)) < [rates[int(t.scenario)] for t in self.plan]

    def sit(self, passes):
        table = self.table.assign(passed=pd.Series(passes.tolist(), self.table.index, object))
        outcomes, due = {}, looks_reached(self.plan, {})[""].due
        while due:
            outcomes |= {trial.id: "ended" for trial in due}
            looks, ran = looks_reached(self.plan, outcomes), table[table.index.isin(outcomes)]
            stage = Stage(RUN, "", ran, self.rubric, (), False, looks)
            due = stage.due
        return standing([stage], self.rubric)

    def sittings(self, rates, runs=RUNS):
        dice = np.random.default_rng(7)
        return [self.sit(self.passes(rates, dice)) for _ in range(runs)]


@pytest.mark.parametrize(
    "rates", [[0.599] * 10, [0.4, 1, 1, 0.9, 0.3, 0.79, 0.1, 0.2, 0.7, 0.6]], ids=["flat", "mixed"]
)
def test_a_rate_just_below_the_threshold_seldom_earns_the_level(rates):
    found = Exam().sittings(rates)
    assert np.mean([each.assessment.level > 1 for each in found]) <= 0.05
    assert np.mean([each.kinds["/rare"].assessment.level > 1 for each in found]) <= 0.05


def test_the_same_looks_with_plain_bounds_would_award_too_often():
    dice, looks = np.random.default_rng(7), [*early_looks(200), 200]
    runs = (np.cumsum(dice.random(200) < 0.599) for _ in range(RUNS))
    awards = [any(stats.lower_bound(run[n - 1], n, 0.95) >= 0.6 for n in looks) for run in runs]
    assert np.mean(awards) > 0.1


@pytest.mark.parametrize(("rate", "level"), [(0.2, 1), (0.95, 2)])
def test_a_clear_case_gets_its_level_from_half_of_the_trials(rate, level):
    found = Exam().sittings([rate] * SCENARIOS, runs=50)
    assert {each.assessment.level for each in found} == {level}
    assert np.mean([len(each.table) for each in found]) < SCENARIOS * REPEATS / 2


@pytest.mark.parametrize("rate", [0.3, 0.85])
def test_two_stopped_runs_of_one_agent_seldom_differ(rate):
    found = Exam().sittings([rate] * SCENARIOS)

    def fell(first, second):
        changes = (second.table["passed"].astype(float) - first.table["passed"]).dropna()
        return stats.shift(changes.to_numpy(float), 0.95).high < 0

    assert np.mean(list(map(fell, found, found[1:]))) <= 0.05
