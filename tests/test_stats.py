"""The bounds keep the promise of their confidence."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from nfrspec import stats
from nfrspec.levels import assess
from nfrspec.metrics import CORE_METRICS
from nfrspec.record import Ended, Record, Trial
from nfrspec.rubric import parse_rubric
from nfrspec.table import measure

METRICS = {metric.name: metric for metric in CORE_METRICS}
SCENARIOS, REPEATS, ROUNDS = 40, 5, 400
ALLOWED = 0.05 + 3 * math.sqrt(0.05 * 0.95 / ROUNDS)


def share_awarded(claim, draw_chances):
    """How often an agent with these chances of passing each scenario is awarded Level 2 at 0.6."""
    levels = {"2": [{"metric": "passed", "at_least": 0.6}]}
    rubric = parse_rubric({"claim": claim, "dimensions": {"accuracy": {"levels": levels}}}, METRICS)
    trials = [Trial("a", str(s), repeat=r) for s in range(SCENARIOS) for r in range(REPEATS)]
    table = measure((Record(trial, (Ended("passed"),)) for trial in trials), METRICS)
    dice, awarded = np.random.default_rng(7), 0
    for _ in range(ROUNDS):
        passed = dice.random(len(trials)) < np.repeat(draw_chances(dice), REPEATS)
        table["passed"] = pd.Series(passed.tolist(), table.index, dtype=object)
        awarded += assess(table, rubric, "replay").level == 2
    return awarded / ROUNDS


def all_or_nothing(dice):
    """Each round meets new scenarios, and repeats of one are as correlated as can be."""
    return dice.random(SCENARIOS) < 0.599


def test_just_below_the_threshold_on_a_fixed_suite_is_seldom_awarded():
    assert share_awarded("suite", lambda _: np.full(SCENARIOS, 0.599)) <= ALLOWED


def test_just_below_the_threshold_on_similar_scenarios_is_seldom_awarded():
    assert share_awarded("similar", all_or_nothing) <= ALLOWED


def test_pooling_trials_would_break_the_promise_on_similar_scenarios():
    assert share_awarded("suite", all_or_nothing) > ALLOWED


@given(st.integers(1, 500), st.data())
def test_a_bound_is_where_the_binomial_tail_is_the_risk(n, data):
    successes = data.draw(st.integers(1, n))
    assert binom.sf(successes - 1, n, stats.lower_bound(successes, n, 0.95)) == pytest.approx(0.05)


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=50), st.sampled_from([0.5, 0.9, 0.99]))
def test_intervals_hold_their_estimate_and_means_have_width(values, quantile):
    array = np.array(values)
    mean, rank = stats.mean(array, 0.95), stats.percentile(array, quantile, lambda x: x, 0.95)
    assert mean.low <= mean.value < mean.high
    assert rank.low <= rank.value <= rank.high
    assert rank.value == np.quantile(array, quantile, method="inverted_cdf")


def test_a_percentile_is_covered_as_promised():
    dice, truth = np.random.default_rng(3), math.log(10)
    highs = [
        stats.percentile(dice.exponential(size=60), 0.9, lambda x: x, 0.95).high
        for _ in range(ROUNDS)
    ]
    assert np.mean(np.array(highs) < truth) <= ALLOWED


def test_equal_agents_are_seldom_told_apart():
    dice, told = np.random.default_rng(5), 0
    for _ in range(ROUNDS):
        a, b = dice.random((2, 100)) < 0.7
        told += stats.paired_difference((a & ~b) * 1.0, (b & ~a) * 1.0, 0.95).low > 0
    assert told / ROUNDS <= ALLOWED


def test_pass_at_k_and_pass_all_k():
    assert stats.pass_at(2, [1, 0, 0, 0]) == pytest.approx(0.5)
    assert stats.pass_all(2, [1, 1, 1, 0]) == pytest.approx(0.5)
