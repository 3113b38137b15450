"""`nfrspec judge`"""

import asyncio
from collections import Counter
from pathlib import Path

import click

from nfrspec.base.errors import InputError
from nfrspec.base.teardown import with_teardown
from nfrspec.base.terminal import say, show
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.finish import conclude
from nfrspec.record.amendments import JUDGED, judgements
from nfrspec.record.runs import Run
from nfrspec.record.store import StoredRun, exclusive
from nfrspec.rubric.load import load_rubric, parse_rubric
from nfrspec.running.judge import Judge, judging_backend
from nfrspec.scoring.agreement import Agreement, agreements, load_labels
from nfrspec.scoring.score import known_metrics, score


@click.command("judge")
@click.argument("run", type=Path)
@click.option("--rubric", "name", metavar="R", help="Whose questions. Default: the run's own.")
@click.option("--spec", metavar="SPEC", help="Where the backend is. Default: the run's own spec.")
@click.option("--backend", default="judge", metavar="NAME", help="Default: judge.")
@click.option("--labels", type=Path, metavar="FILE", help="A person's answers, to compare with.")
def command(
    run: Path, name: str | None, spec: str | None, backend: str, labels: Path | None
) -> Exit:
    """Have a model answer the rubric's `judged` questions about each trial, and score again."""
    stored = StoredRun(run)
    metrics = known_metrics([Run([stored])])
    rubric = (
        load_rubric(name, metrics) if name else parse_rubric(stored.manifest["rubric"], metrics)
    )
    if not rubric.judged:
        raise InputError(f"the rubric '{rubric.name}' has nothing under `judged`; give --rubric")
    labelled = load_labels(labels, rubric.judged, stored.trials) if labels else {}
    judge = Judge(stored, judging_backend(stored, spec, backend), rubric.judged)
    if judge.backend.model in {trial.model for trial in stored.trials.values()}:
        say(f"warning: {judge.backend.model} judges its own work, and is likely to favour it")
    with exclusive(run):
        asyncio.run(with_teardown(judge.run))
        show(f"{judge.backend.model} gave {judge.answered:,} new answers: {run / JUDGED}")
        for agreement in agreements(labelled, rubric.judged, judgements(run)):
            show(_worded(agreement))
        conclude(score([run], rubric), run, None, None)
    for cause, times in Counter(judge.failures.values()).most_common(3):
        say(f"Unanswered {times:,}: {cause}")
    return Exit.INCOMPLETE if judge.failures else Exit.DONE


def _worded(agreement: Agreement) -> str:
    agreed = agreement.labelled - len(agreement.disputed)
    kappa = "" if agreement.kappa is None else f", Cohen's kappa {agreement.kappa:.2f}"
    return (
        f"{agreement.metric}: the model agrees with {agreed} of {agreement.labelled} labels "
        f"({agreed / agreement.labelled:.0%}{kappa})"
    ) + "".join(f"\n  differs on {trial}" for trial in agreement.disputed)
