"""An agent's verdict over all of its runs: a level for each kind of work, and one overall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd

from nfrspec.base.files import Json
from nfrspec.record.choices import kind_of
from nfrspec.record.events import Trial
from nfrspec.record.runs import Run
from nfrspec.rubric.load import Criterion, Rubric
from nfrspec.scoring.levels import Assessment, Assessor, combine, conclude, is_final, weakest
from nfrspec.scoring.observations import Mask, fitting
from nfrspec.scoring.stopping import OVERALL, Look, before
from nfrspec.scoring.table import RISK, counted

_OF_WORK = {"domain", "task", "category", "scenario"}


@dataclass(frozen=True, eq=False)
class Stage:
    """One agent in one run, judged by itself."""

    run: Run
    version: str
    table: pd.DataFrame
    rubric: Rubric
    attestations: Sequence[Json]
    imported: bool
    looks: Mapping[str, Look] = field(default_factory=dict)  # by kind, if it may stop early

    @cached_property
    def assessor(self) -> Assessor:
        limits = {} if self.imported else self.run.choices.limits
        return Assessor(self.table, self.rubric, self.run.phase, self.attestations, limits)

    @cached_property
    def assessment(self) -> Assessment:
        return self.assessor.assess(look=self.looks.get(OVERALL))

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The trials for rates over all kinds of work. Those of a kind that ran on would skew."""
        if not (look := self.looks.get(OVERALL)):
            return self.table
        judged = before(look, self.table, np.ones(len(self.table), bool))
        return self.table[judged].assign(**{RISK: look.risk})

    @cached_property
    def due(self) -> list[Trial]:
        """The trials to run before the next look. There are none once its levels are settled."""
        elsewhere = [_is_for_some_work(criterion, self.table) for criterion in self.rubric.criteria]
        lost, kinds = ~counted(self.table).to_numpy(), np.array(self.kinds)

        def is_open(kind: str) -> bool:
            look, rows = self.looks[kind], (kinds == kind) | (kind == OVERALL)
            if not (look.due and rows.any()):
                return bool(look.due)
            found = _part(self, kind, rows, elsewhere)
            return not (look.end and is_final(found, self.rubric, look, int(lost[rows].sum())))

        if self.looks and is_open(OVERALL):
            return list(self.looks[OVERALL].due)
        parts = (kind for kind in self.looks if kind != OVERALL and is_open(kind))
        return [trial for kind in parts for trial in self.looks[kind].due]

    @property
    def spared(self) -> int:
        """How many trials of the plan were never begun, and are no rows of the table."""
        look = self.looks.get(OVERALL)
        return look.end + look.unjudged - len(self.table) if look else 0

    @cached_property
    def kinds(self) -> list[str]:
        """Of each of its trials."""
        return list(map(cache(kind_of), self.table["domain"].tolist(), self.table["task"].tolist()))


@dataclass(frozen=True)
class Work:
    """One kind of work, judged on its own evidence alone."""

    assessment: Assessment
    table: pd.DataFrame


@dataclass(frozen=True)
class Standing:
    """An agent's verdict, from its latest version's latest run of each kind in each phase."""

    assessment: Assessment
    kinds: Mapping[str, Work]  # by `domain/task`
    current: Sequence[Stage]
    history: Sequence[Stage]  # every run, oldest first
    table: pd.DataFrame  # the trials of `current`


def standing(history: Sequence[Stage], rubric: Rubric) -> Standing:
    current = _current([stage for stage in history if stage.version == history[-1].version])
    table = _joined([stage.table for stage in current])
    elsewhere = [_is_for_some_work(criterion, table) for criterion in rubric.criteria]
    kinds, covers = dict[str, Work](), dict[tuple[Stage, ...], None]()
    offered = (kind for stage in current for kind in stage.run.choices.offered)  # as in the spec
    tried = dict.fromkeys(kind for own in current.values() for kind in own)
    for kind in dict.fromkeys([*filter(tried.__contains__, offered), *tried]):
        masks = {stage: np.array(own) == kind for stage, own in current.items() if kind in own}
        parts = {s.run.phase: _part(s, kind, mask, elsewhere) for s, mask in masks.items()}
        rows = _joined([s.table if mask.all() else s.table[mask] for s, mask in masks.items()])
        kinds[kind], covers[tuple(masks)] = Work(combine(parts, rubric), rows), None
    # Runs strengthen one another only where they cover the same work.
    wholes = [
        combine({s.run.phase: _part(s, OVERALL, None, elsewhere) for s in stages}, rubric)
        for stages in covers
    ]
    capping = min([*wholes, *(work.assessment for work in kinds.values())], key=lambda a: a.cap)
    for stage in current:
        vars(stage).pop("assessor", None)  # Its columns are as large as the table.
    return Standing(weakest(wholes, capping, rubric), kinds, list(current), history, table)


def _current(stages: Sequence[Stage]) -> dict[Stage, list[str]]:
    """The trials that no later run of the same phase replaces, each with its kind."""
    kinds = {stage: stage.kinds for stage in stages}
    named = {kind for s in stages for kind in s.kinds if not (s.imported and kind.endswith("/"))}
    if len(named) == 1:  # A log that does not say what work it shows can show no other.
        kinds = {stage: [*named] * len(stage.table) for stage in stages}
    latest = {(stage.run.phase, kind): stage for stage in stages for kind in set(kinds[stage])}
    current = {}
    for stage, own in kinds.items():
        kept = [latest[stage.run.phase, kind] is stage for kind in own]
        if any(kept):
            rest = stage if all(kept) else replace(stage, table=stage.table[kept])
            current[rest] = [kind for kind, keep in zip(own, kept, strict=True) if keep]
    return current


def _part(stage: Stage, kind: str, rows: Mask | None, elsewhere: Sequence[bool]) -> Assessment:
    """A criterion that picks other work of the agent's does not hold this work back."""
    look = stage.looks.get(kind)
    is_whole = rows is None or (rows.all() and look == stage.looks.get(OVERALL))
    found = stage.assessment if is_whole else stage.assessor.assess(rows, look)
    findings = [
        replace(f, criterion=replace(f.criterion, if_applicable=True))
        if other and not f.applies
        else f
        for f, other in zip(found.findings, elsewhere, strict=True)
    ]
    return conclude(findings, stage.rubric, found.phase, found.cap, found.worked)


def _is_for_some_work(criterion: Criterion, table: pd.DataFrame) -> bool:
    return bool(_OF_WORK & criterion.picks_by and (fitting(criterion.where, table) == 1).any())


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return tables[0] if len(tables) == 1 else pd.concat(tables)
