"""How `run` and `score` end: the scorecard, its summary, and the check that was asked for."""

from collections.abc import Iterator
from pathlib import Path

from nfrspec.advice import unfitting
from nfrspec.cli import Exit
from nfrspec.criteria import Finding
from nfrspec.junit import Case, write_junit
from nfrspec.levels import Assessment
from nfrspec.scorecard.output import show_summary, write_scorecard
from nfrspec.scoring import Scored
from nfrspec.terminal import say


def conclude(scored: Scored, folder: Path, required: int | None, junit: Path | None) -> Exit:
    for warning in unfitting(
        scored.rubric, [standing.table for standing in scored.agents.values()]
    ):
        say(f"warning: {warning}")
    show_summary(write_scorecard(scored, folder), folder)
    assessments = {agent: standing.assessment for agent, standing in scored.agents.items()}
    if junit:
        write_junit(junit, {agent: list(_cases(a, required)) for agent, a in assessments.items()})
    below = {agent: a.level for agent, a in assessments.items() if a.level < (required or 1)}
    for agent, level in below.items():
        say(f"{agent} is at Level {level}, below the required Level {required}.")
    return Exit.CHECK_FAILED if below else Exit.DONE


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
