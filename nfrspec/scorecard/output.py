"""Writes a scorecard's files, and ends a command with its summary."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text

from nfrspec.files import Json, write_whole
from nfrspec.record import Missing
from nfrspec.scorecard.model import build
from nfrspec.scoring import Scored
from nfrspec.terminal import printable, show


def write_scorecard(scored: Scored, folder: Path) -> Json:
    card = build(scored)
    write_whole(folder / "scorecard.json", json.dumps(card, indent=2, allow_nan=False) + "\n")
    write_whole(folder / "trials.csv", _trials_csv(scored))
    return card


def show_summary(card: Json, folder: Path) -> None:
    table = Table("Agent", "Level", "Measured", "What blocks the next level", box=None)
    for name, agent in card["agents"].items():
        cells = (name, agent["level"], agent["measured_level"], "; ".join(agent["blockers"]))
        table.add_row(*(Text(printable(str(cell))) for cell in cells))
    show(table)
    show(f"\n{folder / 'scorecard.json'}")


def _trials_csv(scored: Scored) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    tables = [standing.table for standing in scored.agents.values()]
    writer.writerow(tables[0].columns)
    for table in tables:
        writer.writerows(map(cell, row) for row in table.itertuples(index=False))
    return text.getvalue()


def cell(value: Any) -> Any:
    """A value for a CSV file. Text stays text, where a spreadsheet would see a formula."""
    if isinstance(value, Missing) or value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str) and value.lstrip()[:1] in ("=", "+", "-", "@"):
        return f"'{value}"
    return value
