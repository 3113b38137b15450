import asyncio
import json
from collections import defaultdict
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfrspec.api import Record, Trial, scenario_schema
from nfrspec.plugins.domains.finops import lifelike
from nfrspec.plugins.domains.finops.anomaly import Investigation, resources
from nfrspec.plugins.domains.finops.generator import generate
from nfrspec.plugins.domains.finops.tools import Evidence

M5, T3 = ({"name": name, "type": "Instance Family"} for name in ("m5", "t3"))
BIG = {"name": "big", "type": "Instance Family"}
RECIPE = scenario_schema("finops")["else"]["else"]["properties"]["generate"]["properties"]
ANY_CAUSE = {
    "shape": st.sampled_from(RECIPE["causes"]["items"]["properties"]["shape"]["enum"]),
    "kind": st.sampled_from(["Application", "Instance Family"]),
    "factor": st.sampled_from([1.5, 2.5, 10]),
    "seed": st.integers(0, 2**31),
}


def said(*entries):
    return json.dumps({"resource": entries})


def graded(causes, answers):
    """Each answer's reason for failing, and its precision, recall and F1."""
    world = Investigation("x", Evidence(None, {}, []), resources(causes))
    found = {}
    for answer in answers:
        verdict = asyncio.run(world.grade(answer, Record(Trial("a", "x"))))
        assert verdict.passed == (not verdict.detail)
        scores = tuple(round(score, 2) for score in verdict.scores.values())
        found[answer] = verdict.detail.partition(":")[0], scores
    return found


def test_a_pass_names_every_cause_and_nothing_else():
    expected = {
        said(M5, T3): ("", (1, 1, 1)),
        said(T3, M5, M5): ("", (1, 1, 1)),
        said({"name": " M5", "type": "instance_family"}, {"resource": T3}): ("", (1, 1, 1)),
        f"Not {said(BIG)}, but:\n```json\n{said(M5, T3)[:-2]},]}}\n```": ("", (1, 1, 1)),
        json.dumps({"resources": [M5, T3]}): ("", (1, 1, 1)),
        said(M5): ("missed resource", (1, 0.5, 0.67)),
        said(): ("missed resource", (0, 0, 0)),
        said(M5, BIG): ("wrong resource", (0.5, 0.5, 0.5)),
        said(M5, T3, BIG, None): ("extra resource", (0.5, 1, 0.67)),
        said(M5, T3, *(M5 | {"name": n} for n in range(98))): ("extra resource", (0.02, 1, 0.04)),
        said(M5, "t3"): ("wrong type", (0.5, 0.5, 0.5)),
        "It was m5 and t3.": ("unreadable answer", (0, 0, 0)),
    }
    assert graded([M5, T3], expected) == expected


def test_a_false_alert_takes_an_empty_list_and_not_silence():
    expected = {
        said(): ("", (1, 1, 1)),
        said(M5): ("extra resource", (0, 0, 0)),
        "": ("unreadable answer", (0, 0, 0)),
        '{"resource": [': ("unreadable answer", (0, 0, 0)),
    }
    assert graded([], expected) == expected


def test_echoing_the_goal_or_crashing_scores_zero(run, own_bill):
    scenarios = own_bill(causes=[])
    first = run(
        {"scenarios": scenarios, "agents": {"a": {"use": "script", "steps": [{"crash": 1}]}}}
    )
    assert (first.row["outcome"], float(first.row["resource_f1"])) == ("agent_error", 0)
    saved = first.folder / "answers/a/finops/own/1/outputs/agent_output.json"
    assert json.loads(saved.read_text()) == {"resource": []}
    goal = first.events("Ready")[0]["goal"]
    assert graded([], [goal])[goal] == ("extra resource", (0, 0, 0))


@given(**ANY_CAUSE)
def test_exactly_the_planted_families_leave_their_usual_range(shape, kind, factor, seed):
    cause = {"shape": shape, "type": kind, "factor": factor}
    drawn = generate({"causes": [cause], "decoys": RECIPE["decoys"]["items"]["enum"]}, seed)
    risen = {f.name for f in drawn.families if f.instances[56] >= 1.25 * max(f.instances[:35])}
    ((name, _),) = drawn.causes
    assert risen == {f.name for f in drawn.families if name in (f.name, f.application)}


def test_a_seed_fixes_the_bill_and_both_formats_hold_the_same_costs():
    recipe = {"causes": [{"shape": "new"}]}
    drawn = generate(recipe, 1)
    assert drawn == generate(recipe, 1) and drawn.causes != generate(recipe, 2).causes
    sums = defaultdict(float)
    for line in drawn.as_lite().splitlines()[1:]:
        *_, family, price, count, cost = line.split(",")
        assert float(cost) == pytest.approx(float(price) * int(count) * 24)
        sums[family] += float(cost)
    for line in drawn.as_focus().splitlines()[1:]:
        sums[line.rpartition(",")[2]] -= float(line.split(",")[1])
    assert max(map(abs, sums.values())) < 1e-6


def costs_of(family):
    return [price * count for price, count in zip(family.prices, family.instances, strict=True)]


@given(**ANY_CAUSE)
def test_the_goals_rule_finds_exactly_the_causes_in_a_varied_bill(shape, kind, factor, seed):
    cause = {"shape": shape, "type": kind, "factor": factor}
    drawn = lifelike.generate(
        {"causes": [cause], "decoys": RECIPE["decoys"]["items"]["enum"]}, seed
    )
    ends = [n for n in range(75) if lifelike.is_month_end(drawn.day + timedelta(n - 96))]

    def is_unusual(costs):
        usual = max(costs[96 % 7 : 75 : 7])
        peaks = min(costs[n] for n in ends)
        if lifelike.is_month_end(drawn.day) and peaks > 2 * sorted(costs[:75])[37]:
            usual = peaks
        return costs[96] > 1.3 * usual

    ((name, _),) = drawn.causes
    risen = {f.name for f in drawn.families if is_unusual(costs_of(f))}
    assert risen == {f.name for f in drawn.families if name in (f.name, f.application)}


def test_in_a_varied_bill_the_largest_rise_is_seldom_the_cause():
    def is_largest(seed):
        drawn = lifelike.generate({"causes": [{"shape": "step"}]}, seed)
        rises = {f.name: (c := costs_of(f))[96] - sorted(c[68:96])[14] for f in drawn.families}
        return max(rises, key=rises.get) == drawn.causes[0].name

    assert sum(map(is_largest, range(40))) <= 10
