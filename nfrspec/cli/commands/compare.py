"""`nfrspec compare`"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from nfrspec.base.errors import InputError, unknown
from nfrspec.base.patterns import matches
from nfrspec.base.terminal import say, show, show_table
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.junit import Case, write_junit
from nfrspec.cli.options import junit_option
from nfrspec.record.store import MANIFEST
from nfrspec.rubric.load import Rubric
from nfrspec.scorecard.output import CARD, scored_from
from nfrspec.scoring.comparison import Comparison, Flip, Row, caveats, compare, narrowed
from nfrspec.scoring.score import Scored, score
from nfrspec.scoring.standing import Standing
from nfrspec.scoring.table import SETBACKS, counted

_MOST_FLIPS = 40


@click.command("compare")
@click.argument("baseline", metavar="A")
@click.argument("candidate", metavar="B")
@click.option("--rubric", metavar="R", help="A bundled name or a path. Default: A's own.")
@click.option(
    "--scenario", "scenarios", multiple=True, metavar="GLOB", help="Only these scenarios."
)
@junit_option
def command(
    baseline: str, candidate: str, rubric: str | None, scenarios: Sequence[str], junit: Path | None
) -> Exit:
    """Compare B with the baseline A, and exit 1 if B is worse beyond noise.

    Each is a run's folder, or FOLDER:AGENT. Without agents, those of the same name are compared.
    """
    (folder_a, agent_a), (folder_b, agent_b) = _split(baseline), _split(candidate)
    first = score(_run_folders(folder_a), rubric)
    second = first if folder_b == folder_a else score(_run_folders(folder_b), first.rubric)
    suites, status = {}, Exit.DONE
    pairs = _pairs(first, agent_a, second, agent_b)
    sides = [(_side(first, a, scenarios), _side(second, b, scenarios)) for a, b in pairs]
    for caveat in dict.fromkeys(caveat for side in sides for caveat in caveats(*side)):
        say(f"warning: {caveat}")
    unmatched = set() if agent_a or agent_b else set(first.agents) - {a for a, _ in pairs}
    for absent in sorted(unmatched):
        show(gap := f"{absent} is not in {folder_b}, so a regression cannot be ruled out")
        suites[absent], status = [Case("coverage", "failed", gap)], Exit.INCOMPLETE
    for (a, b), (before, after) in zip(pairs, sides, strict=True):
        comparison = compare(before, after, first.rubric)
        gaps = [*_gaps(a, before, first.rubric), *_gaps(b, after, first.rubric)]
        if not comparison.rows and not gaps:
            raise InputError(f"nothing to compare: '{a}' and '{b}' have no trial in common")
        if comparison.unseen and not gaps:
            gaps.append(f"B lacks the evidence for what A met: {'; '.join(comparison.unseen)}")
        show(f"A is {folder_a}:{a} at {_level(before)}\nB is {folder_b}:{b} at {_level(after)}")
        _show(comparison, first.rubric, gaps)
        suites[b if a == b else f"{b} against {a}"] = list(_cases(comparison, first.rubric, gaps))
        if comparison.regressed:
            status = Exit.CHECK_FAILED
        elif gaps and status == Exit.DONE:
            status = Exit.INCOMPLETE
    if junit:
        write_junit(junit, suites)
    return status


def _split(argument: str) -> tuple[Path, str]:
    """Folders and agents may both have colons in their names."""
    for at in reversed([i for i, character in enumerate(f"{argument}:") if character == ":"]):
        if Path(argument[:at]).is_dir():
            return Path(argument[:at]), argument[at + 1 :]
    return Path(argument), ""


def _run_folders(folder: Path) -> list[Path]:
    """A folder that `score --out` wrote, as for shards, stands for the runs that it names."""
    if (folder / MANIFEST).exists() or not (folder / CARD).is_file():
        return [folder]
    return scored_from(folder)[0]


def _pairs(first: Scored, a: str, second: Scored, b: str) -> list[tuple[str, str]]:
    for name, scored in ((a, first), (b, second)):
        if name and name not in scored.agents:
            raise InputError(unknown("agent", name, scored.agents))
    left, right = [a] if a else list(first.agents), [b] if b else list(second.agents)
    if len(left) == len(right) == 1:
        return [(left[0], right[0])]
    if not (both := [name for name in left if name in right]):
        raise InputError("no agent has the same name in both; name two, as in FOLDER:AGENT")
    if not a and not b and (new := set(right) - set(left)):
        say(f"warning: only in the second run, and not compared: {', '.join(sorted(new))}")
    return [(name, name) for name in both]


def _side(scored: Scored, agent: str, patterns: Sequence[str]) -> Standing:
    whole = scored.agents[agent]
    names = set(whole.table["scenario"])
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            raise InputError(f"--scenario: {unknown('scenario', pattern, names)}")
    return narrowed(whole, patterns, scored.rubric) if patterns else whole


def _gaps(name: str, standing: Standing, rubric: Rubric) -> Iterator[str]:
    lost, planned = int(standing.table["lost"].sum()), len(standing.table)
    if lost / planned > rubric.max_lost:
        yield f"{name} lost {lost} of {planned} trials, so a regression cannot be ruled out"
    elif (
        retried := standing.table[SETBACKS][counted(standing.table)].sum()
    ) / planned > rubric.max_lost:
        yield f"{name} lost {retried} attempts, so a regression cannot be ruled out"


def _level(standing: Standing) -> str:
    return f"Level {standing.assessment.level} (measured {standing.assessment.measured_level})"


def _cells(row: Row, rubric: Rubric) -> list[str]:
    found, change = row.difference, row.difference.estimate
    form = ".1%" if rubric.metrics[row.metric].unit in ("flag", "share") else ".3g"
    bounds = f"{change.low:+{form}} to {change.high:+{form}}"
    figures = [f"{found.first:{form}}", f"{found.second:{form}}", f"{change.value:+{form}}"]
    return [row.metric, *figures, bounds, str(change.n), row.verdict]


def _show(comparison: Comparison, rubric: Rubric, gaps: list[str]) -> None:
    units = "Scenarios" if rubric.claim == "similar" else "Pairs"
    header = ("Metric", "A", "B", "B - A", "Bounds", units, "B is")
    show_table(header, [_cells(row, rubric) for row in comparison.rows])
    for criterion in comparison.broken:
        show(f"Met by A, failed by B: {criterion}")
    for criterion in comparison.strays:
        show(f"Met by A, broken by B above A's level, which may be chance: {criterion}")
    _show_flips(
        "Passed less often", [flip for flip in comparison.flips if flip.after < flip.before]
    )
    _show_flips(
        "Passed more often", [flip for flip in comparison.flips if flip.after > flip.before]
    )
    closing = ["Regression."] if comparison.regressed else gaps or ["No regression beyond noise."]
    show("\n".join([*closing, ""]))


def _show_flips(heading: str, flips: Sequence[Flip]) -> None:
    if flips:
        show(f"{heading} by B:")
    for flip in flips[:_MOST_FLIPS]:
        show(f"  {flip.scenario}: {flip.before} of {flip.pairs}, now {flip.after}")
    if others := flips[_MOST_FLIPS:]:
        show(f"  and {len(others)} more; pick them with --scenario")


def _cases(comparison: Comparison, rubric: Rubric, gaps: list[str]) -> Iterator[Case]:
    for row in comparison.rows:
        detail = "{}: {} to {}, a change of {} ({}, n = {}): {}".format(*_cells(row, rubric))
        yield Case(row.metric, "failed" if row.regressed else "passed", detail)
    yield from (Case(title, "failed", "met before, failed now") for title in comparison.broken)
    yield from (Case("coverage", "failed", gap) for gap in gaps)
