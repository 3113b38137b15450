"""Loads a domain's scenarios from `cases:` in the spec, from `from:`, or from its bundled files."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nfrspec.documents import path_at, problem_at, read_yaml
from nfrspec.domain import Scenario
from nfrspec.errors import Problems, unknown
from nfrspec.files import PACKAGE, Json
from nfrspec.permissions import matches
from nfrspec.schema import bundled_schema, check

SCENARIO_SOURCES: Json = {
    "cases": {"type": "array", "items": {"type": "object"}, "description": "Scenarios, in place."},
    "from": {"type": "string", "description": "A scenario file, or a folder of them."},
    "only": {
        "type": "array",
        "items": {"type": "string"},
        "description": "Keep only the scenarios whose ids fit these patterns.",
    },
}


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
                scenarios.append(build(case))
    problems.raise_if_any()
    ids, only = [scenario.id for scenario in scenarios], options.get("only", ["*"])
    for index, pattern in enumerate(options.get("only", ())):
        if not any(matches(name, pattern) for name in ids):
            problems.append(problem_at(only, index, unknown("scenario", pattern, ids)))
    problems.raise_if_any()
    return [scenario for scenario in scenarios if matches(scenario.id, only)]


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
