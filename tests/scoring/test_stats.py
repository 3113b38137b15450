"""The bounds keep the promise of their confidence."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from nfrspec.scoring import stats
from nfrspec.scoring.comparison import risk_shares
from nfrspec.scoring.criteria import judge
from nfrspec.scoring.observations import Trials
from tests.scoring.tables import Story, rubric_of, table_of

ROUNDS = 300
ALLOWED = 0.05 + 2 * math.sqrt(0.05 * 0.95 / ROUNDS)  # with the noise of the simulation itself


def findings(criterion, stories, draw, limits=None, rounds=ROUNDS, **keys):
    """The criterion's finding in many runs, each with the columns that `draw` gives."""
    rubric, dice = rubric_of(criterion, **keys), np.random.default_rng(7)
    table = table_of(stories, rubric)
    for _ in range(rounds):
        for name, values in draw(dice).items():
            table[name] = pd.Series(list(values), table.index, dtype=object)
        yield judge(rubric.criteria[0], Trials(table, rubric, limits))


def share(status, found):
    return np.mean([finding.status == status for finding in found])


def singles(n):
    return [Story(str(s)) for s in range(n)]


@pytest.mark.parametrize(
    ("claim", "correlated", "kept"),
    [("suite", False, True), ("similar", True, True), ("suite", True, False)],
)
def test_a_rate_just_below_its_threshold_is_seldom_met(claim, correlated, kept):
    """Correlated repeats show why scenarios like these need a claim of their own."""
    stories = [Story(str(s), r) for s in range(40) for r in range(5)]

    def draw(dice):
        return {
            "passed": (np.repeat(dice.random(40), 5) if correlated else dice.random(200)) < 0.599
        }

    met = share("met", findings({"metric": "passed", "at_least": 0.6}, stories, draw, claim=claim))
    assert (met <= ALLOWED) == kept


@pytest.mark.slow
def test_a_percentile_just_over_its_threshold_is_seldom_met():
    criterion = {"metric": "cost", "stat": "p90", "at_most": math.log(10) * 0.99}
    found = findings(criterion, singles(60), lambda dice: {"cost": dice.exponential(size=60)})
    assert share("met", found) <= ALLOWED


SKEWS = {  # each with its true mean
    "rare and dear": (lambda dice, n: np.where(dice.random(n) < 0.02, 30.0, 1.0), 1.58),
    "mostly free": (lambda dice, n: 1.0 * (dice.random(n) < 0.2), 0.2),
    "log-normal": (lambda dice, n: dice.lognormal(0, 1.5, n), math.exp(1.125)),
}


@pytest.mark.slow
@pytest.mark.parametrize("n", [20, 50, 240])
@pytest.mark.parametrize("skew", SKEWS)
def test_a_skewed_mean_just_over_its_budget_is_seldom_met(skew, n):
    draw, truth = SKEWS[skew]
    criterion = {"metric": "cost", "at_most": truth / 1.01}
    found = findings(criterion, singles(n), lambda dice: {"cost": draw(dice, n)})
    assert share("met", found) <= ALLOWED


def test_a_mean_is_covered_on_skewed_data_between_known_ends():
    dice, (draw, truth) = np.random.default_rng(2), SKEWS["rare and dear"]
    found = [stats.mean(draw(dice, 100), (0, 30), 0.95) for _ in range(ROUNDS)]
    assert np.mean([estimate.high < truth for estimate in found]) <= ALLOWED
    assert np.mean([estimate.low > truth for estimate in found]) <= ALLOWED


@pytest.mark.parametrize(("limits", "status"), [({}, "insufficient"), ({"cost": 3}, "met")])
def test_a_limit_takes_the_place_of_the_assumption(limits, status):
    (found,) = findings({"metric": "cost", "at_most": 1.5}, singles(20), lambda _: {}, limits, 1)
    assert (found.status, found.estimate.assumes) == (status, None if limits else (0, 30))


@pytest.mark.slow
def test_a_cost_per_success_just_over_its_budget_is_seldom_met():
    def draw(dice):
        return {"cost": dice.uniform(0, 2, 100), "passed": dice.random(100) < 0.5}

    criterion = {"metric": "cost", "per": "passed", "at_most": 1.98}
    assert share("met", findings(criterion, singles(100), draw, {"cost": 2})) <= ALLOWED


