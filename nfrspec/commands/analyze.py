"""`nfrspec analyze`"""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from nfrspec.cli import Exit
from nfrspec.errors import InputError, Problem, unknown
from nfrspec.files import Json, tracking_inputs
from nfrspec.importing import Findings, Imported, Importer, digest_of_notes, import_paths
from nfrspec.manifest import describe_metrics
from nfrspec.metrics import Metric
from nfrspec.record import Measures, Missing, ModelCall, Record, Value
from nfrspec.registry import Registry
from nfrspec.secrets import redact_all
from nfrspec.store import (
    MANIFEST,
    RECORDS,
    WHOLE_RUN,
    Journal,
    StoredRun,
    create_run,
    exclusive,
    export,
    read_manifest,
)
from nfrspec.terminal import say, show, show_table
from nfrspec.workload import Workload

_HEADLINE = ("passed", "llm_calls", "tool_calls", "input_tokens", "output_tokens", "wall_seconds")
_MOST_ROWS = 100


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
        found.traces = _with_windows(found.traces, windows)
    _SHOW[form](_rows(found.traces, metrics, form == "json"), found)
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
            hashes = {f"{n}: {path.name}": sha for n, (path, sha) in enumerate(inputs.items(), 1)}
            manifest = {"inputs": hashes, "notes": notes}
            _write_run(out, found, manifest, metrics, rubric, form == "table")
            if tool:
                _export(out, found.traces, exports[tool])
    found.problems.raise_if_any()
    return Exit.DONE


def _with_windows(traces: Sequence[Imported], windows: Mapping[str, int]) -> list[Imported]:
    models = {call.model for trace in traces for call in trace.record.model_calls}
    if strangers := windows.keys() - models - {""}:
        raise InputError(
            *(Problem(unknown("model", m, models), "--context-window") for m in strangers)
        )

    def sized(record: Record) -> Record:
        events = (
            replace(e, context_window=windows.get(e.model, windows.get("")))
            if isinstance(e, ModelCall)
            else e
            for e in record.events
        )
        return replace(record, events=tuple(events))

    return [replace(trace, record=sized(trace.record)) for trace in traces]


def _rows(traces: Sequence[Imported], metrics: Mapping[str, Metric], whole: bool) -> list[Json]:
    recorded = {name for trace in traces for name in trace.record.measures}
    names = [name for name, metric in metrics.items() if metric.compute or name in recorded]
    chosen = [metrics[name] for name in dict.fromkeys([*_HEADLINE, *names]) if name in metrics]
    rows = []
    for trace in traces:
        record, trial = trace.record, trace.record.trial
        row: Json = {"id": trace.id, "agent": trial.agent, "scenario": trial.scenario}
        row |= {"model": trial.model or None, "outcome": record.outcome}
        row |= {metric.name: _known(metric.of(record)) for metric in chosen}
        row |= {"evidence": record.evidence, "file": trace.source, "notes": list(trace.notes)}
        if whole:
            work = Workload(record)
            row |= {"tools": work.by_tool(), "tasks": work.by_task()}
            row["distributions"] = work.distributions()
        rows.append(row)
    return rows


def _known(value: Value) -> float | None:
    return None if isinstance(value, Missing) or not math.isfinite(value) else value


def _figure_rows(found: Findings) -> list[Json]:
    return [
        {"file": file} | {name: _known(value) for name, value in values.items()}
        for file, values in found.figures.items()
    ]


def _show_json(rows: list[Json], found: Findings) -> None:
    errors = [str(problem) for problem in found.problems]
    document = {"traces": rows, "scrapes": _figure_rows(found), "errors": errors}
    show(json.dumps(redact_all(document), indent=2))


def _show_csv(rows: list[Json], found: Findings) -> None:
    from nfrspec.scorecard.sheets import cell

    rows = [row | {"notes": " ".join(row["notes"])} for row in rows] + _figure_rows(found)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns := list({name: None for row in rows for name in row}))
    writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
    show(text.getvalue().removesuffix("\n"))


