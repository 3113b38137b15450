"""Scores stored runs under a rubric. No agent runs, and no file is written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pandas as pd

from nfrspec.attestations import load_attestations
from nfrspec.errors import InputError
from nfrspec.files import Json
from nfrspec.levels import Assessment, assess, combine
from nfrspec.metrics import Metric
from nfrspec.record import Record, Trial
from nfrspec.registry import Registry
from nfrspec.rubric import Rubric, load_rubric, parse_rubric
from nfrspec.runs import Run, open_runs
from nfrspec.table import measure, numbers, with_derived
from nfrspec.tally import Tally, tally


@dataclass(frozen=True)
class Stage:
    """One agent in one run, judged by itself."""

    run: Run
    version: str
    table: pd.DataFrame
    assessment: Assessment


@dataclass(frozen=True)
class Standing:
    """An agent's verdict, from the latest run in each phase of its latest version."""

    assessment: Assessment
    current: Sequence[Stage]
    history: Sequence[Stage]  # every run, oldest first
    table: pd.DataFrame  # the trials of `current`


@dataclass(frozen=True)
class Scored:
    runs: Sequence[Run]
    rubric: Rubric
    attestations: Sequence[Json]
    agents: Mapping[str, Standing]
    homes: Mapping[str, tuple[Run, Trial]]  # by a row's key in the tables
    tallies: Mapping[str, Tally]

    def records(self, keys: Iterable[str]) -> Iterator[Record]:
        for run, homes in groupby(map(self.homes.__getitem__, keys), lambda home: home[0]):
            yield from run.records(trial.id for _, trial in homes)


def score(
    folders: Iterable[Path], rubric: Rubric | str | None = None, attestations: Path | None = None
) -> Scored:
    """Score under the given rubric, or else under the one that the runs were made with."""
    runs = open_runs(folders)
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
    tallies: list[Tally] = []
    stages: dict[str, list[Stage]] = {}

    def tallied(run: Run) -> Iterator[Record]:
        for record in run.records():
            tallies.append(tally(record))
            yield record

    for number, run in enumerate(runs, 1):
        table = with_derived(measure(tallied(run), rubric.metrics), rubric.derived)
        if len(runs) > 1:  # The same trial may stand in several runs.
            table.index = pd.Index([f"{key}|{number}" for key in table.index])
        homes.update(zip(table.index, ((run, t) for t in run.trials.values()), strict=True))
        for agent, rows in table.groupby("agent", sort=False):
            own = [entry for entry in attestations if entry["agent"] == agent]
            version = homes[rows.index[0]][1].version
            stage = Stage(run, version, rows, assess(rows, rubric, run.phase, own))
            stages.setdefault(str(agent), []).append(stage)
    standings = {agent: _standing(history, rubric) for agent, history in stages.items()}
    by_key = dict(zip(homes, tallies, strict=True))
    return Scored(runs, rubric, attestations, standings, homes, by_key)


def known_metrics(runs: Sequence[Run]) -> dict[str, Metric]:
    """The installed metrics, and those whose values the runs have on record."""
    recorded = {
        name: Metric(name, entry["unit"], entry["definition"], harm=entry.get("harm", False))
        for run in runs
        for name, entry in run.manifest.get("metrics", {}).items()
    }
    installed = Registry().metrics
    return installed | {name: m for name, m in recorded.items() if name not in installed}


def _stored_rubric(runs: Sequence[Run], metrics: Mapping[str, Metric]) -> Rubric:
    for run in runs:
        if run.manifest["rubric"] != runs[0].manifest["rubric"]:
            pair = f"{runs[0].folders[0]} and {run.folders[0]}"
            raise InputError(f"{pair} were made with different rubrics; choose one with --rubric")
    return parse_rubric(runs[0].manifest["rubric"], metrics)


def _standing(history: Sequence[Stage], rubric: Rubric) -> Standing:
    latest = {stage.run.phase: stage for stage in history if stage.version == history[-1].version}
    current = list(latest.values())
    if len(current) == 1:
        return Standing(current[0].assessment, current, history, current[0].table)
    table = pd.concat([stage.table for stage in current])
    by_phase = {phase: stage.assessment for phase, stage in latest.items()}
    worked = bool(numbers(table["passed"]).sum() > 0)
    return Standing(combine(by_phase, rubric, worked), current, history, table)
