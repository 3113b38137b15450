"""Writes generated FinOps scenarios in ITBench-Lite's layout: `python -m tests.lite_bills DIR`."""

import json
import sys
from pathlib import Path

import yaml

from nfrspec.plugins.domains.finops.generator import generate

RECIPES = (
    {"causes": [{"shape": "step"}], "decoys": ["steady"]},
    {"causes": [{"shape": "new", "type": "Application"}]},
    {"causes": [{"shape": "early-step"}, {"shape": "spike"}], "decoys": ["weekly"]},
)


def finops_folder(root, name):
    folder = Path(root, "snapshots", "finops", "v0.1-finops-anomaly", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_labels(folder, alert, causes):
    entries = [{"resource": cause | {"root_cause": True}} for cause in causes]
    truth = {"metadata": {"version": "v1"}, "resource": entries}
    (folder / "ground_truth.yaml").write_text(yaml.safe_dump(truth, sort_keys=False))
    (folder / "anomaly.json").write_text(json.dumps(alert, indent=4))


def write_finops(root):
    folders = []
    for number, recipe in enumerate(RECIPES, 1):
        drawn = generate(recipe, number)
        folders.append(folder := finops_folder(root, f"Scenario-{number}"))
        write_labels(folder, drawn.alert, [cause._asdict() for cause in drawn.causes])
        (folder / "data.csv").write_text(drawn.as_lite())
    return folders


if __name__ == "__main__":
    write_finops(sys.argv[1])
