"""The scorecard's CSV files."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nfrspec.base.files import Json
from nfrspec.base.terminal import printable
from nfrspec.interfaces.metric import LABELS
from nfrspec.record.events import Missing
from nfrspec.scorecard.results import entrants
from nfrspec.scoring.score import Scored
from nfrspec.scoring.trial_summary import TrialSummary

_ROWS_AT_A_TIME = 1_000


def csv_files(card: Json, scored: Scored) -> dict[str, Iterable[str]]:
    """The files, by name, each whole or in pieces."""
    return {
        "trials.csv": _trials(scored),
        "summary.csv": _csv(_summary(card["results"])),
        "failures.csv": _csv(_failures(card["results"], scored)),
    }


def cell(value: Any) -> Any:
    """A value for a CSV file. Text stays text, where a spreadsheet would see a formula."""
    if isinstance(value, Missing) or value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        text = printable(value.replace("\r", " "))
        return f"'{text}" if text.lstrip()[:1] in ("=", "+", "-", "@") else text
    return value


def _csv(rows: Iterable[Sequence[Any]]) -> str:
    return _lines(map(cell, row) for row in rows)


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _trials(scored: Scored) -> Iterator[str]:
    """Piece by piece, since the whole may be larger than all else in memory."""
    names = [*LABELS, *scored.rubric.metrics]
    yield _csv([[*names, "phase", "failure_reason", "attempts"]])
    for entrant in entrants(scored):
        keys, columns = entrant.table.index, [entrant.table[name].to_numpy() for name in names]
        for start in range(0, len(keys), _ROWS_AT_A_TIME):
            part, phase = slice(start, start + _ROWS_AT_A_TIME), entrant.stage.run.phase
            summaries = map(scored.summaries.__getitem__, keys[part])
            last = zip(*((phase, each.reason, each.attempts) for each in summaries), strict=True)
            cells = (*(column[part].tolist() for column in columns), *last)
            yield _lines(zip(*map(_cells, cells), strict=True))


def _cells(values: Sequence[Any]) -> list[Any]:
    """A column holds the same few objects over and over."""
    ids = list(map(id, values))
    found = {key: cell(value) for key, value in dict(zip(ids, values, strict=True)).items()}
    return list(map(found.__getitem__, ids))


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


def _failures(results: Json, scored: Scored) -> Iterator[Sequence[Any]]:
    yield "agent", "model", "outcome", "reason", "trials", "share", "category"
    tables = {entrant.name: entrant.table for entrant in entrants(scored)}
    for row in results["leaderboard"]:
        outcomes = tables[row["name"]]["outcome"]
        reasons = Counter(
            (outcome or "unfinished", _whole(summary := scored.summaries[key]), summary.reason)
            for key, outcome in zip(outcomes.index, outcomes.tolist(), strict=True)
            if outcome != "passed"
        )
        for (outcome, reason, category), trials in reasons.most_common():
            share = round(trials / row["trials"], 6)
            yield row["name"], "; ".join(row["models"]), outcome, reason, trials, share, category


def _whole(summary: TrialSummary) -> str:
    if summary.detail.strip().startswith(summary.reason):
        return summary.detail
    return ": ".join(filter(None, [summary.reason, summary.detail]))
