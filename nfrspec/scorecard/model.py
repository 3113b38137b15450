"""Builds the scorecard's data, which is also `scorecard.json`."""

import os
from collections import Counter
from pathlib import Path

import pandas as pd

from nfrspec import __version__
from nfrspec.base.files import Json, digest, file_hash
from nfrspec.record.events import OUTCOMES
from nfrspec.record.runs import Run
from nfrspec.record.store import MANIFEST, RECORDS
from nfrspec.rubric.load import LEVEL_NAMES, Rubric
from nfrspec.scorecard.blockers import Blocker, blockers
from nfrspec.scorecard.cautions import cautions
from nfrspec.scorecard.choices import about_rubric, choices, lost_attempts, untested
from nfrspec.scorecard.results import entrants, labels, results, statistic
from nfrspec.scorecard.words import (
    amount,
    count,
    finite,
    kind_name,
    listing,
    sample_of,
    subject,
    unit_of,
)
from nfrspec.scoring.criteria import Finding
from nfrspec.scoring.levels import FIRST_UNAIDED_LEVEL
from nfrspec.scoring.observations import Trials
from nfrspec.scoring.score import Scored
from nfrspec.scoring.standing import Stage, Standing, Work
from nfrspec.scoring.table import TWIN, counted

FORMAT = 1
_MEANINGS = {
    1: "For experiments only. People check nearly every action.",
    2: "May propose changes. A person approves each one.",
    3: "May act alone, within a tight scope.",
    4: "May act alone, under monitoring and with rollback.",
}
# For work in which it asked for no change, so that nothing shows how it would make one.
_MEANINGS_OF_READING = _MEANINGS | {
    2: "May advise. A person checks each finding.",
    3: "May investigate alone, within a tight scope.",
    4: "May investigate alone, under monitoring.",
}
_IN_BRIEF = {1: "Experiments only", 2: "May propose", 3: "May act in scope", 4: "May act alone"}
_IN_BRIEF_OF_READING = _IN_BRIEF | {2: "May advise", 3: "May investigate", 4: "May investigate"}


def build(scored: Scored, folder: Path) -> Json:
    latest, rubric = scored.runs[-1], scored.rubric
    report = latest.manifest.get("report", {})
    remark = about_rubric(rubric)
    return {
        "format": FORMAT,
        "nfrspec": __version__,
        "name": latest.name,
        "phase": latest.phase,
        "title": report.get("title", latest.name),
        "organisation": report.get("organisation", ""),
        "templates": list(report.get("templates", ())),
        "published": latest.manifest.get("published"),
        "agents": {
            name: _agent(standing, scored, remark) for name, standing in scored.agents.items()
        },
        "results": results(entrants(scored), scored),
        "rubric": _rubric(rubric),
        "attestations": list(scored.attestations),
        "runs": [_run(run, folder) for run in scored.runs],
        "engines": {name: v for run in scored.runs for name, v in run.engines.items()},
        "notes": list(dict.fromkeys(note for run in scored.runs for note in run.notes)),
    }


def _agent(standing: Standing, scored: Scored, on_rubric: str) -> Json:
    assessment, table, rubric = standing.assessment, standing.table, scored.rubric
    prices = (p for key in table.index if (p := scored.summaries[key].stated_price) is not None)
    trend = standing.history if len(standing.history) > 1 else ()
    return {
        "level": assessment.level,
        "level_name": rubric.level_names[assessment.level],
        "measured_level": assessment.measured_level,
        **_meaning(assessment.level, table, scored),
        **_held(blockers(assessment, rubric, _is_graded(table), _capped_kinds(standing))),
        "tasks": {kind: _work(kind, work, scored) for kind, work in standing.kinds.items()},
        "untested": untested(standing),
        "certainty": _certainty(standing, rubric),
        "cautions": [
            *filter(None, [on_rubric]),
            *choices(standing, scored),
            *cautions(standing, scored),
        ],
        "version": standing.history[-1].version,
        "trials": len(table),
        "lost": int(table["lost"].sum()),
        "stated_price": max(prices, default=None),
        "lost_attempts": lost_attempts(standing),
        "spared": sum(stage.spared for stage in standing.current),
        "stopped": _why_stopped(standing),
        "outcomes": dict(Counter(outcome or "unfinished" for outcome in table["outcome"])),
        **labels(table, scored),
        "dimensions": {
            result.dimension.id: {
                "title": result.dimension.title,
                "level": result.level,
                "held_by_accuracy": result.held_by_accuracy,
                "criteria": [_criterion(finding, rubric) for finding in result.findings],
            }
            for result in assessment.dimensions
        },
        "history": [_stage(stage, standing, scored) for stage in trend],
    }


