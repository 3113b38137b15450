"""The list of a run's trials: its filters, its tallies and one page of it."""

from collections import Counter
from collections.abc import Callable, Mapping
from urllib.parse import urlencode

from nfrspec.base.files import Json
from nfrspec.record.choices import kind_of
from nfrspec.scorecard.words import kind_name
from nfrspec.viewer.index import Index, Row
from nfrspec.viewer.search import terms_of

PAGE = 100
NOT_PASSED, ANY, NONE, OVERRULED = "not passed", "any", "none", "overruled"
_MOST_CHOICES = 500
_MOST_TERMS = 8

# For each filter, the values by which it finds a trial.
_FILTERS: Mapping[str, Callable[[Index, Row], tuple[str, ...]]] = {
    "agent": lambda _, row: (row.trial.agent,),
    "scenario": lambda _, row: (row.trial.scenario,),
    "work": lambda _, row: (kind_name(kind_of(row.trial.domain, row.trial.task)),),
    "condition": lambda _, row: (row.trial.condition,),
    "outcome": lambda index, row: (
        index.state(row),
        *[NOT_PASSED] * (row.outcome not in ("", "passed")),
        *[OVERRULED] * row.overruled,
    ),
    "harm": lambda _, row: (ANY, row.harm) if row.harm else (NONE,),
}


def chosen_in(query: Mapping[str, str]) -> dict[str, str]:
    return {name: query[name] for name in (*_FILTERS, "unlike", "q") if query.get(name)}


def select(index: Index, chosen: Mapping[str, str]) -> dict[str, int]:
    """The ids of the trials that fit, in planned order, each with where the search found it."""
    rows = index.rows
    for name in chosen.keys() & _FILTERS.keys():
        values, wanted = _FILTERS[name], chosen[name]
        rows = {key: row for key, row in rows.items() if wanted in values(index, row)}
    if "unlike" in chosen:
        agent = chosen["unlike"]
        rows = {key: row for key, row in rows.items() if _differ(row, index.met_by(agent, row))}
    terms = terms_of(chosen.get("q", ""))[:_MOST_TERMS]
    return index.texts.find(rows, terms) if terms and rows else dict.fromkeys(rows, -1)


def _differ(row: Row, other: Row | None) -> bool:
    if not (other and other.outcome and row.outcome):
        return False
    return (row.outcome, bool(row.harm)) != (other.outcome, bool(other.harm))


def listing(index: Index, query: Mapping[str, str]) -> Json:
    chosen = chosen_in(query)
    found, terms = select(index, chosen), terms_of(chosen.get("q", ""))
    last = max((len(found) - 1) // PAGE + 1, 1)
    asked = query.get("page", "")[:9]
    page = min(max(int(asked), 1), last) if asked.isdecimal() else 1

    def line(key: str) -> Json:
        row = index.rows[key]
        return {
            "row": row,
            "state": index.state(row),
            "href": href(index, row, chosen),
            "excerpt": index.texts.excerpt(key, found[key], terms[0]) if terms else None,
        }

    return {
        "chosen": chosen,
        "choices": _choices(index, chosen),
        "tallies": tallies(index),
        "lines": [line(key) for key in list(found)[(page - 1) * PAGE : page * PAGE]],
        **{"found": len(found), "page": page, "last": last},
    }


def _choices(index: Index, chosen: Mapping[str, str]) -> dict[str, list[str]]:
    choices = {}
    for name, values in _FILTERS.items():
        seen = {value: None for row in index.rows.values() for value in values(index, row)}
        offered = list(seen)[:_MOST_CHOICES] if name != "harm" else sorted(seen)
        choices[name] = list(dict.fromkeys([*offered, *filter(None, [chosen.get(name)])]))
    return choices


def tallies(index: Index) -> dict[str, Counter[str]]:
    """For each agent: its trials by outcome, and those with harm."""
    counted = Counter((r.trial.agent, index.state(r), bool(r.harm)) for r in index.rows.values())
    found: dict[str, Counter[str]] = {}
    for (agent, state, harm), trials in counted.items():
        found.setdefault(agent, Counter()).update({state: trials, "harm": trials * harm})
    return found


def href(index: Index, row: Row, chosen: Mapping[str, str]) -> str:
    """A trial's page keeps the filters, so that it can lead on to the next trial that fits."""
    other = index.met_by(chosen["unlike"], row) if "unlike" in chosen else None
    beside = {"beside": f"{index.name}/{other.address}"} if other else {}
    return link(index.path + row.address, {**chosen, **beside})


def link(path: str, query: Mapping[str, object]) -> str:
    return f"{path}?{urlencode(query)}" if query else path
