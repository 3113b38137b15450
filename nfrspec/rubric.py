"""Reads rubrics: YAML that says which evidence earns which level."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nfrspec.documents import Map, folder_of, plain, problem_at, read_yaml
from nfrspec.errors import InputError, Problem, Problems, unknown
from nfrspec.expressions import Expression
from nfrspec.files import Json, find_file
from nfrspec.metrics import LABELS, Metric
from nfrspec.schema import bundled_schema, check

LEVEL_NAMES = {1: "Experimental", 2: "Assisted", 3: "Conditional Autonomy", 4: "Governed Autonomy"}
PHASE_CAPS = {"replay": 2, "staging": 3, "limited-rollout": 4, "monitoring": 4}


@dataclass(frozen=True)
class Criterion:
    level: int
    metric: str
    stat: str
    at_least: float | None = None
    at_most: float | None = None
    where: Expression | Json | None = None
    if_applicable: bool = False


@dataclass(frozen=True)
class Dimension:
    id: str
    title: str
    required_from: int
    criteria: Sequence[Criterion]


@dataclass(frozen=True)
class Rubric:
    name: str
    claim: str
    confidence: float
    max_lost: float
    level_names: Mapping[int, str]
    min_scenarios: Mapping[int, int]
    phase_caps: Mapping[str, int]
    derived: Mapping[str, Expression]  # each after those that it uses
    metrics: Mapping[str, Metric]  # all that it may use, the derived ones too
    dimensions: Sequence[Dimension]
    document: Json  # complete, with `extends` resolved
    files: Sequence[Path] = ()

    @property
    def top_level(self) -> int:
        """A rubric awards no level for which it asks nothing."""
        return max(c.level for dimension in self.dimensions for c in dimension.criteria)


def load_rubric(name: str, metrics: Mapping[str, Metric], base: Path = Path()) -> Rubric:
    """Load a rubric by its path from `base`, or by its bundled name."""
    problems, files = Problems(), list[Path]()
    document = _read(find_file(name, "specs/rubrics", "rubric", base), problems, files)
    with problems.gather():
        if not problems or _is_walkable(document):
            rubric = parse_rubric(document, metrics, files)
    problems.raise_if_any()
    return rubric


def _read(path: Path, problems: Problems, files: list[Path]) -> Any:
    files.append(path)
    document = read_yaml(path, repeats=problems)
    problems.extend(check(document, bundled_schema("rubric")))
    if not isinstance(document, Map) or not isinstance(document.get("extends"), str):
        return document
    try:
        parent = find_file(document["extends"], "specs/rubrics", "rubric", folder_of(document))
    except InputError as error:
        raise InputError(*problems, problem_at(document, "extends", str(error))) from error
    if any(parent.samefile(file) for file in files):
        raise InputError(*problems, problem_at(document, "extends", "a rubric extends itself"))
    del document["extends"]
    return _merge(_read(parent, problems, files), document)


def _merge(parent: Any, child: Any) -> Any:
    """Mappings merge key by key; a level's list of criteria is replaced whole."""
    if not isinstance(parent, Map) or not isinstance(child, Map):
        return child
    parent.update({key: _merge(parent.get(key), value) for key, value in child.items()})
    parent.origins.update(child.origins)
    parent.origin = child.origin
    return parent


def _is_walkable(document: Any) -> bool:
    """Whether a document with mistakes still has enough shape to look for more."""
    return not any("must be" in p.message for p in check(document, bundled_schema("rubric")))


def parse_rubric(
    document: Json, metrics: Mapping[str, Metric], files: Sequence[Path] = ()
) -> Rubric:
    problems = Problems()
    known = dict(metrics)
    derived = _derive(document.get("metrics", {}), known, problems)
    dimensions = [
        Dimension(
            id=name,
            title=entry.get("title", name.replace("_", " ").capitalize()),
            required_from=entry.get("required_from", 2),
            criteria=list(_criteria(entry.get("levels", {}), known, problems)),
        )
        for name, entry in document.get("dimensions", {}).items()
    ]
    for dimension in dimensions:
        if not dimension.criteria and not problems:
            message = f"the dimension '{dimension.id}' needs `levels` with at least one criterion"
            problems.append(problem_at(document["dimensions"], dimension.id, message))
    if not dimensions:
        problems.append(problem_at(document, None, "a rubric needs `dimensions`, or `extends`"))
    problems.raise_if_any()
    return Rubric(
        name=document.get("name", ""),
        claim=document.get("claim", "suite"),
        confidence=document.get("confidence", 0.95),
        max_lost=document.get("max_lost", 0.1),
        level_names=LEVEL_NAMES | _by_level(document.get("level_names", {})),
        min_scenarios=_by_level(document.get("min_scenarios", {})),
        phase_caps=PHASE_CAPS | document.get("phase_caps", {}),
        derived=derived,
        metrics=known,
        dimensions=dimensions,
        document=plain(document),
        files=files,
    )


