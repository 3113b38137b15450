"""Writes a scorecard's files, and ends a command with its summary."""

import json
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.table import Table
from rich.text import Text

from nfrspec.base.errors import InputError, Problem, describe
from nfrspec.base.files import Json, read_text, write_whole
from nfrspec.base.terminal import printable, show
from nfrspec.record.runs import open_runs
from nfrspec.rubric.load import parse_rubric
from nfrspec.scorecard.csv_files import csv_files
from nfrspec.scorecard.model import build
from nfrspec.scorecard.pages import render
from nfrspec.scorecard.words import amount, listing
from nfrspec.scoring.score import Scored, known_metrics, score, score_runs

CARD = "scorecard.json"
_NARROWEST, _WIDEST = 40, 120
_NARROWEST_NAME = 12
_MOST_EXPLAINED = 5


def write_scorecard(scored: Scored, folder: Path) -> Json:
    card = build(scored, folder)
    for name, text in scorecard_files(card, scored):
        write_whole(folder / name, text)
    return card


def scorecard_files(card: Json, scored: Scored) -> Iterator[tuple[str, Iterable[str]]]:
    """Names and contents. The data comes first, so that a faulty template cannot cost it."""
    yield CARD, json.dumps(card, indent=2, allow_nan=False) + "\n"
    yield from csv_files(card, scored).items()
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


def as_last_scored(folder: Path, live: Sequence[Path] = ()) -> Scored:
    """With the runs, rubric and attestations that the folder's scorecard names, if it has one.

    `live` are the folders to score in place of those runs, and may still be written to.
    """
    if not (folder / CARD).is_file():
        return score(live or [folder], may_be_live=bool(live))
    folders, document, attestations = scored_from(folder)
    runs = open_runs(live or folders, may_be_live=bool(live))
    return score_runs(runs, parse_rubric(document, known_metrics(runs)), attestations)


def show_summary(card: Json, folder: Path) -> None:
    show_levels(card)
    show("")
    for name in ("scorecard.html", "scorecard.md", CARD, "trials.csv"):
        show(str(folder / name))


def show_levels(card: Json) -> None:
    rows = card["results"]["leaderboard"]
    agents = {row["agent"]: card["agents"][row["agent"]] for row in rows}
    # Of several phases the lowest rate comes last, and so stands.
    rates = {row["agent"]: amount(row["passed"]["value"], "flag") for row in rows if row["passed"]}
    columns = {
        "Level": [_level(agent) for agent in agents.values()],
        "Passed": [rates.get(name, "-") for name in agents],
    }
    for name in next(iter(agents.values()))["dimensions"]:
        columns[name] = [
            str(agent["dimensions"][name]["level"] or "-") for agent in agents.values()
        ]
    for part in _side_by_side(list(columns)):
        table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
        room = max(_width() - len(" ".join(part)) - 2, _NARROWEST_NAME - 2)
        table.add_column("Agent", overflow="fold", max_width=room)
        for heading in part:
            table.add_column(Text(printable(heading)), overflow="fold")
        for line in zip(agents, *(columns[heading] for heading in part), strict=True):
            table.add_row(*(Text(printable(text)) for text in line))
        show(table)
        show("")
    _show_kinds(agents)
    for text, names in _remarks(agents).items():
        who = "All" if len(names) == len(agents) > 1 else listing(names)
        show(textwrap.fill(f"{who}: {text}", _width() - 1, subsequent_indent="  "))


def _width() -> int:
    """The terminal's or that of COLUMNS, and 80 without either."""
    return min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)


def _side_by_side(headings: Sequence[str]) -> list[list[str]]:
    """As many as fit beside the agents' names. The others go into a further table."""
    parts: list[list[str]] = [[]]
    for heading in headings:
        if parts[-1] and len(" ".join([*parts[-1], heading])) >= _width() - _NARROWEST_NAME:
            parts.append([])
        parts[-1].append(heading)
    return parts


def _level(verdict: Json) -> str:
    level, measured = verdict["level"], verdict["measured_level"]
    return f"{level} ({measured})" if measured > level else str(level)


def _show_kinds(agents: Json) -> None:
    names = {work["name"] for agent in agents.values() for work in agent["tasks"].values()}
    lines = ["Level by kind of work:"]
    if len(names) == 1:
        show(f"The only kind of work that was tested is {names.pop()}.\n")
        return
    for name, agent in agents.items():
        kinds = (f"{work['name']} {_level(work)}" for work in agent["tasks"].values())
        for number, kind in enumerate(kinds):
            if number and len(lines[-1]) + len(kind) < _width() - 2:
                lines[-1] += f", {kind}"
            else:
                lines.append(f"    {kind}" if number else f"  {name}: {kind}")
    show("\n".join([*lines, ""]))


def _remarks(agents: Json) -> dict[str, list[str]]:
    """What to say under the table, and of whom. What holds for several is said once."""
    remarks: dict[str, list[str]] = {}
    for name, agent in list(agents.items())[:_MOST_EXPLAINED]:
        verdict = f"Level {agent['level']}, {agent['level_name']}."
        remarks.setdefault(" ".join([verdict, *agent["blockers"][:1]]), []).append(name)
    for name, agent in agents.items():
        simulated = [f"Simulated ({', '.join(agent['simulated'])})."] if agent["simulated"] else []
        others = {stage["version"] for stage in agent["history"]} - {agent["version"]}
        version = [f"Only the version that ran last counts ({agent['version'] or 'unnamed'})."]
        for text in (*(version if others else ()), *agent["cautions"], *simulated):
            remarks.setdefault(text, []).append(name)
    return remarks
