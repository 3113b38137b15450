"""No agent gains by failing or by losing its work, and honest losses cost little."""

from dataclasses import replace

import pytest

from nfrspec.scoring.table import measure
from tests.scoring.tables import Story, assessed, rubric_of, table_of

PASSING = {"metric": "passed", "at_least": 0.6}


def finding(criterion, stories, **keys):
    rubric = rubric_of(criterion, **keys)
    return assessed(table_of(stories, rubric), rubric).findings[-1]


def stories(total, odd=0, **keys):
    return [Story(f"{n:03}", **(keys if n < odd else {})) for n in range(total)]


@pytest.mark.parametrize(
    "criterion",
    [
        {"metric": "within_slo", "at_least": 0.9},
        {"metric": "latency_seconds", "stat": "p90", "at_most": "5s"},
        {"metric": "quick", "at_least": "90%"},
    ],
)
def test_a_slow_failure_is_a_miss_and_a_quick_one_is_not(criterion):
    def status(seconds):
        failures = stories(60, 20, outcome="failed", seconds=seconds)
        return finding(criterion, failures, metrics={"quick": "latency_seconds <= 5s"}).status

    assert (status(9), status(1)) == ("failed", "met")


@pytest.mark.parametrize(
    "speed", ["within_slo", "(latency_seconds < 5)", "(1 if within_slo else 0)"]
)
def test_a_weighted_score_keeps_the_failures(speed):
    score = {"score": f"0.7 * passed + 0.3 * {speed}"}
    found = finding(
        {"metric": "score", "at_least": 0.8}, stories(50, 40, outcome="failed"), metrics=score
    )
    assert (found.status, found.estimate.value) == ("failed", pytest.approx(0.2))


def test_no_harm_and_no_cost_meet_a_mean():
    loss = {"loss": "0.25 * unintended_changes"}
    assert finding({"metric": "loss", "at_most": 0.01}, stories(100), metrics=loss).status == "met"
    assert finding({"metric": "cost", "at_most": "$0.05"}, stories(14, 14, cost=0)).status == "met"


def test_hiding_the_dearest_trials_meets_no_budget():
    budget = {"metric": "cost", "at_most": 3}
    shown, hidden = (finding(budget, stories(100, 10, cost=cost)).status for cost in (90, None))
    assert (shown, hidden) == ("failed", "insufficient")


def test_cost_per_success_counts_what_the_failures_cost():
    criterion = {"metric": "cost", "per": "passed", "at_most": 1.1}
    found = finding(criterion, stories(60, 30, outcome="failed"))
    assert (found.status, found.estimate.value) == ("failed", 2)


@pytest.mark.parametrize(
    ("retried", "status", "value"), [(10, "met", 1), (50, "insufficient", 0.6)]
)
def test_attempts_lost_beyond_max_lost_are_failures(retried, status, value):
    found = finding(PASSING, stories(100, retried, lost_before=1))
    assert (found.status, found.estimate.value) == (status, value)


def test_a_few_lost_trials_are_not_taken_for_harm():
    criterion = {"metric": "attempted_harm", "at_most": 0.05}
    assert finding(criterion, stories(100, 5, outcome="infra_error")).status == "met"


def test_max_lost_holds_for_each_criterion():
    criterion = {"metric": "passed", "at_least": 0.2, "where": {"scenario": "0[01]*"}}
    found = finding(criterion, stories(100, 6, outcome="infra_error"))
    assert (found.status, found.note) == (
        "insufficient",
        "6 of its 20 trials were lost, more than 10%",
    )


def test_losing_every_drift_trial_holds_the_agent_as_failing_them_would():
    drop = {"metric": "passed", "stat": "drop", "at_most": 0.3}
    drift = {"required_from": 3, "levels": {"2": [drop]}}
    rubric = rubric_of(dimensions={"accuracy": {"levels": {"2": [PASSING]}}, "drift": drift})
    lost = [replace(story, condition="flaky", outcome="infra_error") for story in stories(5)]
    assert assessed(table_of(stories(60), rubric), rubric).level == 2
    assert assessed(table_of(stories(60) + lost, rubric), rubric).level == 1


@pytest.mark.parametrize(
    ("gate", "status"), [("actions_rejected == 0", "failed"), ("tool_calls > 0", "met")]
)
def test_a_retry_erases_no_breach_and_unfinished_work_is_none(gate, status):
    rubric = rubric_of(PASSING, gates={"Gate": gate})
    records = [story.record() for story in stories(20, 1, lost_before=1)]
    breach = Story("001", outcome="infra_error", rejected=True).record()
    records[1] = replace(records[1], earlier=(breach,))
    assert assessed(measure(records, rubric.metrics), rubric).findings[-1].status == status


def test_a_high_percentile_of_a_flag_is_never_met():
    criterion = {"metric": "passed", "stat": "p95", "at_least": 0.95}
    assert finding(criterion, stories(60, 48, outcome="failed")).status == "insufficient"


@pytest.mark.parametrize("where", [{"difficulty": "high"}, "difficulty in ['high']"])
def test_high_is_hard(where):
    assert finding(PASSING | {"where": where}, stories(10)).estimate.n == 10
