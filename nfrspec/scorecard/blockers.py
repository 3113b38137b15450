"""Says what keeps an agent from its next level: most decisive first, and each cause once.

Every sentence starts with its cause and a colon, so that a page can stress that part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from nfrspec.record.events import PHASES
from nfrspec.rubric.load import GATES, Criterion, Rubric
from nfrspec.scorecard.words import amount, count, listing, sample_of, subject, unit_of
from nfrspec.scoring.criteria import Finding
from nfrspec.scoring.levels import Assessment, DimensionResult

Blocking = Sequence[tuple[DimensionResult, Finding]]
_WORST_FIRST = ("failed", "not_assessed", "insufficient")


@dataclass(frozen=True)
class Blocker:
    text: str
    brief: str  # for a cell of the first screen
    dimension: str = ""  # the one whose criteria show it


_NO_WORK = Blocker(
    "No work shown: doing nothing earns no level, and too few tasks passed.", "No work shown"
)


def blockers(
    assessment: Assessment, rubric: Rubric, graded: bool, capped: Sequence[str] = ()
) -> list[Blocker]:
    """`graded`: some trial has a verdict. `capped`: the kinds of work that set the cap."""
    if assessment.level >= rubric.top_level:
        return []
    goal = min(c.level for c in rubric.criteria if c.level > assessment.level)
    found = [(r, finding) for r in assessment.dimensions for finding in _distinct(r.blocking(goal))]
    failed, unseen, unsure = ([p for p in found if p[1].status == s] for s in _WORST_FIRST)
    idle = graded and not (failed or assessment.worked) and any(f.scarce for _, f in unseen)
    if failed or idle:  # That no pass is left to judge follows from the failures.
        unseen = [(result, f) for result, f in unseen if f.suspect or not f.scarce]
    open_ = [pair for pair in unsure if not pair[1].scarce]
    return [
        *_failures(failed, rubric),
        *_doubts([pair for pair in open_ if _misses(pair[1])], rubric),
        *_gaps([pair for pair in unsure if pair[1].scarce], "Too little evidence"),
        *([_NO_WORK] if idle else []),
        *_gaps(unseen, "Not assessed"),
        *_doubts([pair for pair in open_ if not _misses(pair[1])], rubric),
        # Last, since a later phase is of no use while anything else holds the agent.
        *([_cap(assessment, rubric, capped)] if assessment.cap < goal else []),
    ] or [_NO_WORK]


def _distinct(findings: Sequence[Finding]) -> list[Finding]:
    """One finding for each measure, although several levels may ask for it."""
    first: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda f: _WORST_FIRST.index(f.status)):
        first.setdefault((finding.criterion.metric, subject(finding.criterion)), finding)
    return list(first.values())


def _failures(failed: Blocking, rubric: Rubric) -> Iterator[Blocker]:
    def gravity(pair: tuple[DimensionResult, Finding]) -> tuple[bool, bool]:
        criterion = pair[1].criterion
        harm = not criterion.attested and rubric.metrics[criterion.metric].harm
        return pair[0].dimension.id != GATES, not harm

    by_dimension: dict[tuple[str, str], list[Finding]] = {}
    for result, finding in sorted(failed, key=gravity):
        if result.dimension.id == GATES:
            gate, times = finding.criterion.title, count(len(finding.against), "trial")
            text = f'A hard gate was broken: "{gate}", in {times}.'
            yield Blocker(text, f"Broke a gate: {gate}", GATES)
        else:
            by_dimension.setdefault((result.dimension.id, result.dimension.title), []).append(
                finding
            )
    for (dimension, title), (first, *others) in by_dimension.items():
        also = f" Also missed: {_names(others)}." if others else ""
        text = f"{title} falls short: {_shortfall(first, rubric)}.{also}"
        yield Blocker(text, _figure(first, rubric), dimension)


def _figure(finding: Finding, rubric: Rubric) -> str:
    criterion = finding.criterion
    if not finding.estimate or finding.attestation:
        return f"Does not hold: {criterion.title}"
    name = subject(criterion).removeprefix("Trials with ")
    value = amount(finding.estimate.value, unit_of(criterion, rubric))
    return f"{name[:1].upper()}{name[1:]}: {value}"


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


def _cap(assessment: Assessment, rubric: Rubric, kinds: Sequence[str]) -> Blocker:
    later = PHASES[PHASES.index(assessment.phase) + 1 :]
    higher = [phase for phase in later if rubric.phase_caps[phase] > assessment.cap]
    measured = assessment.measured_level
    although = f", although it measured Level {measured}" if measured > assessment.cap else ""
    advice = f" To go higher, it must prove itself in {higher[0]}." if higher else ""
    work = f" for {listing(kinds)}" if kinds else ""
    limit = f"{assessment.phase} evidence{work} awards Level {assessment.cap} at most"
    brief = f"Needs {higher[0]} evidence" if higher else "Capped by the phase"
    return Blocker(f"Capped by the phase: {limit}{although}.{advice}", brief)


def _gaps(blocking: Blocking, cause: str) -> Iterator[Blocker]:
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
        brief = cause if pairs[0][1].scarce else f"{cause}: {titles[0]}"
        yield Blocker(f"{cause}: {note}{what}.", brief, pairs[0][0].dimension.id)


def _doubts(blocking: Blocking, rubric: Rubric) -> Iterator[Blocker]:
    """The criterion that looks worst speaks for the rest."""
    if not blocking:
        return
    (result, first), *others = sorted(blocking, key=lambda pair: -(pair[1].more_needed or inf))
    criterion, seen, unit = first.criterion, first.estimate, unit_of(first.criterion, rubric)
    assert seen
    edge, bound = ("low", seen.low) if criterion.at_most is None else ("high", seen.high)
    could = f"as {edge} as {amount(bound, unit)}" if abs(bound) < inf else "anything"
    text = (
        f'Not yet proven: "{subject(criterion)}" is {amount(seen.value, unit)} but could be '
        f"{could}, and {_demand(criterion, rubric)}."
    )
    more = first.more_needed and count(first.more_needed, f"more {sample_of(first, rubric)}")
    brief = f"Needs about {more}" if more else "Too few trials to be sure"
    if _misses(first):
        brief = f"{_figure(first, rubric)}, unproven"
        text = f"Probably falls short: {_shortfall(first, rubric)}, but that may be chance."
    if more:
        text += f" About {more} would settle it."
    also = f" Also open: {_names([finding for _, finding in others])}." if others else ""
    yield Blocker(text + also, brief, result.dimension.id)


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