def _show_tables(rows: list[Json], found: Findings) -> None:
    agents = list(dict.fromkeys(row["agent"] for row in rows))
    if len(agents) > 1:
        _show_side_by_side(rows, agents)
    elif len(rows) > 1:
        cells = (
            [row["scenario"][:40], row["id"][:8], *(_text(row.get(name)) for name in _HEADLINE)]
            for row in rows[:_MOST_ROWS]
        )
        show_table(["scenario", "trace", *_HEADLINE], cells)
        shown = f"{_MOST_ROWS} of {len(rows):,} traces are shown. " if rows[_MOST_ROWS:] else ""
        say(f"{shown}A dash is unknown. --format json or csv gives every metric and note.")
    for row in [*(rows if len(rows) == 1 else ()), *_figure_rows(found)]:
        numbers = {k: v for k, v in row.items() if k in _HEADLINE or isinstance(v, int | float)}
        title = [row["scenario"][:60], row["id"]] if "id" in row else [row["file"], ""]
        show_table(title, ([name, _text(value)] for name, value in numbers.items()))


def _show_side_by_side(rows: list[Json], agents: list[str]) -> None:
    scenarios: dict[str, dict[str, list[Json]]] = {}
    for row in rows:
        scenarios.setdefault(row["scenario"], {a: [] for a in agents})[row["agent"]].append(row)
    if not any(sum(map(bool, sides.values())) > 1 for sides in scenarios.values()):
        say("The folders share no scenario, so they may not have done the same work.")
        scenarios = {"all": {a: [row for row in rows if row["agent"] == a] for a in agents}}
    lines = []
    for scenario, sides in list(scenarios.items())[:_MOST_ROWS]:
        lines.append([scenario[:40], "traces", *(f"{len(own):,}" for own in sides.values())])
        for name in _HEADLINE:
            lines.append(["", name, *(_mean([r.get(name) for r in own]) for own in sides.values())])
    show_table(["scenario", "metric", *agents], lines)
    if len(scenarios) > _MOST_ROWS:
        say(f"{_MOST_ROWS} of {len(scenarios):,} scenarios are shown.")
    say("A dash is unknown, and several traces give a mean. --format csv has every metric.")


def _mean(values: Sequence[Any]) -> str:
    known = [value for value in values if value is not None]
    if len(values) == 1 or not known:
        return _text(known[0] if known else None)
    return _text(fmean(known)) + (f" (n={len(known)})" if len(known) < len(values) else "")


def _text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "-", True: "yes", False: "no"}[value]
    return f"{value:,.3f}".rstrip("0").rstrip(".") if value >= 1 else f"{value:.3g}"


_SHOW = {"table": _show_tables, "json": _show_json, "csv": _show_csv}


def _write_run(
    folder: Path,
    found: Findings,
    manifest: Json,
    metrics: Mapping[str, Metric],
    rubric_name: str,
    with_summary: bool,
) -> None:
    # Imported late: pandas is slow to load.
    from nfrspec.conclusion import conclude
    from nfrspec.rubric import load_rubric
    from nfrspec.scorecard.output import write_scorecard
    from nfrspec.scoring import score

    records = [trace.record for trace in found.traces]
    manifest |= {
        "name": "traces",
        "phase": "replay",  # Nothing shows where a trace was made, so it claims the least.
        "rubric": load_rubric(rubric_name, metrics).document,
        "agents": list(dict.fromkeys(record.trial.agent for record in records)),
        "metrics": describe_metrics(metrics.values()),
        "imported": True,
    }
    with exclusive(folder):
        taken = (folder / MANIFEST).exists() or (folder / RECORDS).exists()
        if taken and not read_manifest(folder).get("imported"):
            raise InputError(Problem("this folder holds a run; give another --out", folder))
        create_run(folder, manifest, records)
        journal = Journal(StoredRun(folder))
        for values in found.figures.values():
            journal.append(WHOLE_RUN, 0, Measures(values))
        journal.close()
        if with_summary:
            conclude(score([folder]), folder, None, None)
        else:
            write_scorecard(score([folder]), folder)


def _export(
    folder: Path, traces: Sequence[Imported], write: Callable[[Record], Mapping[str, str]]
) -> None:
    taken: Counter[str] = Counter()
    for trace in traces:
        trial = trace.record.trial
        name = re.sub(r"[^\w.@+-]", "_", trial.scenario)[:60]
        taken[key := f"{trial.agent}/{name.lower()}"] += 1
        place = f"{name}/{taken[key]}" if taken[key] > 1 else name
        export(
            folder, trial, {f"{place}/{file}": text for file, text in write(trace.record).items()}
        )
    say(f"Exported {len(traces):,} into {folder / 'answers'}")