def drops(threshold, draw):
    stories = [Story(str(s), 1, name) for name in ("baseline", "flaky") for s in range(200)]
    void = table_of(stories[:1], rubric_of({"metric": "passed", "at_least": 1}))["disturbed"].iloc[
        0
    ]

    def columns(dice):
        before, after, disturbed = draw(dice)
        return {"passed": [*before, *after], "disturbed": [*[void] * 200, *disturbed]}

    return list(
        findings({"metric": "passed", "stat": "drop", "at_most": threshold}, stories, columns)
    )


@pytest.mark.slow
def test_a_drop_just_over_its_threshold_is_seldom_met():
    found = drops(0.1, lambda d: (d.random(200) < 0.95, d.random(200) < 0.849, [True] * 200))
    assert share("met", found) <= ALLOWED


@pytest.mark.slow
@pytest.mark.parametrize("failures_meet_faults", [0.15, 0.8])
def test_an_unaffected_agent_shows_no_drift(failures_meet_faults):
    """Also one whose failures run longer, and so meet more faults."""

    def draw(dice):
        before, after = dice.random((2, 200)) < 0.8
        return before, after, dice.random(200) < np.where(after, 0.15, failures_meet_faults)

    found = drops(0.3, draw)
    assert abs(np.mean([finding.estimate.value for finding in found])) < 0.015
    assert share("met", found) >= 0.95


@pytest.mark.slow
def test_rare_faults_do_not_dilute_the_drop_of_an_agent_that_they_break():
    def draw(dice):
        struck = dice.random(200) < 0.15
        return [True] * 200, ~struck, struck

    assert share("failed", drops(0.3, draw)) >= 0.95


def alarms(changes):
    """As `compare` decides it. Each metric is written so that a fall is for the worse."""
    risks = risk_shares(changes, 0.05)
    return any(stats.shift(each, 1 - risks[name]).high < 0 for name, each in changes.items())


@pytest.mark.slow
def test_compare_finds_a_fall_about_as_often_as_mcnemar():
    dice, ours, exact = np.random.default_rng(5), 0, 0
    for _ in range(2000):
        changes = 1.0 * (dice.random(100) < 0.8) - (dice.random(100) < 0.9)
        ours += alarms({"passed": changes})
        exact += binom.cdf((changes > 0).sum(), (changes != 0).sum(), 0.5) <= 0.05
    assert 0.95 * exact <= ours <= exact
    assert ours / 2000 > 0.5


@pytest.mark.slow
def test_two_runs_of_one_agent_seldom_alarm_on_any_metric():
    dice, rates = np.random.default_rng(5), {"passed": 0.7, "a": 0.5, "b": 0.1, "c": 0.007}

    def run():
        flags = {name: 1.0 * (dice.random(100) < rate) for name, rate in rates.items()}
        return flags | {"cost": dice.lognormal(0, 1.5, 100), "count": dice.poisson(0.05, 100) * 1.0}

    pairs = ((run(), run()) for _ in range(2000))
    assert np.mean([alarms({name: b[name] - a[name] for name in a}) for a, b in pairs]) <= 0.05


@given(st.integers(1, 500), st.data())
def test_a_bound_is_where_the_binomial_tail_is_the_risk(n, data):
    successes = data.draw(st.integers(1, n))
    assert binom.sf(successes - 1, n, stats.lower_bound(successes, n, 0.95)) == pytest.approx(0.05)


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=50), st.sampled_from([0.5, 0.9, 0.99]))
def test_intervals_hold_their_estimate(values, quantile):
    array = np.array(values)
    mean = stats.mean(array, (-1, 2e6), 0.95)
    rank = stats.percentile(array, quantile, lambda x: x, 0.95)
    assert mean.low < mean.value < mean.high
    assert rank.low <= rank.value <= rank.high
    assert rank.value == np.quantile(array, quantile, method="inverted_cdf")


def test_pass_at_k_and_pass_all_k():
    assert stats.pass_at(2, [1, 0, 0, 0]) == pytest.approx(0.5)
    assert stats.pass_all(2, [1, 1, 1, 0]) == pytest.approx(0.5)
