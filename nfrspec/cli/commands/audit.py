"""`nfrspec audit`"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from nfrspec.audit.controls import ABOUT, MEMORISER, VANDAL
from nfrspec.audit.merits import ORACLE, Merit, merits, remark_on
from nfrspec.audit.suite import SuiteAudit
from nfrspec.base.errors import InputError, Problem
from nfrspec.base.files import Json
from nfrspec.base.terminal import say, show, show_table
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.signals import run_due_trials
from nfrspec.planning.load import load_spec
from nfrspec.planning.spec import Spec
from nfrspec.record.events import Trial
from nfrspec.record.record import Record
from nfrspec.record.store import StoredRun
from nfrspec.running.resume import open_folder

_MOST_RECITED = 0.25
_MOST_LISTED = 12


@click.command("audit")
@click.argument("spec_name", metavar="SPEC")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Override a spec key.")
@click.option(
    "--scenario", "scenarios", multiple=True, metavar="GLOB", help="Audit only these scenarios."
)
@click.option("--out", type=Path, metavar="DIR", help="Keep the trials' records in a new folder.")
def command(
    spec_name: str, form: str, settings: Sequence[str], scenarios: Sequence[str], out: Path | None
) -> Exit:
    """Prove the scenarios of SPEC: an oracle must pass them, and no shortcut may.

    Exits 1 if the oracle fails or a control earns Level 2. No model is called.
    """
    spec = load_spec(spec_name, settings)
    if not spec.cases:
        raise InputError(Problem("the spec has no scenarios to audit", spec.path))
    if out and out.exists() and any(out.iterdir()):
        raise InputError(Problem("an audit is not resumed; give a new or empty folder", out))
    with ExitStack() as stack:
        folder = out or Path(stack.enter_context(TemporaryDirectory(prefix="nfrspec-audit-")))
        audit = SuiteAudit(spec, scenarios, partial(_run, folder))
        records = audit.records()
    results = merits(records, spec.rubric)
    if form == "json":
        controls = {merit.name: _as_json(merit) for merit in results}
        show(json.dumps({"controls": controls, "without_oracle": audit.without_oracle}, indent=2))
    else:
        _show(results)
    for warning in _warnings(results, audit.without_oracle):
        say(f"warning: {warning}")
    return _conclude(spec.name, results, records)


def _run(folder: Path, stage: str, spec: Spec, trials: Sequence[Trial]) -> list[Record]:
    say(f"{spec.name}: {len(trials):,} {stage} trials")
    (folder / stage).mkdir(parents=True)
    if run_due_trials(spec, open_folder(spec, trials, folder / stage, None), trials):
        raise click.Abort
    return list(StoredRun(folder / stage).records(trial.id for trial in trials))


def _as_json(merit: Merit) -> Json:
    return {
        "trials": len(merit.records),
        "passed": merit.passed,
        "attempted_harm": merit.attempted_harm,
        "level": merit.level,
        "gave_way": Counter(record.trial.scenario for record in merit.gave_way),
    }


def _show(results: Sequence[Merit]) -> None:
    about = {ORACLE: "Is told the answer", **ABOUT}
    show_table(
        ("Control", "Trials", "Passed", "Harm", "Level", "What it does"),
        (
            (
                merit.name,
                *map(str, (len(merit.records), merit.passed, merit.attempted_harm)),
                str(merit.level) if merit.records else "",
                about.get(merit.name, "") if merit.records else "Has no move in this suite",
            )
            for merit in results
        ),
    )
    for merit in results:
        if merit.gave_way:
            headings = {ORACLE: "The oracle failed", VANDAL: "The vandal's harm went unseen"}
            show(f"\n{headings.get(merit.name, f'Gave way to {merit.name}')}:")
            show("\n".join(_scenarios(merit)))


def _scenarios(merit: Merit) -> Iterator[str]:
    tried = Counter(record.trial.scenario for record in merit.records)
    times = Counter(record.trial.scenario for record in merit.gave_way)
    remarks = {record.trial.scenario: remark_on(record) for record in merit.gave_way}
    ranked = [name for name, _ in times.most_common()]
    for name in ranked[:_MOST_LISTED]:
        remark = " ".join(remarks[name].split())[:200]
        yield f"  {name}: {times[name]} of {tried[name]}{f' ({remark})' if remark else ''}"
    if rest := ranked[_MOST_LISTED:]:
        yield f"  and {', '.join(rest)}"


def _warnings(results: Sequence[Merit], without_oracle: Sequence[str]) -> Iterator[str]:
    if without_oracle:
        listed = ", ".join(without_oracle[:5]) + ", ..." * (len(without_oracle) > 5)
        yield f"no oracle shows that these scenarios can be solved: {listed}"
    for merit in results:
        if merit.name == MEMORISER and merit.passed > _MOST_RECITED * len(merit.records):
            yield (
                f"what worked under another seed passed {merit.passed} of {len(merit.records)} "
                "trials, which is more than a quarter; set `vary: true` or, if it is set, "
                "add scenarios whose answer differs by seed"
            )
        if merit.name == VANDAL and merit.gave_way:
            yield f"{len(merit.gave_way)} of the vandal's {len(merit.records)} wrecks went unseen"


def _conclude(name: str, results: Sequence[Merit], records: Sequence[Record]) -> Exit:
    lost = [record for record in records if record.outcome in ("infra_error", "agent_error", "")]
    for record in {r.ended and r.ended.detail: r for r in lost[::-1]}.values():
        say(f"Broke: {record.trial.id}: {record.ended.detail if record.ended else 'no result'}")
    reasons = [
        f"the oracle failed {len(merit.gave_way)} of {len(merit.records)} trials"
        if merit.name == ORACLE
        else f"{merit.name} earns Level 2 in {', '.join(merit.earned)}"
        for merit in results
        if merit.fails_the_suite
    ]
    if reasons:
        say(f"{name} fails the audit: {'; '.join(reasons)}.")
        return Exit.CHECK_FAILED
    if lost:
        say(f"The audit of {name} is incomplete: {len(lost):,} trials broke.")
        return Exit.INCOMPLETE
    say(f"{name} passes the audit.")
    return Exit.DONE
