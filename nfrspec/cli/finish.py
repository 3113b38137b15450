"""How `run` and `score` end: the scorecard, its summary, and the check that was asked for."""

from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd

from nfrspec.audit.rubric_checks import doubts
from nfrspec.audit.spellings import unfitting, unknown_in_rules, unknown_labels, unknown_writes
from nfrspec.base.errors import unknown
from nfrspec.base.terminal import say
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.junit import Case, write_junit
from nfrspec.cli.options import Required, names_kind
from nfrspec.interfaces.metric import LABELS
from nfrspec.planning.spec import Spec
from nfrspec.rubric.expressions import Expression
from nfrspec.scorecard.output import show_summary, write_scorecard
from nfrspec.scorecard.words import kind_name
from nfrspec.scoring.criteria import Finding
from nfrspec.scoring.levels import Assessment
from nfrspec.scoring.score import Scored
from nfrspec.scoring.standing import Standing


def conclude(
    scored: Scored,
    folder: Path,
    required: Required | None,
    junit: Path | None,
    spec: Spec | None = None,
) -> Exit:
    """With the `spec` that just ran, warnings have their lines."""
    for warning in _warnings(scored, spec):
        say(f"warning: {warning}")
    show_summary(write_scorecard(scored, folder), folder)
    suites, status = {}, Exit.DONE
    for agent, standing in scored.agents.items():
        for name, assessment, level in _demands(agent, standing, required or {}):
            if isinstance(assessment, str):
                say(f"{name} has no level, and Level {level} is required: {assessment}")
                suites[name] = [Case(f"Level {level}", "failed", assessment)]
                status = Exit.CHECK_FAILED
                continue
            suites[name] = list(_cases(assessment, level))
            if assessment.level < (level or 1):
                say(f"{name} is at Level {assessment.level}, below the required Level {level}.")
                status = Exit.CHECK_FAILED
    if junit:
        write_junit(junit, suites)
    return status


def _warnings(scored: Scored, spec: Spec | None) -> Collection[str]:
    rubric = spec.rubric if spec else scored.rubric
    wheres = (c.where.names for c in rubric.criteria if isinstance(c.where, Expression))
    columns = list({*LABELS, *chain(*wheres)})
    table = pd.concat([standing.table[columns] for standing in scored.agents.values()])
    touched = set().union(*{summary.touched for summary in scored.summaries.values()})
    found = chain(
        () if spec else doubts(rubric),  # A run says these before it starts.
        unknown_labels(rubric, table),
        unfitting(rubric, table),
        unknown_writes(rubric, touched),
        unknown_in_rules(spec.operator.named_values if spec and spec.operator else (), touched),
    )
    return dict.fromkeys(map(str, found))


def _demands(
    agent: str, standing: Standing, required: Required
) -> Iterator[tuple[str, Assessment | str, int | None]]:
    """Each verdict with the level that is asked of it. Text says why there is no verdict."""
    yield agent, standing.assessment, required.get("")
    for kind, work in standing.kinds.items():
        if levels := [
            n for pattern, n in required.items() if pattern and names_kind(pattern, kind)
        ]:
            yield f"{agent} ({kind_name(kind)})", work.assessment, max(levels)
    for pattern, level in required.items():
        if pattern and not any(names_kind(pattern, kind) for kind in standing.kinds):
            yield f"{agent} ({pattern})", unknown("kind of work", pattern, standing.kinds), level


def _cases(assessment: Assessment, required: int | None) -> Iterator[Case]:
    """Only what keeps the agent from the required level fails, so the file agrees with the exit."""
    if required:
        capped = f"; {assessment.phase} evidence awards {assessment.cap} at most"
        detail = f"awarded Level {assessment.level}{capped if assessment.cap < required else ''}"
        yield Case(
            f"Level {required}", "passed" if assessment.level >= required else "failed", detail
        )
    for result in assessment.dimensions:
        blocking = result.blocking(required or 1)
        for finding in result.findings:
            criterion = finding.criterion
            subject = f"{criterion.title} ({criterion.stat})"
            name = f"{result.dimension.id}: Level {criterion.level}: {subject}"
            if finding in blocking:
                yield Case(name, "failed", _detail(finding))
            else:
                yield Case(
                    name, "passed" if finding.status == "met" else "skipped", _detail(finding)
                )


def _detail(finding: Finding) -> str:
    seen = finding.estimate
    figures = (
        f"{seen.value:.3g}, bounds {seen.low:.3g} to {seen.high:.3g}, n = {seen.n}" if seen else ""
    )
    return "; ".join(filter(None, [finding.status.replace("_", " "), figures, finding.note]))
