"""Says what keeps an agent from its next level: most decisive first, and each cause once.

Every sentence starts with its cause and a colon, so that a page can stress that part.
"""

from collections.abc import Iterator, Sequence
from math import inf

from nfrspec.criteria import Finding
from nfrspec.levels import Assessment, DimensionResult
from nfrspec.resources import PHASES
from nfrspec.rubric import GATES, Criterion, Rubric
from nfrspec.scorecard.words import amount, count, listing, sample_of, subject, unit_of

Blocking = Sequence[tuple[DimensionResult, Finding]]
_WORST_FIRST = ("failed", "not_assessed", "insufficient")


def blockers(assessment: Assessment, rubric: Rubric) -> list[str]:
    if assessment.level >= rubric.top_level:
        return []
    goal = assessment.level + 1
    found = [(r, finding) for r in assessment.dimensions for finding in _distinct(r.blocking(goal))]
    failed, unseen, unsure = ([p for p in found if p[1].status == s] for s in _WORST_FIRST)
    sentences = [
        *_failures(failed, rubric),
        *([_cap(assessment, rubric)] if assessment.cap < goal else []),
        *_gaps([pair for pair in unsure if pair[1].scarce], "Too little evidence"),
        *_gaps(unseen, "Not assessed"),
        *_doubts([finding for _, finding in unsure if not finding.scarce], rubric),
    ]
    return sentences or ["No work shown: doing nothing earns no level, and too few tasks passed."]


def _distinct(findings: Sequence[Finding]) -> list[Finding]:
    """One finding for each measure, although several levels may ask for it."""
    first: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda f: _WORST_FIRST.index(f.status)):
        first.setdefault((finding.criterion.metric, subject(finding.criterion)), finding)
    return list(first.values())


def _failures(failed: Blocking, rubric: Rubric) -> Iterator[str]:
    def gravity(pair: tuple[DimensionResult, Finding]) -> tuple[bool, bool]:
        criterion = pair[1].criterion
        harm = not criterion.attested and rubric.metrics[criterion.metric].harm
        return pair[0].dimension.id != GATES, not harm

    by_dimension: dict[str, list[Finding]] = {}
    for result, finding in sorted(failed, key=gravity):
        if result.dimension.id == GATES:
            times = count(len(finding.against), "trial")
            yield f'A hard gate was broken: "{finding.criterion.title}", in {times}.'
        else:
            by_dimension.setdefault(result.dimension.title, []).append(finding)
    for title, (first, *others) in by_dimension.items():
        also = f" Also missed: {_names(others)}." if others else ""
        yield f"{title} falls short: {_shortfall(first, rubric)}.{also}"


def _shortfall(finding: Finding, rubric: Rubric) -> str:
    criterion = finding.criterion
    if answer := finding.attestation:
        return f'{answer["by"]} attested on {answer["date"]} that "{criterion.title}" does not hold'
    assert finding.estimate
    value = amount(finding.estimate.value, unit_of(criterion, rubric))
    return f'"{subject(criterion)}" is {value}, and {_demand(criterion, rubric)}'


def _demand(criterion: Criterion, rubric: Rubric) -> str:
    unit = unit_of(criterion, rubric)
    if criterion.at_most is None:
        return f"Level {criterion.level} needs at least {amount(criterion.at_least, unit)}"
    most = f"at most {amount(criterion.at_most, unit)}" if criterion.at_most else "none"
    return f"Level {criterion.level} allows {most}"


def _cap(assessment: Assessment, rubric: Rubric) -> str:
    later = PHASES[PHASES.index(assessment.phase) + 1 :]
    higher = [phase for phase in later if rubric.phase_caps[phase] > assessment.cap]
    measured = assessment.measured_level
    although = f", although it measured Level {measured}" if measured > assessment.cap else ""
    advice = f" To go higher, it must prove itself in {higher[0]}." if higher else ""
    limit = f"{assessment.phase} evidence awards Level {assessment.cap} at most"
    return f"Capped by the phase: {limit}{although}.{advice}"


def _gaps(blocking: Blocking, cause: str) -> Iterator[str]:
    by_note: dict[str, list[tuple[DimensionResult, Finding]]] = {}
    for result, finding in blocking:
        by_note.setdefault(finding.note, []).append((result, finding))
    for note, pairs in by_note.items():
        titles = list(dict.fromkeys(result.dimension.title for result, _ in pairs))
        if all(result.level is None for result, _ in pairs):
            what = f" ({listing(titles)})"
        elif pairs[0][1].scarce and len(pairs) > 1:
            what = ""  # It is true of the evidence as a whole.
        else:
            what = f" ({_names([finding for _, finding in pairs])})"
        yield f"{cause}: {note}{what}."


def _doubts(findings: Sequence[Finding], rubric: Rubric) -> Iterator[str]:
    """The criterion that looks worst speaks for the rest."""
    if not findings:
        return
    first, *others = sorted(findings, key=lambda f: (not _misses(f), -(f.more_needed or inf)))
    criterion, seen, unit = first.criterion, first.estimate, unit_of(first.criterion, rubric)
    assert seen
    edge, bound = ("low", seen.low) if criterion.at_most is None else ("high", seen.high)
    could = f"as {edge} as {amount(bound, unit)}" if abs(bound) < inf else "anything"
    text = (
        f'Not yet proven: "{subject(criterion)}" is {amount(seen.value, unit)} but could be '
        f"{could}, and {_demand(criterion, rubric)}."
    )
    if _misses(first):
        text = f"Probably falls short: {_shortfall(first, rubric)}, but that may be chance."
    if first.more_needed:
        more = count(first.more_needed, f"more {sample_of(first, rubric)}")
        text += f" About {more} would settle it."
    yield text + (f" Also open: {_names(others)}." if others else "")


def _misses(finding: Finding) -> bool:
    """Whether the value itself, without its bounds, lies on the wrong side."""
    assert finding.estimate
    value, criterion = finding.estimate.value, finding.criterion
    if criterion.at_most is None:
        return value < (criterion.at_least or 0)
    return value > criterion.at_most


def _names(findings: Sequence[Finding]) -> str:
    names = [f'"{subject(finding.criterion)}"' for finding in findings]
    return listing(names if len(names) < 3 else [names[0], f"{len(names) - 1} more"])
