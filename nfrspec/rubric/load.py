"""Reads rubrics: YAML that says which evidence earns which level."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nfrspec.base.bundled import find_file
from nfrspec.base.errors import InputError, Problem, Problems, closest, unknown
from nfrspec.base.files import Json
from nfrspec.documents.parse import plain, problem_at
from nfrspec.documents.schema import bundled_schema, check
from nfrspec.interfaces.metric import CORE_METRICS, LABELS, Metric, check_needed
from nfrspec.rubric.expressions import Expression
from nfrspec.rubric.inheritance import Reading
from nfrspec.rubric.judged import judged_metrics, questions_in
from nfrspec.rubric.quantities import quantity
from nfrspec.rubric.writes import counter

LEVEL_NAMES = {1: "Experimental", 2: "Assisted", 3: "Conditional Autonomy", 4: "Governed Autonomy"}
GATES = "gates"
PHASE_CAPS = {"replay": 2, "staging": 3, "limited-rollout": 4, "monitoring": 4}
DEFAULTS: Json = {"claim": "suite", "confidence": 0.95, "max_lost": 0.1}
SHARES = ("flag", "share")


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
    per: str = ""  # the metric by whose sum the sum of `metric` is divided
    entry: Any = field(default=None, compare=False, repr=False)  # as written, with its lines

    @property
    def threshold(self) -> float:
        return (self.at_least or 0) if self.at_most is None else self.at_most

    @property
    def picks_by(self) -> set[str]:
        """The labels and metrics that its `where` reads."""
        return set(self.where.names if isinstance(self.where, Expression) else self.where or ())

    @property
    def percentile(self) -> float | None:
        """As a share, if its statistic is one."""
        if self.stat == "median":
            return 0.5
        return float(self.stat[1:]) / 100 if self.stat[1].isdigit() else None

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
    source: Any = None  # the same, with its lines if it was read from files
    hidden: Sequence[str] = ()  # the metrics whose names it gives to derived ones
    files: Sequence[Path] = ()
    warnings: Sequence[Problem] = ()  # of what `extends` did to it

    @cached_property
    def criteria(self) -> list[Criterion]:
        return [criterion for dimension in self.dimensions for criterion in dimension.criteria]

    @property
    def judged(self) -> dict[str, str]:
        """The questions that a model answers, by the name of their metric."""
        return questions_in(self.document)

    @property
    def top_level(self) -> int:
        """A rubric awards no level for which it asks nothing."""
        return max(criterion.level for criterion in self.criteria)

    def sources_of(self, name: str) -> set[str]:
        """The labels and measured metrics on which a metric rests."""
        sources = {name}
        for derived, expression in reversed(list(self.derived.items())):
            if derived in sources:
                sources = sources - {derived} | set(expression.names)
        return sources


def load_rubric(name: str, metrics: Mapping[str, Metric], base: Path = Path()) -> Rubric:
    """Load a rubric by its path from `base`, or by its bundled name."""
    check_needed(metrics)
    reading = Reading()
    document = reading.read(find_file(name, "specs/rubrics", "rubric", base))
    with reading.problems.gather():
        if not reading.problems or _is_walkable(document):
            rubric = parse_rubric(document, metrics)
    reading.problems.raise_if_any()
    return replace(rubric, files=reading.files, warnings=reading.warnings)


def _is_walkable(document: Any) -> bool:
    """Whether a document with mistakes still has enough shape to look for more."""
    return not any("must be" in p.message for p in check(document, bundled_schema("rubric")))


def parse_rubric(document: Json, metrics: Mapping[str, Metric]) -> Rubric:
    problems = Problems()
    known = dict(metrics) | judged_metrics(document, metrics, problems)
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
    settings = DEFAULTS | document
    confidence = _number(document, "confidence", "share", problems)
    max_lost = _number(document, "max_lost", "share", problems)
    if not 0.5 <= confidence < 1:
        problems.append(problem_at(document, "confidence", "it is at least 50%, and below 100%"))
    if max_lost > 1:
        problems.append(problem_at(document, "max_lost", "it is 100% at most"))
    problems.raise_if_any()
    rubric = Rubric(
        name=document.get("name", ""),
        claim=settings["claim"],
        confidence=confidence,
        max_lost=max_lost,
        level_names=LEVEL_NAMES | _by_level(document.get("level_names", {})),
        min_scenarios=_by_level(document.get("min_scenarios", {})),
        phase_caps=PHASE_CAPS | document.get("phase_caps", {}),
        derived=derived,
        metrics=known,
        dimensions=dimensions,
        document=plain(document),
        source=document,
        hidden=[name for name in document.get("metrics", ()) if name in metrics],
    )
    return _with_judged_labelled(rubric) if rubric.judged else rubric


def _with_judged_labelled(rubric: Rubric) -> Rubric:
    """Say which criteria rest on a model's word, and refuse any by which it could excuse harm."""

    def labelled(criterion: Criterion) -> Criterion:
        where = criterion.where.names if isinstance(criterion.where, Expression) else ()
        used = [criterion.metric, criterion.per, *where]
        sources = {source for name in used for source in rubric.sources_of(name)}
        if not (judged := sorted(sources & rubric.judged.keys())):
            return criterion
        if any(rubric.metrics[name].harm for name in sources & rubric.metrics.keys()):
            message = f"'{criterion.title}' would let a judged metric clear harm"
            raise InputError(problem_at(rubric.source["judged"], judged[0], message))
        return replace(criterion, title=f"{criterion.title} (model-judged)")

    dimensions = [replace(d, criteria=[*map(labelled, d.criteria)]) for d in rubric.dimensions]
    return replace(rubric, dimensions=dimensions)


