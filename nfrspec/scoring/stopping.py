"""What stopping early means for an agent's verdict.

Its trials stand in the order in which they are drawn, and are judged only up to a look: a place in
that order that was fixed beforehand. The looks share the rubric's risk, so no choice of when to
stop can raise the chance of a false award above it. All of this follows from the records alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from nfrspec.record.choices import kind_of
from nfrspec.record.events import Trial
from nfrspec.rubric.expressions import Expression
from nfrspec.rubric.load import SHARES, Rubric
from nfrspec.scoring import stats
from nfrspec.scoring.criteria import Finding
from nfrspec.scoring.observations import Mask, is_observed, rubric_at
from nfrspec.scoring.table import PLACE

FIRST_LOOK = 8
EARLY_SHARE = 0.1  # of the risk. The end keeps the rest, so a plan that runs whole loses little.
OVERALL = ""  # in place of a kind of work


def early_looks(planned: int) -> list[int]:
    """After how many of an agent's trials it may stop. Each look has half as many again."""
    looks = [FIRST_LOOK]
    while looks[-1] < planned:
        looks.append(looks[-1] * 3 // 2)
    return looks[:-1]


@dataclass(frozen=True)
class Look:
    """How far an agent's plan has got, as a whole or in one kind of work."""

    end: int  # the place in the agent's plan before which trials are judged
    unjudged: int  # the trials from there on
    rounds: int  # how often every scenario has run under every condition
    repeats: int  # how often the plan has them
    scenarios: int  # in the plan
    risk: float  # its share of the rubric's
    last_risk: float
    due: Sequence[Trial]  # before the next look

    def limited(self, finding: Finding, rubric: Rubric) -> Finding:
        """Withhold what only the trials that did not run could show."""
        criterion = finding.criterion
        if not self.unjudged or finding.status == "failed":
            return finding
        tries = int(criterion.stat[5:]) if criterion.stat.startswith("pass") else 0
        may_apply = finding.status == "met" or isinstance(criterion.where, Expression)
        if may_apply and is_observed(criterion, rubric):
            note = "a trial that was not run could show a breach"
        elif finding.status == "met" and not self.rounds:
            note = "it stopped before every scenario had run under every condition"
        elif self.rounds < tries <= self.repeats:
            note = f"it stopped before every scenario had run {tries} times"
        else:
            return finding
        return replace(finding.withheld(note), applies=True)

    def rules_out(self, finding: Finding, rubric: Rubric, lost: int) -> bool:
        """Whether an unmet criterion stays so, however well the other trials would go."""
        criterion, seen = finding.criterion, finding.estimate
        if finding.status == "failed" or criterion.attested:
            return True
        if finding.status == "not_assessed":  # What a whole round did not measure, none will.
            awaits_judge = rubric.sources_of(criterion.metric) & rubric.judged.keys()
            by_chance = criterion.where or (criterion.stat == "drop" and finding.applies)
            return bool(self.rounds) and not (finding.scarce or by_chance or awaits_judge)
        is_rate = criterion.stat in ("rate", "mean") and not (criterion.per or finding.observed)
        is_share = rubric.metrics[criterion.metric].unit in SHARES
        if not (seen and is_rate and is_share and rubric.claim == "suite"):
            return False
        rate, goal, more = seen.value, criterion.threshold, self.unjudged + lost
        if criterion.at_most is not None:
            rate, goal = 1 - rate, 1 - goal
        confidence = rubric_at(rubric, self.last_risk).confidence
        return stats.lower_bound(rate * seen.n + more, seen.n + more, confidence) < goal


def before(look: Look, table: pd.DataFrame, rows: Mask) -> Mask:
    """Those of the rows that the look judges. With none, all: less than a round earns nothing."""
    judged: Mask = rows & (table[PLACE].to_numpy() < look.end)
    return judged if judged.any() else rows


def risk_at_the_end(planned: int) -> float:
    return 1 - EARLY_SHARE if early_looks(planned) else 1


def looks_reached(plan: Sequence[Trial], outcomes: Mapping[str, str]) -> dict[str, Look]:
    """For one agent: `OVERALL`, and each kind of work, since those may stop at different looks."""
    parts: dict[str, list[int]] = {OVERALL: list(range(len(plan)))}
    for place, trial in enumerate(plan):
        parts.setdefault(kind_of(trial.domain, trial.task), []).append(place)
    early, last_risk = early_looks(len(plan)), risk_at_the_end(len(plan))
    ends, repeats = (0, *early, len(plan)), plan[-1].repeat

    def reached(places: list[int]) -> Look:
        unfinished = [place for place in places if not outcomes.get(plan[place].id)]
        first = unfinished[0] if unfinished else len(plan)
        end = max(end for end in ends if end <= first)
        following = min((end for end in ends if end > first), default=0)
        rest = [plan[place] for place in places if place >= end]
        return Look(
            end=end,
            unjudged=len(rest),
            rounds=rest[0].repeat - 1 if rest else repeats,
            repeats=repeats,
            scenarios=len({plan[place].scenario for place in places}),
            risk=EARLY_SHARE / len(early) if rest and early else last_risk,
            last_risk=last_risk,
            due=[plan[place] for place in unfinished if place < following],
        )

    return {kind: reached(places) for kind, places in parts.items()}
