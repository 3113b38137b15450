"""Loads a domain's scenarios from `cases:` in the spec, from `from:`, or from its bundled files."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from nfrspec.base.bundled import PACKAGE
from nfrspec.base.errors import Problems, unknown
from nfrspec.base.files import Json
from nfrspec.base.patterns import matches
from nfrspec.documents.parse import path_at, problem_at, read_yaml
from nfrspec.documents.schema import bundled_schema, check
from nfrspec.interfaces.domain import Scenario

SCENARIO_SOURCES: Json = {
    "cases": {"type": "array", "items": {"type": "object"}, "description": "Scenarios, in place."},
    "from": {"type": "string", "description": "A scenario file, or a folder of them."},
    "only": {
        "type": "array",
        "items": {"type": "string"},
        "description": "Keep only the scenarios whose ids fit these patterns.",
    },
}
VARY_OPTION: Json = {
    "type": "boolean",
    "description": "Each trial draws its instance from its seed. Default: false.",
}
_LABELS = ("title", "difficulty", "slo_seconds")
_left_out = ContextVar[set[str]]("left_out")


def scenario_schema(domain: str) -> Json:
    """The schema of a built-in domain's scenarios."""
    return bundled_schema(f"scenarios/{domain}")


def load_scenarios(
    options: Json, schema: Json, build: Callable[[Json], Scenario], bundled: str = ""
) -> list[Scenario]:
    """Check each case against `schema` and build it, reporting all mistakes at once.

    `bundled` names the folder under `specs/scenarios` to use when the options name no source.
    """
    problems, scenarios = Problems(), []
    for case in _cases(options, bundled, problems):
        problems.extend(mistakes := check(case, schema))
        if not mistakes:
            with problems.gather():
                scenarios.append(_labelled(build(case), case))
    problems.raise_if_any()
    kept = set(select([scenario.id for scenario in scenarios], options))
    return [scenario for scenario in scenarios if scenario.id in kept]


def select(ids: Collection[str], options: Json) -> list[str]:
    """The ids that the option `only` keeps. A pattern that fits none is a mistake."""
    if "only" not in options:
        return list(ids)
    only = options["only"]
    Problems(
        problem_at(only, index, unknown("scenario", pattern, ids))
        for index, pattern in enumerate(only)
        if not any(matches(name, pattern) for name in ids)
    ).raise_if_any()
    _left_out.get(set()).update(name for name in ids if not matches(name, only))
    return [name for name in ids if matches(name, only)]


@contextmanager
def noting_left_out() -> Iterator[set[str]]:
    """Gathers the ids that `select` drops, so that a scorecard can say how much of a suite ran."""
    token = _left_out.set(ids := set[str]())
    try:
        yield ids
    finally:
        _left_out.reset(token)


def _labelled(scenario: Scenario, case: Json) -> Scenario:
    """The labels that the case gives, where its domain has given none."""
    given = {key: case[key] for key in _LABELS if key in case and not getattr(scenario, key)}
    return replace(scenario, **given)


def _cases(options: Json, bundled: str, problems: Problems) -> Iterator[Any]:
    yield from options.get("cases", ())
    if "from" in options:
        source = path_at(options, "from")
    elif "cases" in options:
        return
    elif bundled:
        source = (PACKAGE / "specs" / "scenarios" / bundled).resolve()
    else:
        problems.append(problem_at(options, "use", "give the scenarios under `cases` or `from`"))
        return
    for path in _files(source):
        with problems.gather():
            yield from _in_file(path, options["use"], problems)


def _files(source: Path) -> list[Path]:
    """A folder's subfolders are left alone, so that they can hold what its scenarios refer to."""
    if not source.is_dir():
        return [source]
    found = (path for path in source.iterdir() if path.suffix.lower() in (".yaml", ".yml"))
    return sorted(path for path in found if not path.name.startswith("."))


def _in_file(path: Path, domain: str, problems: Problems) -> list[Any]:
    """A file holds one scenario, a list of them, or `use:` and `cases:`."""
    document = read_yaml(path, repeats=problems)
    if isinstance(document, list):
        return document
    if "cases" not in document:
        return [document]
    problems.extend(mistakes := check(document, bundled_schema("scenario")["$defs"]["file"]))
    if document.get("use", domain) != domain:
        message = f"these scenarios are for '{document['use']}', and the spec uses '{domain}'"
        problems.append(problem_at(document, "use", message))
        return []
    return [] if mistakes else list(document["cases"])
