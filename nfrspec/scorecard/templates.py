"""Loads the templates of `reports/`. In HTML and in Markdown, text from outside stays text."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, DictLoader, Environment, FileSystemLoader, StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from nfrspec.base.bundled import TEMPLATES
from nfrspec.base.terminal import printable
from nfrspec.scorecard import layout, words
from nfrspec.scorecard.addresses import address
from nfrspec.scorecard.examples import excerpt, timeline

Own = tuple[tuple[str, str], ...]  # the names and texts of the templates that a run brings
# An underscore inside a word is plain text. The last three would start a link or a mention.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|[&<>@#]", re.I)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "#": "\\#&#8203;"}


@cache
def templates(own: Own = (), html: bool = True) -> Environment:
    # A stored run, or a published site, may bring anyone's templates.
    kind = ImmutableSandboxedEnvironment if own else Environment
    environment = kind(
        loader=ChoiceLoader([DictLoader(dict(own)), _Unindented(TEMPLATES)]),
        autoescape=html,
        finalize=_as_text(printable if html else _markdown),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=not html,
        auto_reload=False,
    )
    environment.filters.update(
        amount=words.amount,
        bounds=words.bounds,
        clip=_clip,
        common_notes=layout.common_notes,
        counted=words.count,
        excerpt=excerpt,
        kinds_of_work=layout.kinds_of_work,
        labelled=words.labelled,
        listing=words.listing,
        measures=layout.measures,
        rate=words.rate,
        shared_cautions=layout.shared_cautions,
        timeline=timeline,
        why_harm=words.why_harm,
    )
    environment.globals.update(address=address, axis=layout.axis, trade_offs=layout.trade_offs)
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
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [{words.count(len(text) - limit, 'more character')}]"