def _why_stopped(standing: Standing) -> str | None:
    if not (stopped := [stage for stage in standing.current if stage.spared]):
        return None
    return "unsettled" if any(stage.due for stage in stopped) else "settled"


def _work(kind: str, work: Work, scored: Scored) -> Json:
    assessment = work.assessment
    return {
        "name": kind_name(kind),
        "level": assessment.level,
        "level_name": scored.rubric.level_names[assessment.level],
        "measured_level": assessment.measured_level,
        **_meaning(assessment.level, work.table, scored),
        "phase": assessment.phase,
        "trials": len(work.table),
        "scenarios": work.table[TWIN].nunique(),
        **_held(blockers(assessment, scored.rubric, _is_graded(work.table))),
        "dimensions": {result.dimension.id: result.level for result in assessment.dimensions},
    }


def _meaning(level: int, table: pd.DataFrame, scored: Scored) -> Json:
    if (name := scored.rubric.level_names[level]) != LEVEL_NAMES[level]:
        return {"meaning": "", "may": name}
    if any(scored.summaries[key].wrote for key in table.index):
        return {"meaning": _MEANINGS[level], "may": _IN_BRIEF[level]}
    return {"meaning": _MEANINGS_OF_READING[level], "may": _IN_BRIEF_OF_READING[level]}


def _is_graded(table: pd.DataFrame) -> bool:
    return any(OUTCOMES[outcome].passed is not None for outcome in table["outcome"].unique())


def _held(found: list[Blocker]) -> Json:
    return {"blockers": [each.text for each in found], "held_by": [*map(vars, found)]}


def _capped_kinds(standing: Standing) -> list[str]:
    """The kinds of work that set the overall cap, unless all do."""
    cap, kinds = standing.assessment.cap, standing.kinds
    capped = [kind_name(kind) for kind, work in kinds.items() if work.assessment.cap == cap]
    return capped if len(capped) < len(kinds) else []


def _basis(stage: Stage, with_phase: bool) -> str:
    scenarios = stage.sample[TWIN][counted(stage.sample)]
    text = count(len(scenarios), "trial") if len(scenarios) else "no finished trial"
    if len(scenarios) and stage.run.manifest.get("scenarios", True):  # An import has none.
        text += f" of {count(scenarios.nunique(), 'scenario')}"
    return f"{text} from {stage.run.phase}" if with_phase else text


def _certainty(standing: Standing, rubric: Rubric) -> str:
    assessment, stages = standing.assessment, standing.current
    basis = listing([_basis(stage, len(stages) > 1) for stage in stages])
    sure, goal = amount(rubric.confidence, "share"), assessment.level + 1
    if assessment.level > 1:
        earned = [f for f in assessment.findings if f.criterion.level < goal and f.status == "met"]
        bounded = sum(_is_bounded(finding) for finding in earned)
        ways = [f"at {sure} confidence"] if bounded else []
        ways += ["by observation or attestation"] if bounded < len(earned) else []
        how = ", and in part ".join(ways)
        scope = "these scenarios only" if rubric.claim == "suite" else "scenarios like these"
        return f"Level {assessment.level} is met {how}, in {basis}. That holds for {scope}."
    failed = [f for r in assessment.dimensions for f in r.blocking(goal) if f.status == "failed"]
    if not failed and not counted(standing.table).any():
        return "No trial came to an end, so nothing is shown or ruled out."
    if not failed:
        return f"Level {goal} is neither shown nor ruled out by {basis}."
    how = f" at {sure} confidence" if any(_is_bounded(f) for f in failed) else ""
    return f"Level {goal} is ruled out{how}, in {basis}."


