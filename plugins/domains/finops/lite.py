"""Reads one of ITBench-Lite's FinOps folders, for the domain `itbench-lite`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path

from nfrspec.api import (
    Environment,
    InputError,
    Json,
    Problem,
    Problems,
    Resources,
    Scenario,
    check,
    problem_at,
    read_text,
    read_yaml,
)
from nfrspec.plugins.domains.finops.anomaly import UNANSWERED, Investigation, doubts, resources
from nfrspec.plugins.domains.finops.bills import APPLICATION, FAMILY, Bill
from nfrspec.plugins.domains.finops.tools import ALERT, BILL, NAMES, Evidence

_TRUTH = "ground_truth.yaml"
LABELS = (_TRUTH, ALERT, BILL)  # A bill is about 1 MB, and the labels are checked against it.
_parsed = lru_cache(maxsize=4)(Bill)  # Agents take turns, so they meet the same bill in a row.


def _having(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


_TEXT = {"type": "string", "minLength": 1}
_LABEL = _having({"name": _TEXT, "type": _TEXT, "root_cause": {"type": "boolean"}}, "name", "type")
_ENTRIES = {"type": "array", "items": _having({"resource": _LABEL}, "resource")}
_TRUTH_SCHEMA = _having({"resource": _ENTRIES}, "resource")
_DATE = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d", "title": "a date such as 2025-10-13"}
_ALERT_SCHEMA = _having({"date": _DATE, "account_id": _TEXT}, "date")


def read(folder: Path, warnings: list[Problem]) -> Scenario:
    truth = _document(folder / _TRUTH, _TRUTH_SCHEMA, warnings)
    labels = [entry["resource"] for entry in truth["resource"]]
    labels = [label for label in labels if label.get("root_cause", True)]
    if not labels:
        raise InputError(problem_at(truth, "resource", "no resource is marked as a root cause"))
    for name in (ALERT, BILL):
        if not (folder / name).exists():
            warnings.append(Problem("this file is missing, as the tools will say", folder / name))
    alert: Json = {}
    if (folder / ALERT).exists():
        stated = _document(folder / ALERT, _ALERT_SCHEMA, warnings)
        alert = {key: stated[key] for key in ("date", "account_id") if key in stated}
    warnings += doubts(_evidence(folder, alert), labels)
    return Scenario(
        id=folder.name,
        data={"alert": alert, "causes": [cause._asdict() for cause in resources(labels)]},
        tools=NAMES,
        title=f"FinOps {folder.name}",
        task="anomaly",
        category="finops",
        unanswered=UNANSWERED,
        solvable=True,
    )


@asynccontextmanager
async def setting(folder: Path, scenario: Scenario, _: Resources) -> AsyncIterator[Environment]:
    alert, causes = scenario.data["alert"], resources(scenario.data["causes"])
    evidence = await asyncio.to_thread(_evidence, folder, alert)
    yield Investigation(folder.name, evidence, causes, may_be_false=False)


def _document(path: Path, schema: Json, warnings: list[Problem]) -> Json:
    document: Json = read_yaml(path, repeats=warnings)
    Problems(check(document, schema)).raise_if_any()
    return document


def _evidence(folder: Path, alert: Json) -> Evidence:
    path = folder / BILL
    bill = _parsed(read_text(path), path, day_first=False) if path.exists() else None
    return Evidence(bill, alert, (APPLICATION, FAMILY))
