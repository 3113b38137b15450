"""What `run --dry-run` says of a plan."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from nfrspec.audit.forecast import chances, outlay
from nfrspec.audit.reachable_levels import out_of_reach
from nfrspec.audit.spellings import planned_table, unknown_labels
from nfrspec.base.terminal import say, show
from nfrspec.cli.signals import run_due_trials
from nfrspec.planning.plan import evenly
from nfrspec.planning.spec import Spec
from nfrspec.record.events import Trial
from nfrspec.record.runs import open_runs
from nfrspec.running.resume import brought_records, open_folder

_RATES = (0.7, 0.9, 0.99)


def show_plan(spec: Spec, trials: Sequence[Trial], own: Sequence[Trial]) -> None:
    """`own` are those of the trials that this shard has."""
    if not trials:  # It only reads what took place elsewhere.
        own = [record.trial for record in brought_records(spec, needed=True)[0]]
    show(f"{spec.name}: {len(own):,} trials, phase {spec.phase}, rubric {spec.rubric.name}")
    show(f"  {len({trial.scenario for trial in own})} scenarios, {spec.repeats} repeats")
    for label in ("agent", "condition"):
        for name, number in Counter(getattr(trial, label) for trial in own).items():
            show(f"  {label} {name}: {number:,} trials")
    slips = unknown_labels(spec.rubric, planned_table(trials)) if trials else ()
    for warning in [*dict.fromkeys(slips), *out_of_reach(spec, trials)]:
        say(f"warning: {warning}")


def show_chances(
    spec: Spec, trials: Sequence[Trial], rates: Sequence[float], until_settled: bool
) -> None:
    show("The chance of each overall level or a higher one, for an otherwise flawless agent:")
    for rate, levels in chances(spec, trials, rates or _RATES, until_settled).items():
        each = ", ".join(f"Level {level} {chance:.0%}" for level, chance in levels.items())
        show(f"  at a true pass rate of {rate * 100:g}%: {each}")


def show_outlay(
    spec: Spec, trials: Sequence[Trial], like: Sequence[Path], pilot: int, until_settled: bool
) -> None:
    if not (like or pilot):
        show("For cost and time, add --like with an earlier run, or --pilot 5 to try a few trials.")
        return
    earlier = open_runs(like)
    with TemporaryDirectory(prefix="nfrspec-") as folder:
        if pilot:
            few = evenly(trials, spec.seed)[: pilot * len({trial.agent for trial in trials})]
            say(f"Running {len(few):,} pilot trials, which are not kept.")
            if run_due_trials(spec, open_folder(spec, few, Path(folder), None), few):
                raise click.Abort
            earlier += open_runs([Path(folder)])
        lines = "\n  ".join(outlay(spec, trials, earlier))
    show(f"Cost and time{', if no agent stops early' * until_settled}:\n  {lines}")
