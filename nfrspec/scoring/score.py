"""Scores stored runs under a rubric. No agent runs, and no file is written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pandas as pd

from nfrspec.base.errors import InputError
from nfrspec.base.files import Json
from nfrspec.base.forks import forked_map
from nfrspec.interfaces.metric import Metric, check_needed
from nfrspec.interfaces.registry import Registry
from nfrspec.record.events import Trial
from nfrspec.record.record import Record
from nfrspec.record.runs import Run, open_runs
from nfrspec.rubric.attestations import load_attestations
from nfrspec.rubric.load import Rubric, load_rubric, parse_rubric
from nfrspec.scoring.packing import Piece, pieces_of
from nfrspec.scoring.standing import Stage, Standing, standing
from nfrspec.scoring.stopping import FIRST_LOOK, looks_reached
from nfrspec.scoring.table import CONTENT, PLACE, TWIN, assembled, row_maker, with_derived
from nfrspec.scoring.trial_summary import TrialSummary, summarise

_TRIALS_AT_A_TIME = 250
_MOST_TRIALS_TO_SPREAD = 30_000  # Workers come to copy the index, and beyond this memory counts.


@dataclass(frozen=True)
class Scored:
    runs: Sequence[Run]
    rubric: Rubric
    attestations: Sequence[Json]
    agents: Mapping[str, Standing]
    homes: Mapping[str, tuple[Run, Trial]]  # by a row's key in the tables
    summaries: Mapping[str, TrialSummary]

    def records(self, keys: Iterable[str]) -> Iterator[Record]:
        for run, homes in groupby(map(self.homes.__getitem__, keys), lambda home: home[0]):
            yield from run.records(trial.id for _, trial in homes)


def score(
    folders: Iterable[Path],
    rubric: Rubric | str | None = None,
    attestations: Path | None = None,
    may_be_live: bool = False,
) -> Scored:
    """Score under the given rubric, or else under the one that the runs were made with."""
    runs = open_runs(folders, may_be_live)
    if not isinstance(rubric, Rubric):
        metrics = known_metrics(runs)
        rubric = load_rubric(rubric, metrics) if rubric else _stored_rubric(runs, metrics)
    if attestations is None:
        stored = [entry for run in runs for entry in run.manifest.get("attestations", ())]
        return score_runs(runs, rubric, stored)
    agents = {agent for run in runs for agent in run.manifest["agents"]}
    return score_runs(runs, rubric, load_attestations(attestations, rubric, agents))


def score_runs(runs: Sequence[Run], rubric: Rubric, attestations: Sequence[Json]) -> Scored:
    homes: dict[str, tuple[Run, Trial]] = {}
    summaries: dict[str, TrialSummary] = {}
    stages: dict[str, list[Stage]] = {}
    for number, run in enumerate(runs, 1):
        for agent, plan in _plans(run).items():
            trials, first = list(plan.values()), next(iter(plan.values()))
            may_stop = run.choices.until_settled and not first.imported
            # A trial that was spared is no row. Those of the first look are due in any case.
            places = {
                key: at
                for at, key in enumerate(plan)
                if not may_stop or key in run.outcomes or at < FIRST_LOOK
            }
            table, found = _measured(run, places, rubric)
            if len(runs) > 1:  # The same trial may stand in several runs.
                table.index = pd.Index([f"{key}|{number}" for key in places], dtype=object)
            homes.update(zip(table.index, ((run, plan[key]) for key in places), strict=True))
            summaries.update(zip(table.index, found, strict=True))
            own = [entry for entry in attestations if entry["agent"] == agent]
            looks = looks_reached(trials, run.outcomes) if may_stop else {}
            stage = Stage(run, first.version, table, rubric, own, first.imported, looks)
            stages.setdefault(agent, []).append(stage)
    standings = {agent: standing(history, rubric) for agent, history in stages.items()}
    return Scored(runs, rubric, attestations, standings, homes, summaries)


def _plans(run: Run) -> dict[str, dict[str, Trial]]:
    plans: dict[str, dict[str, Trial]] = {}
    for key, trial in run.trials.items():
        plans.setdefault(trial.agent, {})[key] = trial
    return plans


def _measured(
    run: Run, places: Mapping[str, int], rubric: Rubric
) -> tuple[pd.DataFrame, list[TrialSummary]]:
    keys, row_of = list(places), row_maker(rubric.metrics, run.choices.programs)

    def read(start: int) -> tuple[list[TrialSummary], list[Piece]]:
        records = run.records(keys[start : start + _TRIALS_AT_A_TIME])
        rows, summaries = zip(*((row_of(r), summarise(r)) for r in records), strict=True)
        return list(summaries), pieces_of(rows)

    spread = forked_map if len(run.trials) <= _MOST_TRIALS_TO_SPREAD else map
    parts = list(spread(read, range(0, len(keys), _TRIALS_AT_A_TIME)))
    summaries = [summary for own, _ in parts for summary in own]
    table = assembled([(len(own), pieces) for own, pieces in parts], keys, rubric.metrics)
    names, hashes = table["scenario"].tolist(), run.manifest.get("scenarios", {})
    table[TWIN] = pd.Series([run.choices.twins.get(n, n) for n in names], table.index, object)
    table[CONTENT] = pd.Series([hashes.get(name, "") for name in names], table.index, object)
    table[PLACE] = list(places.values())
    if run.live:  # What has yet to run is not lost.
        table["lost"] = table["lost"].mask(table["outcome"] == "", False)
    return with_derived(table, rubric.derived), summaries


def known_metrics(runs: Sequence[Run]) -> dict[str, Metric]:
    """The installed metrics, and those whose values the runs have on record."""
    recorded = {
        name: Metric(name, entry["unit"], entry["definition"], harm=entry.get("harm", False))
        for run in runs
        for name, entry in run.manifest.get("metrics", {}).items()
    }
    installed = Registry().metrics
    check_needed(installed)
    return installed | {name: m for name, m in recorded.items() if name not in installed}


def _stored_rubric(runs: Sequence[Run], metrics: Mapping[str, Metric]) -> Rubric:
    for run in runs:
        if run.manifest["rubric"] != runs[0].manifest["rubric"]:
            pair = f"{runs[0].folders[0]} and {run.folders[0]}"
            raise InputError(f"{pair} were made with different rubrics; choose one with --rubric")
    return parse_rubric(runs[0].manifest["rubric"], metrics)
