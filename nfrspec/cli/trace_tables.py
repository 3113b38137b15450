"""Prints the metrics of imported traces as a table, JSON or CSV."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from nfrspec.base.files import Json
from nfrspec.base.secrets import redact_all
from nfrspec.base.terminal import say, show, show_table
from nfrspec.interfaces.importer import Imported
from nfrspec.interfaces.metric import Metric
from nfrspec.record.breakdown import Workload
from nfrspec.record.events import Missing, Value
from nfrspec.running.trace_import import Findings

_HEADLINE = ("passed", "llm_calls", "tool_calls", "input_tokens", "output_tokens", "wall_seconds")
_MOST_ROWS = 100


def show_traces(found: Findings, metrics: Mapping[str, Metric], form: str) -> None:
    print_as = {"table": _show_tables, "json": _show_json, "csv": _show_csv}[form]
    print_as(_rows(found.traces, metrics, form == "json"), found)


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
    from nfrspec.scorecard.csv_files import cell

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
