"""`nfrspec show`"""

import json
from pathlib import Path

import click

from nfrspec.base.terminal import show
from nfrspec.cli.narration import narrate
from nfrspec.record.runs import open_runs
from nfrspec.record.timeline import find_trial, timeline


@click.command("show")
@click.argument("folder", type=Path, metavar="RUN")
@click.argument("trial")
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text."
)
def command(folder: Path, trial: str, form: str) -> None:
    """Print one trial, whole: its goal, conversation, actions and verdict.

    TRIAL is its id, agent|scenario|condition|repeat, or a part that only one id holds.
    """
    (run,) = open_runs([folder])
    (record,) = run.records([find_trial(run, trial)])
    whole = timeline(run, record)
    if form == "json":  # An unbounded score is no number in JSON.
        whole = json.loads(json.dumps(whole), parse_constant=lambda _: None)
    show(json.dumps(whole, indent=2) if form == "json" else "\n".join(narrate(whole)))