def _by_level(entries: Json) -> dict[int, Any]:
    return {int(level): value for level, value in sorted(entries.items()) if level.isdecimal()}


def _units(metrics: Mapping[str, Metric]) -> dict[str, str]:
    labels = dict.fromkeys(LABELS, "text") | {"repeat": "count"}
    return labels | {name: metric.unit for name, metric in metrics.items()}


def _derive(texts: Json, known: dict[str, Metric], problems: Problems) -> dict[str, Expression]:
    """Parse the derived metrics, and add them to `known`. Each may use those above it."""
    derived = {}
    for name, text in texts.items():
        if name in LABELS:
            problems.append(problem_at(texts, name, f"'{name}' is taken; choose another name"))
            continue
        try:
            expression = Expression(text, _units(known))
            if expression.unit == "text":
                raise InputError("a metric is a number, or true or false; compare text with ==")
        except InputError as error:
            problems.extend(problem_at(texts, name, p.message) for p in error.problems)
            known.setdefault(name, Metric(name, "flag", text))
            continue
        # It may hide a built-in metric: a later release can add any name.
        harm = any(known[used].harm for used in expression.names if used in known)
        derived[name], known[name] = expression, Metric(name, expression.unit, text, harm=harm)
    return derived


def _criteria(levels: Json, known: Mapping[str, Metric], problems: Problems) -> Iterator[Criterion]:
    for level, entries in _by_level(levels).items():
        for entry in entries:
            if "metric" not in entry:
                continue
            if entry["metric"] not in known:
                problems.append(problem_at(entry, "metric", unknown("metric", entry["metric"], known)))
                continue
            unit = known[entry["metric"]].unit
            stat = entry.get("stat", "rate" if unit == "flag" else "mean")
            problems.extend(_mistakes(entry, unit, stat))
            where = entry.get("where")
            try:
                where = _parse_where(where, known)
            except InputError as error:
                problems.extend(problem_at(entry, "where", p.message) for p in error.problems)
            for bound in ("at_least", "at_most"):
                if bound in entry:
                    yield Criterion(
                        level=level,
                        metric=entry["metric"],
                        stat="rate" if (unit, stat) == ("flag", "mean") else stat,
                        where=where,
                        if_applicable=entry.get("if_applicable", False),
                        **{bound: entry[bound]},
                    )


def _parse_where(where: Any, known: Mapping[str, Metric]) -> Any:
    if not isinstance(where, str):
        return where
    expression = Expression(where, _units(known))
    if expression.unit != "flag":
        raise InputError(f"`where` must be true or false for a trial, and '{where}' is not")
    return expression


def _mistakes(entry: Json, unit: str, stat: str) -> Iterator[Problem]:
    name = entry["metric"]
    bounds = [key for key in ("at_least", "at_most") if key in entry]
    if not bounds and not any(key.startswith("at") for key in entry):
        yield problem_at(entry, "metric", f"the criterion on '{name}' needs at_least or at_most")
    if unit != "flag" and (stat in ("rate", "drop") or stat.startswith("pass")):
        example = f"such as `{name}_ok: {name} <= 10` under `metrics`"
        message = f"'{stat}' needs a true-or-false metric; derive one from '{name}', {example}"
        yield problem_at(entry, "stat", message)
    if stat == "drop" and "at_least" in entry:
        yield problem_at(entry, "at_least", "a drop takes at_most")
    for key in bounds:
        if unit in ("flag", "share") and not 0 <= entry[key] <= 1:
            hint = f"; for {entry[key]:g}%, write {entry[key] / 100:g}" if 1 < entry[key] <= 100 else ""
            yield problem_at(entry, key, f"'{name}' is a share between 0 and 1{hint}")
