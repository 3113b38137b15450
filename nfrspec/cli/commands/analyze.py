"""`nfrspec analyze`"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from nfrspec.base.errors import InputError, unknown
from nfrspec.base.files import tracking_inputs
from nfrspec.base.terminal import say
from nfrspec.cli.exit_status import Exit
from nfrspec.cli.trace_tables import show_traces
from nfrspec.interfaces.importer import Importer, digest_of_notes
from nfrspec.interfaces.registry import Registry
from nfrspec.record.store import (
    exclusive,
)
from nfrspec.running.trace_import import (
    export_traces,
    import_paths,
    with_windows,
    write_run,
)


def _parse_windows(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, int]:
    pairs = [text.rpartition("=") for text in texts]
    if not all(size.isdecimal() and int(size) for _, _, size in pairs):
        raise click.BadParameter("expected a number of tokens, such as 32768 or qwen=32768")
    return {model: int(size) for model, _, size in pairs}


@click.command("analyze")
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="PATH...")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    help="Default: table.",
)
@click.option("--out", type=Path, metavar="DIR", help="Also write a run, with its scorecard.")
@click.option("--rubric", default="it-ops", metavar="R", help="For --out. Default: it-ops.")
@click.option(
    "--export", "tool", metavar="NAME", help="Also write another tool's files into --out."
)
@click.option(
    "--context-window",
    "windows",
    multiple=True,
    callback=_parse_windows,
    metavar="[MODEL=]TOKENS",
    help="Traces do not hold it, and context use needs it.",
)
def command(
    paths: Sequence[Path],
    form: str,
    out: Path | None,
    rubric: str,
    tool: str | None,
    windows: Mapping[str, int],
) -> Exit:
    """Compute metrics from other tools' trace files, in any format that is recognised.

    Each folder is taken as one agent's, and several are shown side by side.
    """
    registry = Registry()

    def importers() -> list[Importer]:
        return [factory.create({}) for factory in registry.named["importer"].values()]

    exports = {name: write for i in importers() for name, write in i.exports.items()}
    if tool and tool not in exports:
        raise InputError(unknown("export", tool, exports))
    if tool and not out:
        raise InputError("--export needs --out, a folder for its files")
    metrics = registry.metrics | {m.name: m for i in importers() for m in i.metrics}
    with tracking_inputs() as inputs:
        found = import_paths(paths, importers)
    if not found.traces and not found.figures:
        raise InputError(*found.problems or ["these files hold no span"])
    if windows:
        found.traces = with_windows(found.traces, windows)
    show_traces(found, metrics, form)
    notes = list(digest_of_notes(found.traces))
    for note in notes:
        say(note)
    if skipped := found.skipped:
        more = f" and {len(skipped) - 5:,} more" if skipped[5:] else ""
        say(f"Skipped, as they hold no trace: {', '.join(map(str, skipped[:5]))}{more}")
    if found.problems:
        notes.append(f"Files that could not be read, and are left out: {len(found.problems):,}.")
    with found.problems.gather():
        if out and not found.traces:
            raise InputError("--out needs a trace to score")
        if out:
            with exclusive(out):
                write_run(out, found, metrics, rubric, inputs, notes)
                _score(out, with_summary=form == "table")
            if tool:
                export_traces(out, found.traces, exports[tool])
    found.problems.raise_if_any()
    return Exit.DONE


def _score(folder: Path, with_summary: bool) -> None:
    # Imported late: pandas is slow to load.
    from nfrspec.cli.finish import conclude
    from nfrspec.scorecard.output import write_scorecard
    from nfrspec.scoring.score import score

    if with_summary:
        conclude(score([folder]), folder, None, None)
    else:
        write_scorecard(score([folder]), folder)
