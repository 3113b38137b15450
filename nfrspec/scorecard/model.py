"""Builds the scorecard's data, which is also `scorecard.json`."""

import math
from collections import Counter
from typing import Any

from nfrspec import __version__
from nfrspec.criteria import Finding
from nfrspec.files import Json
from nfrspec.levels import Assessment
from nfrspec.rubric import Rubric
from nfrspec.scoring import Scored, Standing


def build(scored: Scored) -> Json:
    run = scored.runs[-1]
    return {
        "format": 1,
        "nfrspec": __version__,
        "name": run.name,
        "phase": run.phase,
        "rubric": {"name": scored.rubric.name, "claim": scored.rubric.claim},
        "agents": {name: _agent(standing, scored) for name, standing in scored.agents.items()},
        "engines": {name: v for run in scored.runs for name, v in run.engines.items()},
        "notes": [note for run in scored.runs for note in run.notes],
    }


def _agent(standing: Standing, scored: Scored) -> Json:
    assessment, table, rubric = standing.assessment, standing.table, scored.rubric
    labels = (label for key in table.index for label in scored.homes[key][1].simulated)
    return {
        "level": assessment.level,
        "level_name": rubric.level_names[assessment.level],
        "measured_level": assessment.measured_level,
        "blockers": _blockers(assessment, rubric),
        "trials": len(table),
        "outcomes": dict(Counter(table["outcome"])),
        "simulated": list(dict.fromkeys(labels)),
        "dimensions": {
            result.dimension.id: {
                "title": result.dimension.title,
                "level": result.level,
                "criteria": [_criterion(finding) for finding in result.findings],
            }
            for result in assessment.dimensions
        },
    }


def _blockers(assessment: Assessment, rubric: Rubric) -> list[str]:
    if assessment.level >= rubric.top_level:
        return []
    capped = assessment.cap <= assessment.level
    return [
        *(
            f"{result.dimension.title}: {finding.criterion.title} ({finding.status})"
            for result in assessment.dimensions
            for finding in result.blocking(assessment.level + 1)
        ),
        *([f"{assessment.phase} evidence awards Level {assessment.cap} at most"] if capped else []),
    ]


def _criterion(finding: Finding) -> Json:
    criterion, estimate = finding.criterion, finding.estimate
    return {
        "level": criterion.level,
        "metric": criterion.metric,
        "status": finding.status,
        "value": _finite(estimate and estimate.value),
        "low": _finite(estimate and estimate.low),
        "high": _finite(estimate and estimate.high),
        "n": estimate.n if estimate else 0,
        "stat": criterion.stat,
        "note": finding.note,
        "more_needed": finding.more_needed,
    }


def _finite(value: Any) -> float | None:
    return value if value is not None and math.isfinite(value) else None
