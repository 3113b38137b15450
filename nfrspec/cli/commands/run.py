"""`nfrspec run`"""

import gc
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nfrspec.base.bundled import bundled
from nfrspec.base.errors import InfraError, InputError, Problem, unknown
from nfrspec.base.terminal import say
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.options import Required, junit_option, names_kind, require_level_option
from nfrspec.cli.signals import run_due_trials
from nfrspec.planning.load import load_spec
from nfrspec.planning.plan import plan, share_of
from nfrspec.planning.spec import Spec
from nfrspec.record.choices import kind_of
from nfrspec.record.events import Trial
from nfrspec.record.runs import Run
from nfrspec.record.store import MANIFEST, RECORDS, StoredRun, exclusive
from nfrspec.running.resume import Shard, open_folder, unfinished, with_stored_seed

if TYPE_CHECKING:
    from nfrspec.scoring.score import Scored


def _parse_shard(_: click.Context, __: click.Parameter, text: str | None) -> Shard | None:
    if text is None:
        return None
    if (match := re.fullmatch(r"(\d+)/(\d+)", text)) and 1 <= int(match[1]) <= int(match[2]):
        return int(match[1]), int(match[2])
    raise click.BadParameter("expected I/N with I from 1 to N, such as 2/4")


@click.command("run")
@click.argument("spec_name", metavar="SPEC")
@click.option("--out", type=Path, metavar="DIR", help="The run's folder. The same one resumes.")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Override a spec key.")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Run only these agents.")
@click.option(
    "--scenario", "scenarios", multiple=True, metavar="GLOB", help="And only these scenarios."
)
@click.option("--shard", callback=_parse_shard, metavar="I/N", help="Run one part of N.")
@click.option("--until-settled", is_flag=True, help="Stop each agent once its levels are settled.")
@click.option(
    "--dry-run", is_flag=True, help="Show the plan and what it can award, and run nothing."
)
@click.option(
    "--rate",
    "rates",
    multiple=True,
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="With --dry-run: a true pass rate to give the chances for, such as 0.85.",
)
@click.option(
    "--like",
    multiple=True,
    type=Path,
    metavar="DIR",
    help="With --dry-run: an earlier run, from which to estimate cost and time.",
)
@click.option(
    "--pilot",
    default=0,
    type=click.IntRange(0),
    metavar="N",
    help="With --dry-run: really run N trials of each agent, to estimate cost and time.",
)
@require_level_option
@junit_option
def command(
    spec_name: str,
    out: Path | None,
    settings: Sequence[str],
    agents: Sequence[str],
    scenarios: Sequence[str],
    shard: Shard | None,
    until_settled: bool,
    dry_run: bool,
    rates: Sequence[float],
    like: Sequence[Path],
    pilot: int,
    require_level: Required,
    junit: Path | None,
) -> Exit:
    """Run SPEC, a path or a bundled name, then score it and write its scorecard."""
    if until_settled and shard:
        raise click.UsageError("--until-settled needs all of an agent's trials, so no --shard")
    if (rates or like or pilot) and not dry_run:
        raise click.UsageError("--rate, --like and --pilot go with --dry-run")
    spec = with_stored_seed(load_spec(spec_name, settings), out)
    trials = plan(spec, agents, scenarios)
    own = share_of(trials, *shard) if shard else trials
    for note in spec.notes:
        say(note)
    _check(spec, trials, require_level)
    if dry_run:
        from nfrspec.cli.dry_run import show_chances, show_outlay, show_plan

        show_plan(spec, trials, own)
        if own:
            show_chances(spec, trials, rates, until_settled)
            show_outlay(spec, own, like, pilot, until_settled)
        return Exit.DONE
    folder = out or _new_folder(spec.name)
    with exclusive(folder):
        stored = open_folder(spec, trials, folder, shard, until_settled)
        size = f"{'up to ' * until_settled}{len(own):,} trials into " * bool(own)
        say(f"{spec.name}: {size}{folder}")
        interrupted = _work(spec, stored, own, until_settled)
        del stored, trials, own  # Scoring reads them anew, and a large run has no room for both.
        gc.collect()  # The runner's callbacks form a cycle, which still holds them.
        # Imported late: pandas is slow to load, and a mistake in the spec should show at once.
        from nfrspec.cli.finish import conclude
        from nfrspec.scoring.score import score

        scored = score([folder])
        status = conclude(scored, folder, require_level, junit, spec)
        complete = _is_complete(scored.runs[0], _owed(scored, shard, until_settled))
    return Exit.INTERRUPTED if interrupted else status if complete else Exit.INCOMPLETE


def _check(spec: Spec, trials: Sequence[Trial], required: Required) -> None:
    """Say what is amiss before any trial is paid for."""
    offered = {kind_of(case.domain_name, case.scenario.task) for case in spec.cases.values()}
    for pattern in required if trials else ():
        if pattern and not any(names_kind(pattern, kind) for kind in offered):
            raise InputError(Problem(unknown("kind of work", pattern, offered), "--require-level"))
    paid = (trial for trial in trials if not spec.contenders[trial.agent].agent.model_free)
    for caveat, number in Counter(spec.cases[t.scenario].scenario.caveat for t in paid).items():
        if caveat:
            say(f"warning: {number:,} of the trials may go ungraded: {caveat}")
    if "rubric" in spec.document and spec.document["rubric"] not in bundled("specs/rubrics"):
        from nfrspec.audit.rubric_checks import doubts

        for doubt in dict.fromkeys(doubts(spec.rubric)):
            say(f"warning: {doubt}")


def _new_folder(name: str) -> Path:
    stem = f"{name.replace(' ', '-')}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    for number in count(1):
        folder = Path("runs", stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def _work(spec: Spec, stored: StoredRun, trials: Sequence[Trial], until_settled: bool) -> bool:
    try:
        return run_due_trials(spec, stored, trials, until_settled)
    except InfraError as error:
        say(f"error: {error}")
        return False
    except InputError:
        if not StoredRun(stored.folder).outcomes:  # Refused before the first trial.
            for name in (MANIFEST, RECORDS):
                (stored.folder / name).unlink()
            with suppress(OSError):
                stored.folder.rmdir()
        raise
    except OSError as error:
        resume = f"The results so far are safe; resume with --out {stored.folder}"
        raise InfraError(f"{error.strerror or error}. {resume}") from error


def _owed(scored: "Scored", shard: Shard | None, until_settled: bool) -> list[Trial]:
    """The trials that this command had to run."""
    trials = [trial for trial in scored.runs[0].trials.values() if not trial.imported]
    if not until_settled:
        return share_of(trials, *shard) if shard else trials
    due = {trial.id for each in scored.agents.values() for trial in each.history[-1].due}
    return [trial for trial in trials if trial.id in due or trial.id in scored.homes]


def _is_complete(run: Run, trials: Sequence[Trial]) -> bool:
    if not (left := unfinished(run.outcomes, trials)):
        return True
    records = run.records(trial.id for trial in left)
    causes = Counter(record.ended.detail for record in records if record.ended)
    for cause, times in causes.most_common(3):
        say(f"Lost {times:,}: {cause}")
    resume = f"Resume with --out {run.folders[0]}"
    say(f"{len(left):,} of {len(trials):,} trials have no result. {resume}")
    return False
