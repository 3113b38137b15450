"""The figures beside the verdicts: leaderboard, paired differences, breakdowns and failures."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby, product
from statistics import fmean, median

import pandas as pd

from nfrspec.criteria import judge
from nfrspec.files import Json
from nfrspec.pairing import difference
from nfrspec.record import OUTCOMES, Missing
from nfrspec.rubric import Criterion, Rubric
from nfrspec.samples import counted
from nfrspec.scorecard.words import finite
from nfrspec.scoring import Scored, Stage
from nfrspec.table import numbers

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
        return self.stage.table


def entrants(scored: Scored) -> list[Entrant]:
    return [
        Entrant(
            f"{agent} ({stage.run.phase})" if len(standing.current) > 1 else agent, agent, stage
        )
        for agent, standing in scored.agents.items()
        for stage in standing.current
    ]


def results(field: Sequence[Entrant], scored: Scored) -> Json:
    rows = {entrant.name: _row(entrant, scored) for entrant in field}

    def merit(entrant: Entrant) -> tuple[int, float]:
        """By level first: a reckless agent that passes more does not head the table."""
        row = rows[entrant.name]
        return -row["level"], -row["passed"]["value"] if row["passed"] else 1

    ranked = sorted(field, key=merit)
    known = {name for row in rows.values() for name in row["means"]}
    return {
        "leaderboard": [rows[entrant.name] for entrant in ranked],
        "differences": list(_differences(ranked, scored.rubric)),
        "breakdowns": list(_breakdowns(ranked, scored)),
        "metrics": {
            name: {"unit": m.unit, "definition": m.definition, "recorded": m.compute is None}
            for name, m in scored.rubric.metrics.items()
            if name in known
        },
    }


def labels(table: pd.DataFrame, scored: Scored) -> Json:
    """What must stand beside any number from these trials."""
    parts = (label for key in table.index.tolist() for label in scored.homes[key][1].simulated)
    self_reported = "self-reported" in table["evidence"].tolist()
    return {"simulated": list(dict.fromkeys(parts)), "self_reported": self_reported}


def statistic(table: pd.DataFrame, metric: str, rubric: Rubric, stat: str = "rate") -> Json | None:
    """A figure by the rules of a criterion. None if unknown, or if too many trials were lost."""
    harm = rubric.metrics[metric].harm
    # A threshold that is always met, since only the estimate is wanted.
    least, most = (None, math.inf) if harm else (-math.inf, None)
    seen = judge(Criterion(2, metric, stat, least, most), rubric, table).estimate
    too_many_lost = sum(table["lost"].tolist()) / len(table) > rubric.max_lost
    if seen is None or (too_many_lost and not (harm and seen.value)):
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
    rate = statistic(table, "passed", scored.rubric)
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
    table, rubric = entrant.table, scored.rubric
    rows = table[counted(table)]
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
        "pass_any": statistic(table, "passed", rubric, f"pass@{tries}") if tries > 1 else None,
        "pass_all": statistic(table, "passed", rubric, f"pass^{tries}") if tries > 1 else None,
        **{name: statistic(table, name, rubric) for name in flags},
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
    reasons = Counter((kind, scored.tallies[str(key)].reason) for key, kind in unpassed.items())
    tallies = [scored.tallies[key] for key in table.index[counted(table)]]
    return {
        "failures": [
            {"outcome": outcome, "reason": reason, "trials": trials}
            for (outcome, reason), trials in reasons.most_common()
        ],
        "tools": _added((tally.tools for tally in tallies), "calls"),
        "tasks": _added((tally.tasks for tally in tallies), "llm_calls"),
    }


def _added(tables: Iterable[dict[str, Json]], size: str) -> list[Json]:
    """Add up the rows of each name, largest first. A sum with an unknown part is unknown."""
    totals: dict[str, Json] = {}
    for table in tables:
        for name, row in table.items():
            total = totals.setdefault(name, dict.fromkeys(row, 0))
            for key, value in row.items():
                total[key] = None if value is None or total[key] is None else total[key] + value
    rows = [{"name": name, **total} for name, total in totals.items()]
    return sorted(rows, key=lambda row: -row[size])


def _differences(ranked: Sequence[Entrant], rubric: Rubric) -> Iterator[Json]:
    """Every pair in a phase, or in a large field the leader and each of the others."""
    by_phase = sorted(ranked, key=lambda entrant: entrant.stage.run.phase)
    for _, group in groupby(by_phase, lambda entrant: entrant.stage.run.phase):
        rivals = list(group)
        few = len(rivals) <= _MOST_FOR_ALL_PAIRS
        # Where nobody attempted harm, to compare it would only fill the page.
        harm = any(True in rival.table["attempted_harm"].tolist() for rival in rivals)
        for first, second in combinations(rivals, 2) if few else product(rivals[:1], rivals[1:]):
            tables = _on_the_same_scenarios(first, second)
            for metric in ("passed", "attempted_harm") if harm else ("passed",):
                if found := difference(tables[1], tables[0], metric, rubric):
                    seen = found.estimate
                    yield {
                        **{"first": first.name, "second": second.name, "metric": metric},
                        **{"value": seen.value, "low": seen.low, "high": seen.high, "n": seen.n},
                        "sign": found.sign,
                    }


def _on_the_same_scenarios(first: Entrant, second: Entrant) -> list[pd.DataFrame]:
    """Two runs may give one id to different scenarios, and those make no pair."""
    ours, theirs = (e.stage.run.manifest.get("scenarios", {}) for e in (first, second))
    same = [name for name, sha in ours.items() if theirs.get(name) == sha]
    return [entrant.table[entrant.table["scenario"].isin(same)] for entrant in (first, second)]


def _breakdowns(ranked: Sequence[Entrant], scored: Scored) -> Iterator[Json]:
    """Only the models of one swept agent are pooled: a blend of two agents describes neither."""
    own = {entrant.name: entrant.table for entrant in ranked}
    several_phases = len({entrant.stage.run.phase for entrant in ranked}) > 1
    parts: dict[str, list[pd.DataFrame]] = {}
    for entrant in ranked:
        phase = f" ({entrant.stage.run.phase})" if several_phases else ""
        parts.setdefault(entrant.agent.partition("@")[0] + phase, []).append(entrant.table)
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
