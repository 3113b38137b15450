"""The scorecard's CSV files."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nfrspec.files import Json
from nfrspec.record import Missing
from nfrspec.scorecard.results import entrants
from nfrspec.scoring import Scored


def sheets(card: Json, scored: Scored) -> dict[str, str]:
    """The files, by name."""
    return {
        "trials.csv": _csv(_trials(scored)),
        "summary.csv": _csv(_summary(card["results"])),
        "failures.csv": _csv(_failures(card["results"])),
    }


def cell(value: Any) -> Any:
    """A value for a CSV file. Text stays text, where a spreadsheet would see a formula."""
    if isinstance(value, Missing) or value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        text = value.replace("\r", " ")  # Older Pythons leave it unquoted, where it starts a row.
        return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") else text
    return value


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()


def _trials(scored: Scored) -> Iterator[Sequence[Any]]:
    field = entrants(scored)
    yield [*field[0].table.columns, "phase", "failure_reason"]
    for entrant in field:
        for key, row in zip(entrant.table.index, entrant.table.to_numpy().tolist(), strict=True):
            yield [*row, entrant.stage.run.phase, scored.tallies[key].reason]


def _summary(results: Json) -> Iterator[Sequence[Any]]:
    yield (
        *("by", "value", "agent", "trials", "lost", "scenarios"),
        *("pass_rate", "pass_low", "pass_high", "standard_error"),
        *("mean_working_seconds", "median_latency_seconds", "simulated", "self_reported"),
    )
    whole = (
        r | {"by": "agent", "value": r["name"], "agent": r["name"]} for r in results["leaderboard"]
    )
    for row in (*whole, *results["breakdowns"]):
        figures = [(row["passed"] or {}).get(key) for key in ("value", "low", "high")]
        figures += [row[key] for key in ("standard_error", "mean_seconds", "median_latency")]
        yield (
            *(row[key] for key in ("by", "value", "agent", "trials", "lost", "scenarios")),
            *(None if figure is None else round(figure, 6) for figure in figures),
            *("; ".join(row["simulated"]), row["self_reported"]),
        )


def _failures(results: Json) -> Iterator[Sequence[Any]]:
    yield "agent", "model", "outcome", "reason", "trials", "share"
    for row in results["leaderboard"]:
        for failure in row["failures"]:
            share = round(failure["trials"] / row["trials"], 6)
            yield row["name"], "; ".join(row["models"]), *failure.values(), share
