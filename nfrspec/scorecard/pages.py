"""Renders a scorecard as HTML and Markdown."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jinja2 import Environment
from markupsafe import Markup

from nfrspec.base.errors import InputError, describe
from nfrspec.base.files import Json
from nfrspec.record.amendments import judged_key, judgements
from nfrspec.record.runs import Run
from nfrspec.scorecard import words
from nfrspec.scorecard.addresses import trial_address
from nfrspec.scorecard.cautions import unevenness
from nfrspec.scorecard.examples import most_telling, scenario_grid
from nfrspec.scorecard.results import entrants
from nfrspec.scorecard.templates import Own, templates
from nfrspec.scoring.score import Scored

LARGEST_PAGE = 4_500_000
_ROOM_FOR_TIMELINES = 2_400_000
_MOST_TRIALS = 2_000  # Those without room for their timeline get a line.


def render(card: Json, scored: Scored) -> dict[str, str]:
    """The pages, by file name."""
    context = _context(card, scored)
    with _own_templates(scored) as own:
        markdown = templates(own, html=False).get_template("scorecard.md").render(context)
        page = templates(own).get_template("scorecard.html")
        keys = most_telling(entrants(scored), scored)
        shown = _entries(keys[:_MOST_TRIALS], scored)
        # The steps of a large run's trials are a sample in any case.
        room = _ROOM_FOR_TIMELINES // 2 if keys[_MOST_TRIALS:] else _ROOM_FOR_TIMELINES
        _add_timelines(shown, templates(own), scored, room)
        while True:
            html = page.render(context | _links(shown, scored))
            if len(html.encode()) <= LARGEST_PAGE or not shown:
                return {"scorecard.html": html, "scorecard.md": re.sub(r"\n{3,}", "\n\n", markdown)}
            shown = shown[: len(shown) // 2]


def render_for_viewer(card: Json, scored: Scored, path: str) -> str:
    """The page without trials. Its links lead to those that the viewer has under `path`."""
    every = _entries(most_telling(entrants(scored), scored), scored)
    entries = [entry | {"href": path + entry["address"]} for entry in every]
    context = _context(card, scored) | _links(entries, scored)
    with _own_templates(scored) as own:
        page = templates(own).get_template("scorecard.html")
        return page.render(context | {"viewer": path, "groups": {}, "shown": 0})


def _context(card: Json, scored: Scored) -> Json:
    field = entrants(scored)
    grid = scenario_grid(field, scored)
    return {
        "card": card,
        "logo": scored.runs[-1].manifest.get("report", {}).get("logo"),
        "grid": grid,
        "tallies": {row["trial"].scenario: row["cells"] for row in grid},
        "rules": words.rules(scored.rubric),
        "uneven": unevenness(field),
        "viewer": "",
    }


@contextmanager
def _own_templates(scored: Scored) -> Iterator[Own]:
    """What breaks inside the block is taken to be their fault, if the run has any."""
    own = scored.runs[-1].manifest.get("report", {}).get("templates", {})
    try:
        yield tuple(own.items())
    except Exception as error:
        if not own:
            raise
        advice = "Mend them, and run again with the same --out: no finished trial is repeated."
        raise InputError(f"cannot render {', '.join(own)}: {describe(error)}\n{advice}") from error


def _entries(keys: Sequence[str], scored: Scored) -> list[Json]:
    """One for each of these trials, in the same order. `number` tells the planned order."""
    entries = dict.fromkeys(keys, Json())
    columns = ["outcome", "attempted_harm"]
    rows = ((e.name, *row) for e in entrants(scored) for row in e.table[columns].itertuples())
    for number, (owner, key, outcome, harm) in enumerate(rows, 1):
        if key in entries:
            trial, summary = scored.homes[key][1], scored.summaries[key]
            place = trial_address(trial, owner)
            entries[key] = {
                **{"key": key, "number": number, "owner": owner, "trial": trial},
                **{"address": place, "href": f"#{place}", "html": "", "outcome": outcome},
                **{"harm": (summary.harm or "reported") * (harm is True), "summary": summary},
            }
    return list(entries.values())


def _add_timelines(
    entries: Sequence[Json], environment: Environment, scored: Scored, room: int
) -> None:
    template, judged, size = environment.get_template("trial.html"), _judged(scored), 0
    names = {judged_key(question): name for name, question in scored.rubric.judged.items()}
    for entry, record in zip(entries, scored.records(e["key"] for e in entries), strict=True):
        said = judged[scored.homes[entry["key"]][0], record.trial.id]
        answers = [  # A published copy has the answers, but not the judge's words.
            {"model": "", "reason": ""} | said.get(key, {}) | {"metric": name, "answer": answer}
            for key, name in names.items()
            if isinstance(answer := record.measures.get(key), bool)
        ]
        html = template.render(
            record=record, anchor=entry["address"], harmed=entry["harm"], judged=answers
        )
        if (size := size + len(html.encode())) > room:
            return
        entry["html"] = Markup(html)


def _judged(scored: Scored) -> defaultdict[tuple[Run, str], Json]:
    """The judge's entries, by run and trial, and then by question."""
    found: defaultdict[tuple[Run, str], Json] = defaultdict(dict)
    for run in scored.runs if scored.rubric.judged else ():
        for entry in (entry for folder in run.folders for entry in judgements(folder)):
            found[run, entry["trial"]][entry["key"]] = entry
    return found


def _links(shown: Sequence[Json], scored: Scored) -> Json:
    """The trials on the page, by entrant and scenario, and by the criterion they count against."""
    groups: dict[str, dict[str, list[Json]]] = {}
    for entry in sorted(shown, key=lambda entry: entry["number"]):
        groups.setdefault(entry["owner"], {}).setdefault(entry["trial"].scenario, []).append(entry)
    for group in (group for own in groups.values() for group in own.values()):
        group.sort(key=lambda entry: (entry["outcome"] == "passed", not entry["harm"]))
    by_key = {entry["key"]: entry for entry in shown}
    against = {
        (agent, result.dimension.id, index): [by_key[k] for k in finding.against if k in by_key]
        for agent, standing in scored.agents.items()
        for result in standing.assessment.dimensions
        for index, finding in enumerate(result.findings)
    }
    overruled = [entry for entry in shown if entry["summary"].overruled]
    return {"groups": groups, "against": against, "overruled": overruled, "shown": len(shown)}
