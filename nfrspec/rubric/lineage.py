"""How a rubric differs from the bundled one that it extends, or is named after.

It goes by content, so a copy cannot hide its origin and a stored run needs no record of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from nfrspec.base.bundled import bundled
from nfrspec.base.files import Json
from nfrspec.documents.parse import plain
from nfrspec.rubric.inheritance import Reading, subject_of
from nfrspec.rubric.load import DEFAULTS, LEVEL_NAMES, PHASE_CAPS, Rubric
from nfrspec.rubric.quantities import quantity


@dataclass(frozen=True)
class Lineage:
    base: str  # empty for a rubric that owes nothing to a bundled one
    changes: list[str]  # of what the base has
    additions: list[str]


def lineage(rubric: Rubric) -> Lineage:
    own, shipped = rubric.document, _bundled_documents()
    dimensions = set(own["dimensions"])
    # Extending removes no dimension. Of several ancestors, the nearest has the most.
    kin = [name for name, other in shipped.items() if set(other["dimensions"]) <= dimensions]
    kin.sort(key=lambda name: -len(shipped[name]["dimensions"]))
    spelt = "".join(filter(str.isalnum, rubric.name.lower()))
    same = [name for name in shipped if name.replace("-", "") == spelt]
    similar = [name for name in shipped if name.replace("-", "") in spelt]
    if not (base := next(iter([*same, *kin, *similar]), "")):
        return Lineage("", [], [])
    before, after = _terms(shipped[base]), _terms(own)
    changes = [
        f"{term} is {after[term]}, not {was}" if term in after else f"{term} is dropped"
        for term, was in before.items()
        if after.get(term) != was
    ]
    # Only a criterion or a gate is sure to ask for more.
    added = [term for term in after if term not in before]
    stricter = [term for term in added if term.startswith(("Level ", "the gate "))]
    used = {entry.get("metric") for _, _, entry in _entries(shipped[base])}
    used |= {name for e in rubric.derived.values() for name in e.names if name in rubric.hidden}
    changes += [
        f"{name} is redefined as {own['metrics'][name]}" for name in rubric.hidden if name in used
    ]
    return Lineage(base, changes, stricter)


@cache
def _bundled_documents() -> dict[str, Json]:
    return {name: plain(Reading().read(path)) for name, path in bundled("specs/rubrics").items()}


def _entries(document: Json) -> Iterator[tuple[str, str, Json]]:
    for name, dimension in document["dimensions"].items():
        for level, entries in dimension.get("levels", {}).items():
            yield from ((name, level, entry) for entry in entries)


def _terms(document: Json) -> dict[str, Any]:
    """All that a rubric lays down, by a name that a reader can follow."""
    terms = {key: document.get(key, default) for key, default in DEFAULTS.items()}
    terms |= {key: quantity(terms[key]) for key in ("confidence", "max_lost")}
    names = {str(level): name for level, name in LEVEL_NAMES.items()}
    sections: tuple[tuple[str, str, Json], ...] = (
        ("phase_caps", "phase_caps for {}", PHASE_CAPS),
        ("min_scenarios", "min_scenarios for Level {}", {}),
        ("level_names", "the name of Level {}", names),
        ("metrics", "the metric {}", {}),
        ("gates", 'the gate "{}"', {}),
    )
    for key, form, defaults in sections:
        terms |= {form.format(k): v for k, v in (defaults | document.get(key, {})).items()}
    for name, dimension in document["dimensions"].items():
        terms[f"required_from of {name}"] = dimension.get("required_from", 2)
    for name, level, entry in _entries(document):
        bounds = [key for key in ("at_least", "at_most") if key in entry]
        demand = " and ".join(f"{k.replace('_', ' ')} {quantity(entry[k]):g}" for k in bounds)
        demand += " if applicable" * entry.get("if_applicable", False)
        term = f"Level {level} {subject_of(entry)} in {name}"
        terms[f"{term}, {demand}" if term in terms else term] = demand
    return terms | {f"the title of {k}": f'"{v}"' for k, v in document.get("titles", {}).items()}
