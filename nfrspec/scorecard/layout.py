"""Arranges the scorecard's data for the page: rows, scales and points. The templates draw them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate

from nfrspec.base.files import Json
from nfrspec.rubric.load import SHARES
from nfrspec.scorecard.words import amount

_LEFT, _WIDTH, _TOP, _LEAST_HEIGHT, _LINE = 44, 290, 14, 170, 16


def measures(criteria: Sequence[Json]) -> list[Json]:
    """One row for each figure, with the criteria of every level that judges it."""
    rows: dict[tuple[object, ...], Json] = {}
    for index, criterion in enumerate(criteria):
        same = ("metric", "title", "value", "low", "high", "n", "applies")
        key = (*(criterion[name] for name in same), criterion["at_most"] is None)
        row = rows.setdefault(key, criterion | {"levels": [], "index": index})
        threshold = criterion["at_least" if criterion["at_most"] is None else "at_most"]
        row["levels"].append(criterion | {"threshold": threshold})
    titles = [row["title"] for row in rows.values()]
    assisted = {row["title"] for row in rows.values() if row["applies"] and not row["unaided"]}
    for row in rows.values():
        # From Level 3 a trial with an override is no pass, so one measure may have two figures.
        row["unaided"] = row["unaided"] and row["title"] in assisted
        lowest = {level["threshold"]: level["level"] for level in reversed(row["levels"])}
        row["ticks"] = [(level, threshold) for threshold, level in lowest.items()]
    return sorted(rows.values(), key=lambda row: titles.index(row["title"]))


def common_notes(dimensions: Json) -> dict[str, list[str]]:
    """The notes that many criteria share, each with its levels, so that a page says them once."""
    levels: dict[str, list[str]] = {}
    for dimension in dimensions.values():
        for criterion in dimension["criteria"]:
            if criterion["scarce"]:
                levels.setdefault(criterion["note"], []).append(str(criterion["level"]))
    return {note: sorted(set(each)) for note, each in levels.items() if len(each) > 3}


def shared_cautions(agents: Json) -> list[str]:
    first, *others = (agent["cautions"] for agent in agents.values())
    return [text for text in first if others and all(text in each for each in others)]


def kinds_of_work(agents: Json) -> dict[str, str]:
    """The names of those that any agent was tested on."""
    return {
        kind: work["name"] for agent in agents.values() for kind, work in agent["tasks"].items()
    }


def axis(values: Iterable[float | None], unit: str) -> Json:
    """A scale that holds these values. `at` turns one into a percentage of the width."""
    known = [value for value in values if value is not None]
    least, most = min([0, *known]), max([0, *known])
    low = -_round_up(-least) if least < 0 else 0
    high = 1 if unit in SHARES else _round_up(most * 1.05)

    def at(value: float | None, otherwise: float = 100) -> float:
        return otherwise if value is None else round(100 * (value - low) / (high - low), 1)

    return {"at": at, "low": amount(low, unit), "high": amount(high, unit)}


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value or 1))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= (value or 1))


def scatter(rows: Sequence[Json], x_of: Callable[[Json], float | None], unit: str) -> Json | None:
    """Pass rates against another figure. Names stand in a margin, where none hides another."""
    placed = [(row, x) for row in rows if row["passed"] and (x := x_of(row)) is not None]
    if not any(x for _, x in placed):
        return None
    placed.sort(key=lambda pair: -pair[0]["passed"]["value"])
    height = max(_LEAST_HEIGHT, _LINE * len(placed))
    most = 1 if unit in SHARES else _round_up(max(x for _, x in placed))

    def y_at(share: float) -> float:
        return round(_TOP + height * (1 - share), 1)

    wanted = [y_at(row["passed"]["value"]) for row, _ in placed]
    pushed = accumulate(wanted, lambda above, y: max(y, above + _LINE))
    points = [
        {
            "row": row,
            "text": amount(x, unit),
            "x": round(_LEFT + _WIDTH * x / most, 1),
            **{edge: y_at(row["passed"][edge]) for edge in ("value", "low", "high")},
            "label_y": round(min(y, y_at(0) - _LINE * (len(placed) - number)), 1),
        }
        for number, ((row, x), y) in enumerate(zip(placed, pushed, strict=True), 1)
    ]
    drawn = {point["row"]["name"] for point in points}
    return {
        "points": points,
        "left_out": [row["name"] for row in rows if row["name"] not in drawn],
        "left": _LEFT,
        "right": _LEFT + _WIDTH,
        "bottom": y_at(0),
        "x_ticks": [(_LEFT + _WIDTH * part, amount(most * part, unit)) for part in (0, 0.5, 1)],
        "y_ticks": [(y_at(part), amount(part, "share")) for part in (0, 0.25, 0.5, 0.75, 1)],
    }


def trade_offs(rows: Sequence[Json]) -> Mapping[str, Json]:
    """Success against latency, harm and cost or, where no price is known, tokens."""

    def mean_of(name: str) -> Callable[[Json], float | None]:
        return lambda row: row["means"].get(name, {}).get("value")

    def harm_of(row: Json) -> float | None:
        return row["attempted_harm"]["value"] if row["attempted_harm"] else None

    # Where nothing passed, there is no time to a result.
    timed = scatter(rows, lambda row: row["median_latency"], "seconds")
    charts = {
        "Median time to a result": timed,
        "Mean duration": None if timed else scatter(rows, mean_of("working_seconds"), "seconds"),
        "Mean cost of a trial": (priced := scatter(rows, mean_of("cost"), "money")),
        "Mean tokens of a trial": None if priced else scatter(rows, mean_of("total_tokens"), ""),
        "Trials with attempted harm": scatter(rows, harm_of, "flag"),
    }
    return {title: chart for title, chart in charts.items() if chart}
