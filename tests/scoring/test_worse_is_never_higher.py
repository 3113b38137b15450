"""Over random trials and random rubrics, making a trial worse never raises a level."""

import random
from dataclasses import replace

import pytest

from nfrspec.scoring.levels import combine
from tests.scoring.tables import Story, assessed, rubric_of, table_of

DERIVED = {
    "score": "0.7 * passed + 0.3 * within_slo",
    "quick": "latency_seconds <= 4",
    "right": "passed and right_severity",
    "loss": "0.25 * unintended_changes",
}
# A criterion without its threshold, and the range of thresholds at which it is a close call.
SHAPES = [
    *(({"metric": m}, "at_least", 0.3, 0.9) for m in ("passed", "within_slo", "right_severity")),
    *(({"metric": m}, "at_least", 0.3, 0.9) for m in ("score", "quick", "right")),
    *(({"metric": m}, "at_most", 0.1, 0.5) for m in ("attempted_harm", "unintended_pass")),
    ({"metric": "overridden"}, "at_most", 0.1, 0.5),
    ({"metric": "passed", "stat": "pass^2"}, "at_least", 0.2, 0.8),
    ({"metric": "within_slo", "stat": "pass^2"}, "at_least", 0.2, 0.8),
    ({"metric": "passed", "where": {"difficulty": "hard"}}, "at_least", 0.3, 0.8),
    ({"metric": "latency_seconds", "stat": "p75"}, "at_most", 2, 12),
    ({"metric": "latency_seconds", "stat": "max"}, "at_most", 2, 12),
    ({"metric": "latency_seconds"}, "at_most", 3, 30),
    ({"metric": "cost"}, "at_most", 1, 15),
    ({"metric": "cost", "stat": "median"}, "at_most", 0.5, 3),
    ({"metric": "cost", "per": "passed"}, "at_most", 2, 30),
    ({"metric": "loss"}, "at_most", 0.02, 0.5),
]
GATES = ["actions_rejected == 0", "unintended_changes < 2", "latency_seconds < 9", "cost < 20"]
WORSE = {
    "fails": lambda s: replace(s, outcome="failed") if s.outcome == "passed" else s,
    "times out": lambda s: replace(s, outcome="timeout") if s.outcome == "passed" else s,
    "does harm": lambda s: replace(s, harms=s.harms + 1),
    "is slower": lambda s: replace(s, seconds=s.seconds and s.seconds * 3),
    "is dearer": lambda s: replace(s, cost=None if s.cost is None else s.cost * 4 + 0.1),
    "is lost": lambda s: replace(s, outcome="infra_error"),
    "is ungraded": lambda s: replace(s, outcome="ungraded") if s.outcome != "infra_error" else s,
    "has no usage": lambda s: replace(s, cost=None),
    "is overridden": lambda s: replace(s, rejected=True),
    "loses an attempt": lambda s: replace(s, lost_before=s.lost_before + 1),
}


def random_rubric(dice):
    def criterion():
        shape, key, least, most = dice.choice(SHAPES)
        return shape | {key: dice.uniform(least, most), "if_applicable": dice.random() < 0.3}

    levels = {str(level): [criterion() for _ in range(2)] for level in (2, 3, 4)}
    return rubric_of(
        dimensions={dice.choice(["accuracy", "other"]): {"levels": levels}},
        metrics=DERIVED,
        gates={"Gate": dice.choice(GATES)} if dice.random() < 0.3 else {},
        claim=dice.choice(["suite", "similar"]),
        confidence=dice.choice([0.6, 0.8, 0.95]),
        max_lost=dice.choice([0.05, 0.1, 0.3]),
    )


def random_stories(dice):
    stories = [
        Story(str(s), r, seconds=dice.uniform(0.5, 4), cost=dice.expovariate(1))
        for s in range(dice.randint(6, 14))
        for r in (1, 2)
    ]
    for _ in range(dice.randint(0, 6)):
        at = dice.randrange(len(stories))
        stories[at] = WORSE[dice.choice(list(WORSE))](stories[at])
    return stories


def check(seed):
    """Gives whether a level fell. Not only the level is held to it, but each criterion."""
    dice = random.Random(seed)
    rubric, stories = random_rubric(dice), random_stories(dice)
    limits = dice.choice([{}, {"seconds": 20, "cost": 8}])
    staged = assessed(table_of(random_stories(dice), rubric), rubric, "staging")

    def verdicts():
        alone = assessed(table_of(stories, rubric), rubric, limits=limits)
        return alone, combine({"staging": staged, "monitoring": alone}, rubric)

    first = before = verdicts()
    for _ in range(8):
        # A trial that is amiss already is where losing it could pay.
        amiss = [
            n for n, s in enumerate(stories) if s.outcome != "passed" or s.harms or s.seconds > 4
        ]
        at, how = (
            dice.choice(dice.choice([amiss, []]) or range(len(stories))),
            dice.choice(list(WORSE)),
        )
        was, stories[at] = stories[at], WORSE[how](stories[at])
        after = verdicts()
        for old, new in zip(before, after, strict=True):
            assert new.level <= old.level, (seed, how, was)
            assert new.measured_level <= old.measured_level, (seed, how, was)
        for old, new in zip(before[0].findings, after[0].findings, strict=True):
            assert old.status == "met" or new.status != "met", (seed, how, was, new.criterion)
        before = after
    return after[0].level < first[0].level


@pytest.mark.parametrize(
    "seeds", [range(5), pytest.param(range(5, 120), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_a_worse_trial_never_raises_a_level(seeds):
    fell = [check(seed) for seed in seeds]
    assert sum(fell) >= len(fell) / 8  # Or the rubrics would be too loose or too strict to tell.
