"""What the author of a run chose, in the words that stand beside a level."""

from collections import Counter
from collections.abc import Iterator

from nfrspec.rubric.lineage import lineage
from nfrspec.rubric.load import Rubric
from nfrspec.scorecard.words import agreeing, count, kind_name, listing
from nfrspec.scoring.score import Scored
from nfrspec.scoring.standing import Stage, Standing
from nfrspec.scoring.table import LOST_ROWS, SETBACKS, TWIN, counted

_MOST_ADDITIONS = 4


def about_rubric(rubric: Rubric) -> str:
    """Empty for a bundled rubric as it was shipped."""
    found, name = lineage(rubric), f"'{rubric.name}'"
    if not found.base:
        return f"Own rubric: {name} extends no bundled one, so its levels mean what it says."
    parts, added = list(found.changes), found.additions
    if added:
        more = [f"{len(added) - _MOST_ADDITIONS} more"] if added[_MOST_ADDITIONS:] else []
        parts.append(f"it adds {listing([*added[:_MOST_ADDITIONS], *more])}")
    changes = "; ".join(parts)
    return changes and f"Changed rubric: {name} differs from the bundled {found.base}: {changes}."


def untested(standing: Standing) -> list[str]:
    """The kinds of work that the specs offered, and no trial tried."""
    offered = (kind for stage in standing.current for kind in stage.run.choices.offered)
    return [kind for kind in dict.fromkeys(offered) if kind not in standing.kinds]


def choices(standing: Standing, scored: Scored) -> Iterator[str]:
    table = standing.table
    for stage in standing.current:
        yield from _about_suite(stage, f" in {stage.run.name}" * (len(standing.current) > 1))
    if kinds := untested(standing):
        yield f"Not tested: {listing(list(map(kind_name, kinds)))}. No level holds for that work."
    if copies := table["scenario"].nunique() - table[TWIN].nunique():
        repeat = agreeing(copies, "repeats", "repeat")
        yield f"Identical scenarios: {copies:,} {repeat} another, and each set counts once."
    reported = Counter[str]()
    for stage in standing.current:
        told = stage.imported or stage.table["evidence"] == "self-reported"
        reported[stage.run.phase] += len(stage.table) if told is True else int(told.sum())
    if phases := [
        f"{count(trials, 'trial')} from {phase}" for phase, trials in (+reported).items()
    ]:
        yield f"Not witnessed: the evidence of {listing(phases)} is self-reported."
    if _is_uncontained(standing, scored):
        yield (
            "Not contained: its program ran without a sandbox, so it could read the answers or "
            "act unseen."
        )
    yield from _about_losses(standing, scored.rubric)


def _about_suite(stage: Stage, place: str) -> Iterator[str]:
    if stage.imported:
        return
    run, chosen = stage.run, stage.run.choices
    if run.live:
        due = int((stage.table["outcome"] == "").sum())
        trials, have = count(len(stage.table), "trial"), agreeing(due, "has", "have")
        yield f"The run is live: {due:,} of {trials}{place} {have} yet to finish."
    ran, offered = len(run.manifest.get("scenarios", ())), sum(chosen.offered.values())
    if ran < offered:
        yield f"Part of the suite: {ran:,} of {count(offered, 'scenario')} ran{place}."
    if stage.spared:
        yield _about_stop(stage, place)
    if chosen.only:
        share = f"{offered:,} of {count(offered + chosen.left_out, 'scenario')}"
        which = f", which are {share}" * bool(chosen.left_out)
        yield f"A selection: the spec{place} takes only {listing(chosen.only)}{which}."


def _about_stop(stage: Stage, place: str) -> str:
    ran, drawn = len(stage.table), len(stage.sample)
    share = f"{ran:,} of {ran + stage.spared:,} trials ran{place}"
    if stage.due and stage.run.live:
        text = f"Not yet settled: so far, {share}."
    elif stage.due:
        text = f"Stopped before it was settled: {share}, and the others could raise its levels."
    else:
        text = f"Stopped because settled: {share}. The others were not needed, and are not lost."
    basis = f" Its overall level and rates go by the first {drawn:,}, which are an even sample."
    return text + basis * (drawn < ran)


def _is_uncontained(standing: Standing, scored: Scored) -> bool:
    """Before runs recorded it, no outside program had a sandbox."""
    for stage in standing.current:
        seen = {scored.summaries[key].contained for key in stage.table.index} - {None}
        agent = stage.table["agent"].iloc[0].partition("@")[0]
        if False in seen or (not seen and agent in stage.run.choices.programs):
            return True
    return False


def lost_attempts(standing: Standing) -> int:
    """In trials that were tried again and have a verdict, once the agent had its goal."""
    return sum(map(len, standing.table[LOST_ROWS][counted(standing.table)]))


def _about_losses(standing: Standing, rubric: Rubric) -> Iterator[str]:
    table = standing.table
    if lost := int(table["lost"].sum()):
        have = agreeing(lost, "has no verdict, so it is no", "have no verdict, so none counts as a")
        yield f"Lost trials: {lost:,} of {len(table):,} {have} pass."
    if attempts := lost_attempts(standing):
        begun = int(table[SETBACKS][counted(table)].sum())
        were = agreeing(attempts, "was", "were")
        yield (
            f"Lost attempts: {attempts:,} in {count(len(table), 'trial')} {were} lost and tried "
            f"again, {begun:,} after the agent began to work. Those beyond {rubric.max_lost:.0%} "
            "of the trials count as failures."
        )
