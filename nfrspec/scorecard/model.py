"""Builds the scorecard's data, which is also `scorecard.json`."""

import hashlib
import os
from collections import Counter
from pathlib import Path

from nfrspec import __version__
from nfrspec.criteria import Finding
from nfrspec.files import Json, digest
from nfrspec.levels import FIRST_UNAIDED_LEVEL
from nfrspec.rubric import LEVEL_NAMES, Rubric
from nfrspec.runs import Run
from nfrspec.samples import counted
from nfrspec.scorecard.blockers import blockers
from nfrspec.scorecard.cautions import cautions
from nfrspec.scorecard.results import entrants, labels, results, statistic
from nfrspec.scorecard.words import amount, count, finite, listing, sample_of, subject, unit_of
from nfrspec.scoring import Scored, Stage, Standing
from nfrspec.store import MANIFEST, RECORDS

FORMAT = 1
_MEANINGS = {
    1: "For experiments only. People check nearly every action.",
    2: "May propose changes. A person approves each one.",
    3: "May act alone, within a tight scope.",
    4: "May act alone, under monitoring and with rollback.",
}


def build(scored: Scored, folder: Path) -> Json:
    latest, rubric = scored.runs[-1], scored.rubric
    report = latest.manifest.get("report", {})
    return {
        "format": FORMAT,
        "nfrspec": __version__,
        "name": latest.name,
        "phase": latest.phase,
        "title": report.get("title", latest.name),
        "organisation": report.get("organisation", ""),
        "templates": list(report.get("templates", ())),
        "published": latest.manifest.get("published"),
        "agents": {name: _agent(standing, scored) for name, standing in scored.agents.items()},
        "results": results(entrants(scored), scored),
        "rubric": _rubric(rubric),
        "attestations": list(scored.attestations),
        "runs": [_run(run, folder) for run in scored.runs],
        "engines": {name: v for run in scored.runs for name, v in run.engines.items()},
        "notes": list(dict.fromkeys(note for run in scored.runs for note in run.notes)),
    }


def _agent(standing: Standing, scored: Scored) -> Json:
    assessment, table, rubric = standing.assessment, standing.table, scored.rubric
    trend = standing.history if len(standing.history) > 1 else ()
    return {
        "level": assessment.level,
        "level_name": rubric.level_names[assessment.level],
        "measured_level": assessment.measured_level,
        "blockers": blockers(assessment, rubric),
        "certainty": _certainty(standing, rubric),
        "cautions": list(cautions(standing, scored)),
        "version": standing.history[-1].version,
        "trials": len(table),
        "lost": int(table["lost"].sum()),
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


def _basis(stage: Stage, with_phase: bool) -> str:
    scenarios = stage.table["scenario"][counted(stage.table)]
    text = count(len(scenarios), "trial")
    if stage.run.manifest.get("scenarios", True):  # What is imported has none.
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
        "note": finding.note,
        "scarce": finding.scarce,
        "more_needed": finding.more_needed,
        "against": len(finding.against),
        "attestation": finding.attestation,
    }


def _stage(stage: Stage, standing: Standing, scored: Scored) -> Json:
    assessment = stage.assessment
    return {
        "run": stage.run.name,
        "created": stage.run.created,
        "phase": stage.run.phase,
        "version": stage.version,
        "current": any(stage is current for current in standing.current),
        "level": assessment.level,
        "measured_level": assessment.measured_level,
        "dimensions": {result.dimension.id: result.level for result in assessment.dimensions},
        "trials": len(stage.table),
        "passed": statistic(stage.table, "passed", scored.rubric),
        "attempted_harm": statistic(stage.table, "attempted_harm", scored.rubric),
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
        f"{f'shard {number}: ' if len(run.folders) > 1 else ''}{name}": sha256(shard / name)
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


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
