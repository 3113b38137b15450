"""Reads a rubric's file, and those that it extends, into one document."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nfrspec.base.bundled import find_file
from nfrspec.base.errors import InputError, Problem, Problems, closest
from nfrspec.base.files import Json
from nfrspec.documents.parse import Map, Seq, folder_of, problem_at, read_yaml
from nfrspec.documents.schema import bundled_schema, check
from nfrspec.rubric.quantities import about_comma


@dataclass
class Reading:
    problems: Problems = field(default_factory=Problems)
    warnings: list[Problem] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    def read(self, path: Path) -> Any:
        self.files.append(path)
        document = read_yaml(path, repeats=self.problems)
        self.problems.extend(_split_numbers(document))
        self.problems.extend(check(document, bundled_schema("rubric")))
        if isinstance(document, Map) and isinstance(document.get("extends"), str):
            parent = self.read(self._parent_of(document))
            del document["extends"]
            if not self.problems:
                self.warnings += _surprises(parent, document)
            document = _merge(parent, document)
        if not self.problems:
            _add_also(document)
        return document

    def _parent_of(self, document: Map) -> Path:
        try:
            parent = find_file(document["extends"], "specs/rubrics", "rubric", folder_of(document))
            if any(parent.samefile(file) for file in self.files):
                raise InputError("a rubric extends itself")
        except InputError as error:
            raise InputError(*self.problems, problem_at(document, "extends", str(error))) from error
        return parent


def _split_numbers(node: Any) -> Iterator[Problem]:
    """Between braces, YAML reads `at_least: 0,95` as `at_least: 0` and a key `95`."""
    if isinstance(node, Map):
        key, parts = "", dict[str, str]()
        for name in list(node):
            if key and name[:1].isdigit() and node[name] is None:
                parts[key] = f"{parts.get(key, node[key])},{name}"
                del node[name]
            else:
                key = name if name in ("at_least", "at_most") else ""
        yield from (problem_at(node, key, about_comma(text)) for key, text in parts.items())
    for child in node.values() if isinstance(node, Map) else node if isinstance(node, Seq) else ():
        yield from _split_numbers(child)


def _merge(parent: Any, child: Any) -> Any:
    """Mappings merge key by key; a level's list of criteria is replaced whole."""
    if not isinstance(parent, Map) or not isinstance(child, Map):
        return child
    parent.update({key: _merge(parent.get(key), value) for key, value in child.items()})
    parent.origins.update(child.origins)
    parent.origin = child.origin
    return parent


def _add_also(document: Json) -> None:
    for dimension in document.get("dimensions", {}).values():
        for level, entries in dimension.pop("also", {}).items():
            levels = dimension.setdefault("levels", {})
            levels[level] = [*levels.get(level, ()), *entries]


def _surprises(parent: Json, child: Json) -> Iterator[Problem]:
    inherited, own = parent.get("dimensions", {}), child.get("dimensions", {})
    for name, dimension in own.items():
        if name not in inherited and (meant := closest(name, inherited, cutoff=0.8)):
            message = f"'{name}' is a new dimension, beside the inherited one"
            yield problem_at(own, name, f"{message}; did you mean '{meant}'?")
        for level, entries in dimension.get("levels", {}).items():
            before = inherited.get(name, {}).get("levels", {}).get(level, ())
            kept = set(map(subject_of, [*entries, *dimension.get("also", {}).get(level, ())]))
            if dropped := [subject_of(entry) for entry in before if subject_of(entry) not in kept]:
                message = (
                    f"this list replaces Level {level} of '{name}', and drops the inherited "
                    f"{', '.join(dropped)}; to add criteria, write `also` in place of `levels`"
                )
                yield problem_at(dimension["levels"], level, message)


def subject_of(entry: Json) -> str:
    """What a criterion is about, whatever its threshold."""
    stat = entry.get("stat", "mean")
    details = [] if stat in ("rate", "mean") else [stat]
    details += [f"{key} {entry[key]}" for key in ("per", "where") if key in entry]
    name = entry.get("metric", entry.get("attested"))
    return f"{name} ({', '.join(details)})" if details else str(name)
