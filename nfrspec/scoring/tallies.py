"""One trial's calls by tool or by task, kept small, and their totals over many trials."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from nfrspec.base.files import Json


class Tally(NamedTuple):
    """Rows by name. The last field of each is its seconds, and the others are counts."""

    fields: tuple[str, ...]
    counts: tuple[tuple[Any, ...], ...]  # each after its name
    seconds: Sequence[float]  # NaN is unknown


_EMPTY = Tally((), (), ())


def tally(rows: Mapping[str, Json]) -> Tally:
    if not rows:
        return _EMPTY
    cells: list[tuple[Any, ...]] = [(name, *row.values()) for name, row in rows.items()]
    seconds = array("d", [math.nan if row[-1] is None else row[-1] for row in cells])
    fields = tuple(next(iter(rows.values())))
    return Tally(shared(fields), shared(tuple([shared(row[:-1]) for row in cells])), seconds)


@lru_cache(maxsize=4096)
def shared(value: Any) -> Any:
    """Most trials are much alike, and one copy of what they share keeps a large run small."""
    return value


def added(tallies: Sequence[Tally]) -> list[Json]:
    """A row for each name, the most calls first. A sum with an unknown part is unknown."""
    fields = next((each.fields for each in tallies if each.fields), ())
    totals: defaultdict[str, list[Any]] = defaultdict(lambda: [0] * len(fields))
    for rows, times in Counter(each.counts for each in tallies).items():
        for name, *counts in rows:
            for at, count in enumerate(counts):
                totals[name][at] += math.nan if count is None else count * times
    for each in tallies:
        for row, seconds in zip(each.counts, each.seconds, strict=True):
            totals[row[0]][-1] += seconds
    return [
        {"name": name} | {k: v if v == v else None for k, v in zip(fields, total, strict=True)}
        for name, total in sorted(totals.items(), key=lambda pair: -pair[1][0])
    ]
