"""`nfrspec run`"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import click

from nfrspec.cli import Exit
from nfrspec.commands import junit_option, require_level_option
from nfrspec.errors import InfraError, InputError
from nfrspec.plan import plan, share_of
from nfrspec.record import Trial
from nfrspec.runs import Run
from nfrspec.sitting import Shard, open_folder, sit, unfinished
from nfrspec.spec import Spec, load_spec
from nfrspec.store import MANIFEST, RECORDS, StoredRun, exclusive
from nfrspec.terminal import say, show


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
@click.option("--dry-run", is_flag=True, help="Show the plan, and run nothing.")
@require_level_option
@junit_option
def command(
    spec_name: str,
    out: Path | None,
    settings: Sequence[str],
    agents: Sequence[str],
    scenarios: Sequence[str],
    shard: Shard | None,
    dry_run: bool,
    require_level: int | None,
    junit: Path | None,
) -> Exit:
    """Run SPEC, a path or a bundled name, then score it and write its scorecard."""
    spec = load_spec(spec_name, settings)
    trials = plan(spec, agents, scenarios)
    own = share_of(trials, *shard) if shard else trials
    for note in spec.notes:
        say(note)
    if dry_run:
        _show_plan(spec, trials, own)
        return Exit.DONE
    folder = out or _new_folder(spec.name)
    with exclusive(folder):
        stored = open_folder(spec, trials, folder, shard)
        say(f"{spec.name}: {len(own):,} trials into {folder}" if own else f"{spec.name}: {folder}")
        interrupted = _work(spec, stored, own)
        # Imported late: pandas is slow to load, and a mistake in the spec should show at once.
        from nfrspec.conclusion import conclude
        from nfrspec.scoring import score

        scored = score([folder])
        status = conclude(scored, folder, require_level, junit)
        complete = _is_complete(scored.runs[0], own)
    return Exit.INTERRUPTED if interrupted else status if complete else Exit.INCOMPLETE


def _new_folder(name: str) -> Path:
    stem = f"{name.replace(' ', '-')}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    for number in count(1):
        folder = Path("runs", stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def _work(spec: Spec, stored: StoredRun, trials: Sequence[Trial]) -> bool:
    try:
        return sit(spec, stored, trials)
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


def _show_plan(spec: Spec, trials: Sequence[Trial], own: Sequence[Trial]) -> None:
    from nfrspec.advice import out_of_reach

    show(f"{spec.name}: {len(own):,} trials, phase {spec.phase}, rubric {spec.rubric.name}")
    show(f"  {len({trial.scenario for trial in own})} scenarios, {spec.repeats} repeats")
    for label in ("agent", "condition"):
        for name, number in Counter(getattr(trial, label) for trial in own).items():
            show(f"  {label} {name}: {number:,} trials")
    for warning in out_of_reach(spec, trials):
        say(f"warning: {warning}")