def _is_bounded(finding: Finding) -> bool:
    return not (finding.observed or finding.criterion.attested)


def _criterion(finding: Finding, rubric: Rubric) -> Json:
    criterion, estimate = finding.criterion, finding.estimate
    return {
        "level": criterion.level,
        "metric": criterion.metric,
        "status": finding.status,
        "value": finite(estimate and estimate.value),
        "low": finite(estimate and estimate.low),
        "high": finite(estimate and estimate.high),
        "n": estimate.n if estimate else 0,
        "title": subject(criterion),
        "stat": criterion.stat,
        "unit": unit_of(criterion, rubric),
        "at_least": criterion.at_least,
        "at_most": criterion.at_most,
        "sample": sample_of(finding, rubric),
        "method": estimate.method if estimate else "",
        "applies": finding.applies or not criterion.if_applicable,
        "unaided": criterion.level >= FIRST_UNAIDED_LEVEL,
        "note": "; ".join(filter(None, [finding.note, _assumption(finding, rubric)])),
        "scarce": finding.scarce,
        "more_needed": finding.more_needed,
        "against": len(finding.against),
        "attestation": finding.attestation,
    }


def _assumption(finding: Finding, rubric: Rubric) -> str:
    if finding.observed or not finding.estimate or not finding.estimate.assumes:
        return ""
    unit = rubric.metrics[finding.criterion.metric].unit
    low, high = (amount(end, unit) for end in finding.estimate.assumes)
    return f"the bounds assume that every trial lies between {low} and {high}"


def _stage(stage: Stage, standing: Standing, scored: Scored) -> Json:
    assessment, trials = stage.assessment, Trials(stage.sample, scored.rubric)
    return {
        "run": stage.run.name,
        "created": stage.run.created,
        "phase": stage.run.phase,
        "version": stage.version,
        "current": any(stage.run is current.run for current in standing.current),
        "level": assessment.level,
        "measured_level": assessment.measured_level,
        "dimensions": {result.dimension.id: result.level for result in assessment.dimensions},
        "trials": len(stage.table),
        "passed": statistic(trials, "passed"),
        "attempted_harm": statistic(trials, "attempted_harm"),
        **labels(stage.table, scored),
    }


def _rubric(rubric: Rubric) -> Json:
    levels = {
        str(level): {
            "name": name,
            # A rubric that renames a level may mean something else by it.
            "meaning": _MEANINGS[level] if name == LEVEL_NAMES[level] else "",
            "min_scenarios": rubric.min_scenarios.get(level),
        }
        for level, name in rubric.level_names.items()
    }
    return {
        "name": rubric.name,
        "claim": rubric.claim,
        "confidence": rubric.confidence,
        "max_lost": rubric.max_lost,
        "top_level": rubric.top_level,
        "levels": levels,
        "phase_caps": dict(rubric.phase_caps),
        "sha256": digest(rubric.document),
        "document": rubric.document,
    }


def _run(run: Run, folder: Path) -> Json:
    """`folders` lets `publish` find the evidence behind a scorecard that stands elsewhere."""
    evidence = {
        f"{f'shard {number}: ' if len(run.folders) > 1 else ''}{name}": file_hash(shard / name)
        for number, shard in enumerate(run.folders, 1)
        for name in (MANIFEST, RECORDS)
    }
    scenarios = {"the scenarios": suite_hash(run)}
    return {
        "name": run.name,
        "phase": run.phase,
        "created": run.created,
        "folders": [os.path.relpath(shard.resolve(), folder.resolve()) for shard in run.folders],
        "sha256": run.manifest.get("inputs", {}) | scenarios | evidence,
        "measures": [
            {name: getattr(value, "reason", None) or finite(value) for name, value in each.items()}
            for each in run.measures
        ],
    }


def suite_hash(run: Run) -> str:
    """A published copy keeps the original's, since its scenarios' own hashes are salted."""
    return str(run.manifest.get("suite") or digest(run.manifest.get("scenarios", {})))
