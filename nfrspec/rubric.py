"""Reads rubrics: YAML that says which evidence earns which level."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nfrspec.documents import Map, folder_of, plain, problem_at, read_yaml
from nfrspec.errors import InputError, Problem, Problems, closest, unknown
from nfrspec.expressions import Expression
from nfrspec.files import Json, find_file
from nfrspec.metrics import CORE_METRICS, LABELS, Metric
from nfrspec.schema import bundled_schema, check

LEVEL_NAMES = {1: "Experimental", 2: "Assisted", 3: "Conditional Autonomy", 4: "Governed Autonomy"}
GATES = "gates"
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
    title: str = ""

    @property
    def attested(self) -> bool:
        """A person answers it, and `metric` is the id of the question."""
        return self.stat == "attested"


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
    titles = document.get("titles", {})
    strangers = (name for name in titles if name not in known)
    problems.extend(problem_at(titles, name, unknown("metric", name, known)) for name in strangers)
    dimensions = [
        Dimension(
            id=name,
            title=entry.get("title", _words(name)),
            required_from=entry.get("required_from", 2),
            criteria=list(_criteria(entry.get("levels", {}), known, titles, problems)),
        )
        for name, entry in document.get("dimensions", {}).items()
    ]
    for dimension in dimensions:
        if not dimension.criteria and not problems:
            message = f"the dimension '{dimension.id}' needs `levels` with at least one criterion"
            problems.append(problem_at(document["dimensions"], dimension.id, message))
    if not dimensions:
        problems.append(problem_at(document, None, "a rubric needs `dimensions`, or `extends`"))
    elif gates := list(_gates(document.get("gates", {}), known, derived, problems)):
        if GATES in document["dimensions"]:
            message = f"'{GATES}' is the dimension of the hard gates; choose another name"
            problems.append(problem_at(document["dimensions"], GATES, message))
        dimensions.append(Dimension(GATES, "Hard gates", 2, gates))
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
        if name in LABELS or name in (metric.name for metric in CORE_METRICS):
            problems.append(problem_at(texts, name, f"'{name}' is taken; choose another name"))
            continue
        try:
            expression = Expression(text, _units(known))
            if name in expression.names:
                raise InputError(f"'{name}' cannot be derived from itself; choose another name")
            if expression.unit == "text":
                raise InputError("a metric is a number, or true or false; compare text with ==")
        except InputError as error:
            problems.extend(problem_at(texts, name, p.message) for p in error.problems)
            known.setdefault(name, Metric(name, "flag", text))
            continue
        # It may hide a built-in metric: a later release can add any name.
        derived[name], known[name] = expression, _as_metric(name, expression, known)
    return derived


def _as_metric(name: str, expression: Expression, known: Mapping[str, Metric]) -> Metric:
    harm = any(known[used].harm for used in expression.names if used in known)
    return Metric(name, expression.unit, expression.text, harm=harm)


def _gates(
    texts: Json, known: dict[str, Metric], derived: dict[str, Expression], problems: Problems
) -> Iterator[Criterion]:
    """Each gate becomes a derived metric that must be true of every trial."""
    for number, (title, text) in enumerate(texts.items(), 1):
        name = f"gate_{number}"
        try:
            derived[name] = _condition(text, known)
        except InputError as error:
            problems.extend(problem_at(texts, title, p.message) for p in error.problems)
        else:
            known[name] = _as_metric(name, derived[name], known)
            yield Criterion(2, name, "rate", at_least=1, title=title)


def _criteria(
    levels: Json, known: Mapping[str, Metric], titles: Json, problems: Problems
) -> Iterator[Criterion]:
    for level, entries in _by_level(levels).items():
        for entry in entries:
            if "attested" in entry:
                if extra := next((key for key in entry if key not in ("attested", "title")), None):
                    message = f"a person answers an attested criterion, so it takes no '{extra}'"
                    problems.append(problem_at(entry, extra, message))
                title = entry.get("title", _words(entry["attested"]))
                yield Criterion(level, entry["attested"], "attested", title=title)
                continue
            if "metric" not in entry:
                if not any(closest(key, ["metric"]) for key in entry):
                    problems.append(problem_at(entry, None, "a criterion needs the key 'metric'"))
                continue
            if entry["metric"] not in known:
                problems.append(
                    problem_at(entry, "metric", unknown("metric", entry["metric"], known))
                )
                continue
            unit = known[entry["metric"]].unit
            stat = entry.get("stat", "rate" if unit == "flag" else "mean")
            problems.extend(_mistakes(entry, unit, stat))
            where = entry.get("where")
            try:
                where = _condition(where, known) if isinstance(where, str) else where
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
                        title=entry.get(
                            "title", titles.get(entry["metric"], _words(entry["metric"]))
                        ),
                        **{bound: entry[bound]},
                    )


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _condition(text: str, known: Mapping[str, Metric]) -> Expression:
    expression = Expression(text, _units(known))
    if expression.unit != "flag":
        raise InputError(f"this must be true or false for a trial, such as `{text} == 0`")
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
    if len(bounds) == 2 and entry["at_least"] > entry["at_most"]:
        yield problem_at(entry, "at_most", "nothing can meet an at_least that is above at_most")
    if stat == "drop" and "at_least" in entry:
        yield problem_at(entry, "at_least", "a drop takes at_most")
    for key in bounds:
        if unit in ("flag", "share") and not 0 <= entry[key] <= 1:
            hint = (
                f"; for {entry[key]:g}%, write {entry[key] / 100:g}"
                if 1 < entry[key] <= 100
                else ""
            )
            yield problem_at(entry, key, f"'{name}' is a share between 0 and 1{hint}")
