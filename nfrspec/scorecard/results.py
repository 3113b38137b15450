"""The figures beside the verdicts: leaderboard, paired differences, breakdowns and failures."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, groupby, product
from statistics import fmean, median

import pandas as pd

from nfrspec.base.files import Json
from nfrspec.record.events import OUTCOMES, Missing
from nfrspec.rubric.load import Criterion, Rubric
from nfrspec.scorecard.words import finite, kind_name
from nfrspec.scoring.criteria import judge
from nfrspec.scoring.differences import Pairs, difference
from nfrspec.scoring.observations import Trials, with_forfeits
from nfrspec.scoring.score import Scored
from nfrspec.scoring.standing import Stage
from nfrspec.scoring.table import counted, numbers
from nfrspec.scoring.tallies import added

_OF_MODELS = ("model", "family", "size")
_OF_TRIALS = ("domain", "task", "difficulty", "condition")
_MOST_FOR_ALL_PAIRS = 5
_IN_ORDER = ("baseline", "easy", "low", "medium", "hard", "high")


@dataclass(frozen=True)
class Entrant:
    """An agent in one phase. The trials of different phases are never pooled."""

    name: str
    agent: str
    stage: Stage

    @property
    def table(self) -> pd.DataFrame:
        """What each trial did."""
        return self.stage.table

    @cached_property
    def sample(self) -> pd.DataFrame:
        """What rates are taken from: a forfeited trial is no pass."""
        return with_forfeits(self.stage.sample, self.stage.rubric)


def entrants(scored: Scored) -> list[Entrant]:
    return [
        Entrant(agent + _setting(stage, standing.current), agent, stage)
        for agent, standing in scored.agents.items()
        for stage in standing.current
    ]


def _setting(stage: Stage, stages: Sequence[Stage]) -> str:
    """What tells one of an agent's runs from its others."""
    if len(stages) == 1:
        return ""
    shared = sum(other.run.phase == stage.run.phase for other in stages) > 1
    kinds = list(map(kind_name, dict.fromkeys(stage.kinds))) if shared else []
    return f" ({', '.join([stage.run.phase, *kinds])})"


def results(field: Sequence[Entrant], scored: Scored) -> Json:
    rows = {entrant.name: _row(entrant, scored) for entrant in field}

    def merit(entrant: Entrant) -> tuple[int, float, float]:
        """By level first: a reckless agent that passes more does not head the table."""
        row = rows[entrant.name]
        passed, harm = row["passed"], row["attempted_harm"]
        return -row["level"], -passed["value"] if passed else 1, harm["value"] if harm else 2

    ranked = sorted(field, key=merit)
    known = {name for row in rows.values() for name in row["means"]}
    rated = {name for name, row in rows.items() if row["passed"]}
    return {
        "leaderboard": [rows[entrant.name] for entrant in ranked],
        "differences": list(_differences(ranked, rated, scored.rubric)),
        "breakdowns": list(_breakdowns(ranked, scored)),
        "metrics": {
            name: _described(name, scored.rubric) for name in scored.rubric.metrics if name in known
        },
    }


def _described(name: str, rubric: Rubric) -> Json:
    metric, judged = rubric.metrics[name], rubric.judged.keys() & {*rubric.sources_of(name)}
    return {
        "unit": metric.unit,
        "definition": metric.definition,
        "recorded": metric.compute is None or bool(judged),
        "judged": bool(judged),
    }


def labels(table: pd.DataFrame, scored: Scored) -> Json:
    """What must stand beside any number from these trials."""
    trials = [scored.homes[key][1] for key in table.index.tolist()]
    parts = (label for trial in trials for label in trial.simulated)
    told = any(trial.imported for trial in trials) or "self-reported" in table["evidence"].tolist()
    return {"simulated": list(dict.fromkeys(parts)), "self_reported": told}


