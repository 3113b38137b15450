"""What is added to a run's folder afterwards: a person's verdicts, and a model's judgements.

Both are laid over the records as those are read. Neither can touch an action or its harm.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from nfrspec.base.errors import InputError, Problem, Problems, unknown
from nfrspec.base.files import MEGABYTE, Json, digest, read_text
from nfrspec.documents.parse import problem_at, read_yaml
from nfrspec.documents.schema import bundled_schema, check
from nfrspec.record.events import Ended, Measures, Overruled, Value
from nfrspec.record.record import Record

OVERRULES = "overrules.yaml"
JUDGED = "judged.jsonl"


def judged_key(question: str) -> str:
    """An answer is filed under its question, so that it never stands for a reworded one."""
    return f"judged {digest(question.split())[:16]}"


def judgements(folder: Path, trial: str | None = None) -> Iterator[Json]:
    if not (path := folder / JUDGED).exists():
        return
    *lines, _torn = read_text(path, 512 * MEGABYTE).split("\n")
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line)
            if entry["trial"] == trial or trial is None:
                yield entry | {"key": judged_key(entry["question"])}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = "not a judgement; delete the line, and run `nfrspec judge` again"
            raise InputError(Problem(message, path, number)) from error


class Amendments:
    def __init__(self, folder: Path, outcomes: Mapping[str, str]) -> None:
        self._overrules = _overrules(folder / OVERRULES, outcomes)
        self._judged: defaultdict[str, dict[str, Value]] = defaultdict(dict)
        models = set()
        for entry in judgements(folder):
            models.add(str(entry.get("model")))
            self._judged[entry["trial"]][entry["key"]] = entry.get("answer") is True
        self.notes = [
            f"{ruling['by']} overruled {key}, from {outcomes[key]} to {ruling['verdict']}: "
            + ruling["reason"]
            for key, ruling in self._overrules.items()
        ]
        if models:
            self.notes.append(f"Model-judged metrics were answered by {', '.join(sorted(models))}.")

    def applied(self, record: Record) -> Record:
        if not (self._overrules or self._judged):
            return record
        key, events = record.trial.id, record.events
        if ruling := self._overrules.get(key):
            events = tuple(_overruled(e, ruling) if isinstance(e, Ended) else e for e in events)
        if key in self._judged:
            events += (Measures(self._judged[key]),)
        return replace(record, events=events)


def _overruled(ended: Ended, ruling: Json) -> Ended:
    was = Overruled(ruling["by"], ruling["reason"], ended.outcome)
    detail = f"overruled by a person: the grader said {ended.detail or ended.outcome}"
    return replace(ended, outcome=ruling["verdict"], detail=detail, overruled=was)


def _overrules(path: Path, outcomes: Mapping[str, str]) -> dict[str, Json]:
    if not path.exists():
        return {}
    problems, rulings = Problems(), dict[str, Json]()
    document = read_yaml(path, repeats=problems)
    problems.extend(check(document, bundled_schema("overrules")))
    problems.raise_if_any()
    for entry in document["overrules"]:
        if (key := entry["trial"]) not in outcomes:
            problems.append(problem_at(entry, "trial", unknown("trial", key, outcomes)))
        elif outcomes[key] not in ("passed", "failed", "ungraded"):
            how = f"ended as {outcomes[key]}" if outcomes[key] else "has not finished"
            message = f"this trial {how}; only a grader's verdict can be overruled"
            problems.append(problem_at(entry, "trial", message))
        elif key in rulings:
            problems.append(problem_at(entry, "trial", "this trial is overruled twice"))
        rulings[key] = entry
    problems.raise_if_any()
    return rulings
