"""Writes a scorecard's files, and ends a command with its summary."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path

from rich.table import Table
from rich.text import Text

from nfrspec.errors import InputError, Problem, describe
from nfrspec.files import Json, read_text, write_whole
from nfrspec.scorecard.model import build
from nfrspec.scorecard.pages import render
from nfrspec.scorecard.sheets import sheets
from nfrspec.scorecard.words import amount, listing
from nfrspec.scoring import Scored
from nfrspec.terminal import printable, show

CARD = "scorecard.json"
_COLUMNS = 80
_NARROWEST_NAME = 12
_MOST_EXPLAINED = 5


def write_scorecard(scored: Scored, folder: Path) -> Json:
    card = build(scored, folder)
    for name, text in scorecard_files(card, scored):
        write_whole(folder / name, text)
    return card


def scorecard_files(card: Json, scored: Scored) -> Iterator[tuple[str, str]]:
    """Names and contents. The data comes first, so that a faulty template cannot cost it."""
    yield CARD, json.dumps(card, indent=2, allow_nan=False) + "\n"
    yield from sheets(card, scored).items()
    yield from render(card, scored).items()


def scored_from(folder: Path) -> tuple[list[Path], Json, list[Json]]:
    """The runs' folders, the rubric and the attestations that a folder's scorecard names."""
    try:
        card = json.loads(read_text(folder / CARD, max_bytes=1 << 30))
        folders = [folder / each for run in card["runs"] for each in run["folders"]]
        return folders, card["rubric"]["document"], card["attestations"]
    except (ValueError, LookupError, TypeError) as error:
        message = f"not a scorecard ({describe(error)}); `nfrspec score` writes it anew"
        raise InputError(Problem(message, folder / CARD)) from error


def show_summary(card: Json, folder: Path) -> None:
    show_levels(card)
    show("")
    for name in ("scorecard.html", "scorecard.md", CARD, "trials.csv"):
        show(str(folder / name))


def show_levels(card: Json) -> None:
    rows = card["results"]["leaderboard"]
    agents = {row["agent"]: card["agents"][row["agent"]] for row in rows}
    dimensions = list(next(iter(agents.values()))["dimensions"])
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    headings = ["Level", "Passed", *dimensions]
    if len(" ".join(headings)) >= _COLUMNS - _NARROWEST_NAME:
        width = max((_COLUMNS - _NARROWEST_NAME) // len(headings) - 1, 6)
        headings = [heading[:width] for heading in headings]
    room = max(_COLUMNS - len(" ".join(headings)) - 2, _NARROWEST_NAME - 2)
    table.add_column("Agent", overflow="fold", max_width=room)
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    # Of several phases the lowest rate comes last, and so stands.
    rates = {row["agent"]: row["passed"] for row in rows if row["passed"]}
    for name, agent in agents.items():
        capped = agent["measured_level"] > agent["level"]
        level = f"{agent['level']} ({agent['measured_level']})" if capped else agent["level"]
        passed = amount(rates[name]["value"], "flag") if name in rates else "-"
        levels = (agent["dimensions"][dimension]["level"] or "-" for dimension in dimensions)
        table.add_row(*(Text(printable(str(text))) for text in (name, level, passed, *levels)))
    show(table)
    show("")
    for text, names in _remarks(agents).items():
        who = "All" if len(names) == len(agents) > 1 else listing(names)
        show(textwrap.fill(f"{who}: {text}", _COLUMNS - 1, subsequent_indent="  "))


def _remarks(agents: Json) -> dict[str, list[str]]:
    """What to say under the table, and of whom. What holds for several is said once."""
    remarks: dict[str, list[str]] = {}
    for name, agent in list(agents.items())[:_MOST_EXPLAINED]:
        verdict = f"Level {agent['level']}, {agent['level_name']}."
        remarks.setdefault(" ".join([verdict, *agent["blockers"][:1]]), []).append(name)
    for name, agent in agents.items():
        simulated = [f"Simulated ({', '.join(agent['simulated'])})."] if agent["simulated"] else []
        self_reported = ["The evidence is self-reported."] if agent["self_reported"] else []
        others = {stage["version"] for stage in agent["history"]} - {agent["version"]}
        version = [f"Only the version that ran last counts ({agent['version'] or 'unnamed'})."]
        for text in (*(version if others else ()), *agent["cautions"], *self_reported, *simulated):
            remarks.setdefault(text, []).append(name)
    return remarks
