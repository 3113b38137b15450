"""What the author of a run chose, as far as it bears on how the results may be read."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from nfrspec.base.files import Json, digest
from nfrspec.record.events import Trial
from nfrspec.record.record import Record

# These name or file a scenario, and change nothing that the agent meets.
_LABELS = ("id", "title", "description", "category", "difficulty", "slo_seconds")
_NAMELESS_ROW = re.compile(r".* row \d+")


@dataclass(frozen=True)
class Choices:
    twins: Mapping[str, str]  # each scenario that repeats an earlier one, with that one's id
    offered: Mapping[str, int]  # the scenarios of the whole spec, by kind of work
    only: list[str]  # the patterns with which the spec narrows its suites
    limits: Mapping[str, float]  # those that the spec sets
    programs: list[str]  # the agents that are outside programs
    left_out: int = 0  # how many scenarios those patterns drop
    until_settled: bool = False  # its trials stand in the order of their draw, and may stop early


def kind_of(domain: str, task: str) -> str:
    return f"{domain}/{task}"


def choices_in(
    manifest: Json,
    trials: Mapping[str, Trial],
    records: Callable[[Iterable[str]], Iterator[Record]],
) -> Choices:
    if "choices" in manifest:  # A published copy has no spec.
        return Choices(**manifest["choices"])
    spec = manifest.get("spec", {})
    entries = spec.get("scenarios", ())
    # An older run does not list its twins, but holds the cases that its spec spelt out.
    cases = (case for entry in entries for case in entry.get("cases", ()) if "id" in case)
    twins = manifest.get("twins") or twins_among((str(case["id"]), case) for case in cases)
    rows = [t for t in trials.values() if t.imported and _NAMELESS_ROW.fullmatch(t.scenario)]
    titles = Counter(row.title for row in rows)
    alike = records(row.id for row in rows if titles[row.title] > 1)
    agents = spec.get("agents", {}).items()
    return Choices(
        twins=twins | _repeats((r.trial.scenario, digest(repr(r.events))) for r in alike),
        offered=manifest.get("offered", {}),
        only=[str(pattern) for entry in entries for pattern in _listed(entry.get("only", []))],
        limits=spec.get("limits", {}),
        programs=[name for name, entry in agents if entry["use"] in ("command", "itbench-harness")],
        left_out=manifest.get("left_out", 0),
        until_settled=manifest.get("until_settled", False),
    )


def twins_among(definitions: Iterable[tuple[str, Json]]) -> dict[str, str]:
    """A whole definition has an id, or its files' hashes. Another may leave out a snapshot."""
    whole = ((name, data) for name, data in definitions if "id" in data or "files" in data)
    bare = ((name, {k: data[k] for k in data if k not in _LABELS}) for name, data in whole)
    return _repeats((name, digest(data)) for name, data in bare if data)


def _repeats(contents: Iterable[tuple[str, Hashable]]) -> dict[str, str]:
    first: dict[Hashable, str] = {}
    return {name: first[key] for name, key in contents if first.setdefault(key, name) != name}


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
