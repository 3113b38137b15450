"""Renders a scorecard as HTML and Markdown. In both, text from outside stays text."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, DictLoader, Environment, FileSystemLoader, StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from nfrspec.errors import InputError, describe
from nfrspec.files import Json
from nfrspec.presentation import TEMPLATES
from nfrspec.scorecard import layout, words
from nfrspec.scorecard.cautions import unevenness
from nfrspec.scorecard.exhibits import most_telling, scenario_grid, timeline
from nfrspec.scorecard.results import entrants
from nfrspec.scoring import Scored
from nfrspec.terminal import printable

LARGEST_PAGE = 4_500_000
_ROOM_FOR_TRIALS = 2_000_000
# An underscore inside a word is plain text. The last three would start a link or a mention.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|[&<>@#]", re.I)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "#": "\\#&#8203;"}


def render(card: Json, scored: Scored) -> dict[str, str]:
    """The pages, by file name."""
    report = scored.runs[-1].manifest.get("report", {})
    templates, field = tuple(report.get("templates", {}).items()), entrants(scored)
    context = {"card": card, "logo": report.get("logo"), "grid": scenario_grid(field, scored)}
    context |= {"rules": words.rules(scored.rubric), "uneven": unevenness(field)}
    try:
        markdown = _environment(templates, html=False).get_template("scorecard.md")
        return {
            "scorecard.html": _html(_environment(templates, html=True), context, scored),
            "scorecard.md": re.sub(r"\n{3,}", "\n\n", markdown.render(context)),
        }
    except Exception as error:
        if not templates:
            raise
        own = ", ".join(dict(templates))
        advice = "Mend them, and run again with the same --out: no finished trial is repeated."
        raise InputError(f"cannot render {own}: {describe(error)}\n{advice}") from error


def _html(environment: Environment, context: Json, scored: Scored) -> str:
    field = entrants(scored)
    owners = {key: entrant.name for entrant in field for key in entrant.table.index}
    keys, template = most_telling(field, scored), environment.get_template("trial.html")
    numbers = {key: number for number, key in enumerate(owners, 1)}
    harm = {key: v for entrant in field for key, v in entrant.table["attempted_harm"].items()}
    shown: list[Json] = []
    size = 0
    for key, record in zip(keys, scored.records(keys), strict=True):
        html = template.render(record=record, anchor=f"t{numbers[key]}", harmed=harm[key] is True)
        if (size := size + len(html.encode())) > _ROOM_FOR_TRIALS:
            break
        entry = {"key": key, "number": numbers[key], "owner": owners[key], "trial": record.trial}
        shown.append(entry | {"html": Markup(html)})
    while True:
        page = environment.get_template("scorecard.html").render(context | _links(shown, scored))
        if len(page.encode()) <= LARGEST_PAGE or not shown:
            return page
        shown = shown[: len(shown) // 2]


def _links(shown: Sequence[Json], scored: Scored) -> Json:
    """The trials on the page, by entrant and scenario, and by the criterion they count against."""
    groups: dict[str, dict[str, list[Json]]] = {}
    for entry in sorted(shown, key=lambda entry: entry["number"]):
        groups.setdefault(entry["owner"], {}).setdefault(entry["trial"].scenario, []).append(entry)
    by_key = {entry["key"]: entry for entry in shown}
    against = {
        (agent, result.dimension.id, index): [by_key[k] for k in finding.against if k in by_key]
        for agent, standing in scored.agents.items()
        for result in standing.assessment.dimensions
        for index, finding in enumerate(result.findings)
    }
    return {"groups": groups, "against": against, "shown": len(shown)}


@cache
def _environment(templates: tuple[tuple[str, str], ...], html: bool) -> Environment:
    # A stored run, or a published site, may bring anyone's templates.
    kind = ImmutableSandboxedEnvironment if templates else Environment
    environment = kind(
        loader=ChoiceLoader([DictLoader(dict(templates)), _Unindented(TEMPLATES)]),
        autoescape=html,
        finalize=_as_text(printable if html else _markdown),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=not html,
    )
    environment.filters.update(amount=words.amount, counted=words.count, listing=words.listing)
    environment.filters.update(clip=_clip, measures=layout.measures, timeline=timeline)
    environment.filters.update(bounds=words.bounds, rate=words.rate, labelled=words.labelled)
    environment.filters.update(
        common_notes=layout.common_notes, shared_cautions=layout.shared_cautions
    )
    environment.globals.update(axis=layout.axis, trade_offs=layout.trade_offs)
    return environment


class _Unindented(FileSystemLoader):
    """Indentation helps the reader of a template, but would be a third of the page."""

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, Any]:
        source, name, is_current = super().get_source(environment, template)
        return re.sub(r"(?m)^ +", "", source), name, is_current


def _as_text(clean: Callable[[str], str]) -> Callable[[Any], Any]:
    return lambda value: clean(value) if type(value) is str else value


def _markdown(text: str) -> str:
    line = " ".join(printable(text).split())
    return _MARKDOWN.sub(lambda match: _ENTITIES.get(match[0], f"\\{match[0]}"), line)


def _clip(value: Any, limit: int) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return (
        text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"
    )
