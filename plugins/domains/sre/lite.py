"""ITBench-Lite's SRE scenarios: diagnose an incident from its recorded telemetry."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from nfrspec.api import (
    Environment,
    Problem,
    Record,
    Resources,
    Scenario,
    Trial,
    Verdict,
    cache_folder,
)
from nfrspec.plugins.domains.sre.diagnosis import (
    ANSWER_FORMAT,
    judge,
    unanswered,
    unanswered_exports,
)
from nfrspec.plugins.domains.sre.evidence.recorded import Recording
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.domains.sre.evidence.tables import LAYOUTS
from nfrspec.plugins.domains.sre.evidence.tools import QUESTIONS, ask, evidence_tools
from nfrspec.plugins.domains.sre.labels import Label, read_label

LABELS = ("ground_truth.yaml",)
# Lite's labels have no rating. These are ITBench's, of its live scenarios with the same numbers.
_COMPLEXITY = {
    "low": "20 31 33 34 38",
    "medium": "1 2 4 5 6 7 8 11 12 13 14 15 16 19 21 22 23 24 25 29 80 81 83 91 102 105",
    "high": "17 18 35",
}
_RATINGS = {f"Scenario-{n}": rating for rating, ns in _COMPLEXITY.items() for n in ns.split()}


def read(folder: Path, warnings: list[Problem]) -> Scenario:
    label = read_label(folder / LABELS[0], warnings)
    return Scenario(
        id=folder.name,
        data={"label": asdict(label)},
        tools=list(QUESTIONS),
        task="diagnose",
        category=label.roots[0][0].kind if label.roots else "",
        difficulty=label.difficulty or _RATINGS.get(folder.name, ""),
        unanswered={} if label.blank else unanswered(label),
    )


@asynccontextmanager
async def setting(
    folder: Path, scenario: Scenario, resources: Resources
) -> AsyncIterator[Environment]:
    # Trials that wait for a conversion must not take up the threads that tools run in.
    async with await resources.shared(__name__, lambda: nullcontext(asyncio.Lock())):
        snapshot = await asyncio.to_thread(prepared, folder, scenario.data["sha"])
    for gap in snapshot.gaps("alerts", *LAYOUTS):
        file = Path(scenario.id) / (gap.file or "")
        resources.note(f"ITBench-Lite: {Problem(gap.message, file, gap.line)}")
    label = read_label(folder / LABELS[0], [])
    if not await asyncio.to_thread(_is_on_record, label, snapshot):
        resources.note(
            f"ITBench-Lite: {scenario.id}: the label has a root cause that fits no recorded "
            "object, so a right diagnosis may fail."
        )
    yield Recorded(folder.name, snapshot, label)


def _is_on_record(label: Label, snapshot: Snapshot) -> bool:
    nodes = snapshot.topology.nodes
    return all(any(group.holds(node) for group in root for node in nodes) for root in label.roots)


@lru_cache(maxsize=4)
def prepared(folder: Path, content: str) -> Snapshot:
    """Everything slow happens here, before the agent's clock starts."""
    snapshot = Snapshot(Recording(folder, cache_folder("evidence")))
    snapshot.gaps("alerts", *LAYOUTS)
    snapshot.prepare()
    return snapshot


class Recorded(Environment):
    def __init__(self, name: str, snapshot: Snapshot, label: Label) -> None:
        self._name, self._snapshot, self._label = name, snapshot, label
        self.tools = evidence_tools(lambda *call: asyncio.to_thread(ask, snapshot, *call))
        self.goal = (
            "Find the root cause of an incident in a Kubernetes cluster, from its recorded "
            f"telemetry.\n\n{snapshot.page}\n\n{ANSWER_FORMAT}"
        )

    async def grade(self, answer: str, record: Record) -> Verdict:
        incident, links = self._name, self._snapshot.topology.links
        return await asyncio.to_thread(judge, answer, self._label, incident, record.trial, links)

    def unanswered_exports(self, trial: Trial) -> Mapping[str, str]:
        return unanswered_exports(self._name, trial)