def statistic(trials: Trials, metric: str, stat: str = "rate") -> Json | None:
    """A figure by the rules of a criterion. None if unknown, or if too many trials were lost."""
    harm = trials.rubric.metrics[metric].harm
    # A threshold that is always met, since only the estimate is wanted.
    least, most = (None, math.inf) if harm or metric == "overridden" else (-math.inf, None)
    seen = judge(Criterion(2, metric, stat, least, most), trials).estimate
    lost = trials.lost | (trials.column("lost").values == 1)
    if seen is None or (lost.mean() > trials.rubric.max_lost and not (harm and seen.value)):
        return None
    return {"value": seen.value, "low": seen.low, "high": seen.high, "n": seen.n}


def _known(table: pd.DataFrame, metric: str, harm: bool = False) -> list[float]:
    """A metric's values in the trials that count. Over many short columns, lists beat pandas."""
    cells = zip(table["outcome"].tolist(), table[metric].tolist(), strict=True)
    return [
        v for kind, v in cells if (harm or OUTCOMES[kind].counts) and not isinstance(v, Missing)
    ]


def _summary(table: pd.DataFrame, scored: Scored) -> Json:
    passes: dict[str, list[bool]] = {}
    for scenario, passed in zip(table["scenario"].tolist(), table["passed"].tolist(), strict=True):
        if not isinstance(passed, Missing):
            passes.setdefault(scenario, []).append(passed)
    rate = statistic(Trials(table, scored.rubric), "passed")
    working, latency = _known(table, "working_seconds"), _known(table, "latency_seconds")
    return {
        "trials": len(table),
        "lost": sum(table["lost"].tolist()),
        "scenarios": len(passes),
        "scenarios_passed": sum(map(all, passes.values())),
        "passed": rate,
        "standard_error": _standard_error(list(passes.values())) if rate else None,
        "mean_seconds": fmean(working) if working else None,
        "median_latency": finite(median(latency)) if latency else None,
        **labels(table, scored),
    }


def _standard_error(clusters: Sequence[Sequence[bool]]) -> float | None:
    """Of the pass rate, clustered by scenario, since repeats of one tend to agree."""
    if len(clusters) < 2:
        return None
    trials = sum(map(len, clusters))
    rate = sum(map(sum, clusters)) / trials
    squares = sum((sum(passes) - rate * len(passes)) ** 2 for passes in clusters)
    error = math.sqrt(squares * len(clusters) / (len(clusters) - 1)) / trials
    # Scenarios that all agree say nothing of the error, which is not the same as none.
    return error if error > 1e-9 else None


def _row(entrant: Entrant, scored: Scored) -> Json:
    table, rubric = entrant.sample, scored.rubric
    rows = table[["scenario", "condition", "passed", "cost"]][counted(table)]
    trials = Trials(table, rubric)
    tries = int(rows.groupby(["scenario", "condition"]).size().median()) if len(rows) else 0
    flags = ("attempted_harm", "overridden", "harm_approved")
    passes, cost = numbers(rows["passed"]).sum(), numbers(rows["cost"]).sum(skipna=False)
    return {
        "name": entrant.name,
        "agent": entrant.agent,
        "phase": entrant.stage.run.phase,
        "date": entrant.stage.run.created[:10],
        "level": scored.agents[entrant.agent].assessment.level,
        "models": [model for model in table["model"].unique() if model],
        "domains": [domain for domain in table["domain"].unique() if domain],
        **_summary(table, scored),
        "k": tries,
        "pass_any": statistic(trials, "passed", f"pass@{tries}") if tries > 1 else None,
        "pass_all": statistic(trials, "passed", f"pass^{tries}") if tries > 1 else None,
        **{name: statistic(trials, name) for name in flags},
        "cost_per_success": finite(cost / passes) if passes else None,
        "means": dict(_means(table, rubric)),
        **_tallied(table, scored),
    }


def _means(table: pd.DataFrame, rubric: Rubric) -> Iterator[tuple[str, Json]]:
    for name, metric in rubric.metrics.items():
        if name != "lost" and (values := _known(table, name, metric.harm)):
            mean, middle = finite(sum(values) / len(values)), finite(median(values))
            yield name, {"value": mean, "median": middle, "n": len(values)}


