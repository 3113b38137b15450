"""Opens run folders for scoring. The shards of one run become one."""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path

from nfrspec.base.errors import InputError, Problem, Problems
from nfrspec.record.amendments import Amendments
from nfrspec.record.choices import Choices, choices_in
from nfrspec.record.events import Measures, Note, Value
from nfrspec.record.manifest import differences
from nfrspec.record.record import Record
from nfrspec.record.store import StoredRun


class Run:
    def __init__(self, shards: Sequence[StoredRun], may_be_live: bool = False) -> None:
        first = shards[0]
        self.shards = shards
        self.folders = [shard.folder for shard in shards]
        self.manifest, self.trials = first.manifest, first.trials
        self.name: str = first.manifest["name"]
        self.phase: str = first.manifest["phase"]
        self.created: str = first.manifest["created"]
        self.engines = {name: version for s in shards for name, version in s.engines.items()}
        events = [event for shard in shards for event in shard.events]
        notes = [*first.manifest.get("notes", ()), *(e.text for e in events if isinstance(e, Note))]
        self.notes: list[str] = list(dict.fromkeys(notes))
        # Figures of the whole run, such as a server's counters, by sitting and source.
        self.measures: list[dict[str, Value]] = [
            dict(event.values) for event in events if isinstance(event, Measures)
        ]
        self.outcomes = {key: o for shard in shards for key, o in shard.outcomes.items()}
        self._amendments = {shard: Amendments(shard.folder, shard.outcomes) for shard in shards}
        self.notes += [note for own in self._amendments.values() for note in own.notes]
        self._homes = {key: shard for shard in shards[1:] for key in shard.outcomes}
        unfinished = sum(not self.outcomes.get(key) for key in self.trials)
        self.live = may_be_live and unfinished > 0 and any(map(_is_held, self.folders))
        if self.live:
            self.notes.append(
                f"This run is live, and still in progress: {unfinished:,} of its "
                f"{len(self.trials):,} trials have yet to finish."
            )
        if "shard" in first.manifest and len(shards) < (count := first.manifest["shard"][1]):
            self.notes.append(
                f"This is {len(shards)} of {count} shards, and the other trials count as lost. "
                "Give all of the shards to `nfrspec score`."
            )

    @cached_property
    def choices(self) -> Choices:
        return choices_in(self.manifest, self.trials, self.records)

    def records(self, trial_ids: Iterable[str] | None = None) -> Iterator[Record]:
        """The records of these trials, or of all in planned order."""
        wanted = self.trials if trial_ids is None else trial_ids
        for shard, ids in groupby(wanted, lambda key: self._homes.get(key, self.shards[0])):
            yield from map(self._amendments[shard].applied, shard.records(ids))


def _is_held(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def open_runs(folders: Iterable[Path], may_be_live: bool = False) -> list[Run]:
    """The runs in these folders, oldest first. `may_be_live` is for those who hold no folder."""
    problems = Problems()
    groups: list[list[StoredRun]] = []
    for folder in {folder.resolve(): folder for folder in folders}.values():
        with problems.gather():
            stored = StoredRun(folder)
            if group := next((g for g in groups if _are_shards_of_one(g[0], stored)), None):
                _check_fits(group, stored)
                group.append(stored)
            else:
                groups.append([stored])
    problems.raise_if_any()
    return sorted((Run(group, may_be_live) for group in groups), key=lambda run: run.created)


def _are_shards_of_one(first: StoredRun, other: StoredRun) -> bool:
    sharded = "shard" in first.manifest and "shard" in other.manifest
    return sharded and first.manifest["name"] == other.manifest["name"]


def _check_fits(group: Sequence[StoredRun], shard: StoredRun) -> None:
    first, (index, count) = group[0], shard.manifest["shard"]
    as_first = shard.manifest | {"shard": [first.manifest["shard"][0], count]}
    if changed := differences(first.manifest, as_first):
        message = f"not a shard of the same run as {first.folder}: {'; '.join(changed[:5])}"
        raise InputError(Problem(message, shard.folder))
    for other in group:
        if other.manifest["shard"][0] == index:
            message = f"shard {index}/{count} is also in {other.folder}; give each shard once"
            raise InputError(Problem(message, shard.folder))