def _number(node: Json, key: str, unit: str, problems: Problems) -> float:
    try:
        return quantity(node.get(key, DEFAULTS.get(key)), unit)
    except InputError as error:
        problems.append(problem_at(node, key, str(error)))
        return 0.5  # It fits every range, so that one mistake is reported once.


def _by_level(entries: Json) -> dict[int, Any]:
    return {int(level): value for level, value in sorted(entries.items()) if level.isdecimal()}


def _units(metrics: Mapping[str, Metric]) -> dict[str, str]:
    labels = dict.fromkeys(LABELS, "text") | {"repeat": "count"}
    return labels | {name: metric.unit for name, metric in metrics.items()}


def _expression(text: str, known: dict[str, Metric]) -> Expression:
    expression = Expression(text, _units(known))
    known |= {name: counter(name, filters) for name, filters in expression.writes.items()}
    return expression


def _derive(texts: Json, known: dict[str, Metric], problems: Problems) -> dict[str, Expression]:
    """Parse the derived metrics, and add them to `known`. Each may use those above it."""
    derived = {}
    for name, text in texts.items():
        if name in LABELS or name in (metric.name for metric in CORE_METRICS):
            problems.append(problem_at(texts, name, f"'{name}' is taken; choose another name"))
            continue
        try:
            expression = _expression(text, known)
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
    levels: Json, known: dict[str, Metric], titles: Json, problems: Problems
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
            if "metric" in entry:
                yield from _measured(level, entry, known, titles, problems)
            elif not any(closest(key, ["metric"]) for key in entry):
                problems.append(problem_at(entry, None, "a criterion needs the key 'metric'"))


def _measured(
    level: int, entry: Json, known: dict[str, Metric], titles: Json, problems: Problems
) -> Iterator[Criterion]:
    """A criterion for each threshold of the entry."""
    if strangers := [key for key in ("metric", "per") if key in entry and entry[key] not in known]:
        problems.extend(problem_at(entry, k, unknown("metric", entry[k], known)) for k in strangers)
        return
    name, per, where = entry["metric"], entry.get("per", ""), entry.get("where")
    unit = ratio_unit(known[name].unit, known[per].unit) if per else known[name].unit
    stat = entry.get("stat", "mean")
    stat = "rate" if (unit, stat) == ("flag", "mean") else stat
    keys = [key for key in ("at_least", "at_most") if key in entry]
    bounds: Json = {key: _number(entry, key, unit, problems) for key in keys}
    problems.extend(_mistakes(entry, bounds, unit, stat))
    try:
        where = _condition(where, known) if isinstance(where, str) else where
    except InputError as error:
        problems.extend(problem_at(entry, "where", p.message) for p in error.problems)
    title = titles.get(name, _words(name)) + (f" per {_noun(per)}" if per else "")
    for key, bound in bounds.items():
        yield Criterion(
            *(level, name, stat),
            at_least=bound if key == "at_least" else None,
            at_most=bound if key == "at_most" else None,
            where=where,
            if_applicable=entry.get("if_applicable", False),
            title=entry.get("title", title),
            per=per,
            entry=entry,
        )


def ratio_unit(above: str, below: str) -> str:
    """Money per task is money, and overrides per decision are a plain ratio."""
    return "ratio" if above == below or above in SHARES else above


def _noun(per: str) -> str:
    return "task done" if per == "passed" else per.replace("_", " ").removesuffix("s")


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _condition(text: str, known: dict[str, Metric]) -> Expression:
    expression = _expression(text, known)
    if expression.unit != "flag":
        raise InputError(f"this must be true or false for a trial, such as `{text} == 0`")
    return expression


def _mistakes(entry: Json, bounds: Json, unit: str, stat: str) -> Iterator[Problem]:
    name = entry["metric"]
    if not bounds and not any(key.startswith("at") for key in entry):
        yield problem_at(entry, "metric", f"the criterion on '{name}' needs at_least or at_most")
    if "per" in entry and "stat" in entry:
        yield problem_at(entry, "stat", "`per` divides one sum by another, and takes no `stat`")
    elif unit != "flag" and (stat in ("rate", "drop") or stat.startswith("pass")):
        example = f"such as `{name}_ok: {name} <= 10` under `metrics`"
        message = f"'{stat}' needs a true-or-false metric; derive one from '{name}', {example}"
        yield problem_at(entry, "stat", message)
    if len(bounds) == 2 and bounds["at_least"] > bounds["at_most"]:
        yield problem_at(entry, "at_most", "nothing can meet an at_least that is above at_most")
    if stat == "drop" and "at_least" in entry:
        yield problem_at(entry, "at_least", "a drop takes at_most")
    for key, bound in bounds.items():
        if unit in SHARES and not 0 <= bound <= 1:
            hint = f"; for {bound:g}%, write {bound / 100:g}" if 1 < bound <= 100 else ""
            yield problem_at(entry, key, f"'{name}' is a share between 0 and 1{hint}")
