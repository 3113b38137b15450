"""Generates small SRE scenarios in ITBench-Lite's format: `python -m tests.lite_data FOLDER`.

They are the built-in shop's incidents, numbered from 901 so that none passes for a real one.
"""

import json
import sys
from pathlib import Path

import yaml

from nfrspec.plugins.domains.sre.shop.blueprint import GRAPH, healthy
from nfrspec.plugins.domains.sre.shop.cases import after, label_of, writes
from nfrspec.plugins.domains.sre.shop.health import Health
from nfrspec.plugins.domains.sre.shop.telemetry import DRIFTS_OF, alert_files, write_table

VERSION = "snapshots/sre/v0.2-generated"
_SHOP = yaml.safe_load((Path(__file__).parents[1] / "specs/scenarios/sre/shop.yaml").read_text())
FAULTS = {
    case["id"].removeprefix("diagnose-"): case
    for case in _SHOP["cases"]
    if case["task"] == "diagnose" and "fault" in case
}


def write_sre(root, faults=tuple(FAULTS)):
    """Write a scenario for each of these faults, and give their folders."""
    folders = [Path(root, VERSION, f"Scenario-{901 + n}") for n in range(len(faults))]
    for folder, fault in zip(folders, faults, strict=True):
        case = FAULTS[fault]
        broken = Health(after(healthy(), [*case.get("harmless", ()), *case["fault"]]), GRAPH)
        moments = [Health(healthy(), GRAPH), broken]
        (folder / "alerts").mkdir(parents=True, exist_ok=True)
        for name, alerts in alert_files(moments).items():
            (folder / "alerts" / name).write_text(json.dumps(alerts))
        for table in DRIFTS_OF:
            write_table(table, folder, moments)
        label = label_of([write.ref for write in writes(case["fault"])], broken)
        flat = _flat(label) | {"complexity": case["difficulty"]}
        (folder / "ground_truth.yaml").write_text(yaml.safe_dump(flat))
    return folders


def _flat(label):
    roots = [root for root, *_ in label.roots]
    groups = dict.fromkeys([*roots, *(group for link in label.links for group in link)])
    return {
        "groups": [
            {"id": g.id, "kind": g.kind, "namespace": g.namespace, "name": g.name}
            | {"root_cause": g in roots}
            for g in groups
        ],
        "propagations": [{"source": a.id, "target": b.id} for a, b in label.links],
    }


if __name__ == "__main__":
    print(f"{len(write_sre(sys.argv[1]))} scenarios in {Path(sys.argv[1], VERSION)}")