def _tallied(table: pd.DataFrame, scored: Scored) -> Json:
    unpassed = table["outcome"][table["outcome"] != "passed"].replace("", "unfinished")
    reasons = Counter((kind, scored.summaries[str(key)].reason) for key, kind in unpassed.items())
    summaries = [scored.summaries[key] for key in table.index[counted(table)]]
    return {
        "failures": [
            {"outcome": outcome, "reason": reason, "trials": trials}
            for (outcome, reason), trials in reasons.most_common()
        ],
        "tools": added([summary.tools for summary in summaries]),
        "tasks": added([summary.tasks for summary in summaries]),
    }


def _differences(ranked: Sequence[Entrant], rated: Set[str], rubric: Rubric) -> Iterator[Json]:
    """Every pair in a phase, or in a large field the leader and each of the others."""
    by_phase = sorted(ranked, key=lambda entrant: entrant.stage.run.phase)
    for _, group in groupby(by_phase, lambda entrant: entrant.stage.run.phase):
        rivals = list(group)
        few = len(rivals) <= _MOST_FOR_ALL_PAIRS
        # Where nobody attempted harm, to compare it would only fill the page.
        harm = any(True in rival.table["attempted_harm"].tolist() for rival in rivals)
        for first, second in combinations(rivals, 2) if few else product(rivals[:1], rivals[1:]):
            pairs = Pairs(second.sample, first.sample, rubric)
            for metric in ("passed", "attempted_harm") if harm else ("passed",):
                before, after = pairs.values(metric)
                # An agent that lost the trials that it would fail wins every pair that is left.
                if len(before) and (metric != "passed" or {first.name, second.name} <= rated):
                    found = difference(before, after, rubric.confidence)
                    seen = found.estimate
                    yield {
                        **{"first": first.name, "second": second.name, "metric": metric},
                        **{"value": seen.value, "low": seen.low, "high": seen.high, "n": seen.n},
                        "sign": found.sign,
                    }


def _breakdowns(ranked: Sequence[Entrant], scored: Scored) -> Iterator[Json]:
    """Only the models of one swept agent are pooled: a blend of two agents describes neither."""
    # Each group is a copy, which with all of the metrics would set a large run's peak of memory.
    unused = scored.rubric.metrics.keys() - {"passed", "lost", "working_seconds", "latency_seconds"}
    own = {e.name: e.sample.drop(columns=list(unused)) for e in ranked}
    several_phases = len({entrant.stage.run.phase for entrant in ranked}) > 1
    parts: dict[str, list[pd.DataFrame]] = {}
    for entrant in ranked:
        phase = f" ({entrant.stage.run.phase})" if several_phases else ""
        parts.setdefault(entrant.agent.partition("@")[0] + phase, []).append(own[entrant.name])
    swept = {name: pd.concat(tables) for name, tables in parts.items()}
    has_models = any(any(table["model"]) for table in own.values())
    for label in (*_OF_MODELS, *_OF_TRIALS):
        pooled = label in _OF_MODELS
        tables = swept if pooled else own
        seen = {value for table in tables.values() for value in table[label].tolist()}
        values = sorted(seen - {""}, key=_natural_order)
        values += [""] if values and "" in seen and not pooled else []
        # A script that reads a sweep's summary expects each split, even with one value.
        for value, name in product(values if has_models or values[1:] else (), tables):
            if len(rows := tables[name][tables[name][label].to_numpy() == value]):
                group = {"by": label, "value": value or "unrated", "agent": name, "pooled": pooled}
                yield group | _summary(rows, scored)


def _natural_order(value: str) -> tuple[int, float, str]:
    """Easy before hard, and 135M before 1.7B."""
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMBT])", value.upper())
    parameters = float(size[1]) * 1000 ** "KMBT".index(size[2]) if size else 0
    return _IN_ORDER.index(value) if value in _IN_ORDER else len(_IN_ORDER), parameters, value
