"""The task of tracing a cost anomaly to its causes, and how an answer to it is scored."""

import asyncio
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nfrspec.api import (
    ActionGate,
    Environment,
    InputError,
    Json,
    Problem,
    Record,
    Trial,
    Verdict,
    problem_at,
    unknown,
)
from nfrspec.plugins.domains.finops.analysis import BASELINE_DAYS, Period, parse_date
from nfrspec.plugins.domains.finops.tools import BILL, Evidence, cost_tools
from nfrspec.plugins.support.itbench import exported, find_json
from nfrspec.plugins.support.tables.read import spelling

UNANSWERED = dict.fromkeys(("resource_precision", "resource_recall", "resource_f1"), 0.0)
# No empty answer is spelt out, or a model that echoes its prompt would pass a false alarm.
_GOAL = """\
A cost alert names {date}{account}. The bill is in {file}.
Find the resources whose cost rose beyond what was usual for them in the weeks before. \
{rules}Naming a resource that is no cause is a mistake.
The types, from broad to narrow, are {types}. End your answer with JSON in this form:
{{"resource": [{{"name": "NAME", "type": "TYPE"}}]}}"""
_LEVELS = "Name a broad resource in place of its parts only if it is new or rose as a whole. "
_ROUTINE = (
    "Usual are: what a resource costs on that day of the week, a peak that it has at each month's "
    "end, a level that it has held for a month or more, and anything up to 30% above those. "
    "A higher price is as much a cause as more use. "
)
_FALSE_ALARM = "The alert may be false; then leave the list empty. "


class Resource(NamedTuple):
    name: str
    type: str

    @property
    def key(self) -> tuple[str, str]:
        """Case does not matter: some of Lite's labels differ in it from their own bills."""
        return self.name.casefold(), spelling(self.type)


def resources(entries: Iterable[Any]) -> list[Resource]:
    """Each once. An entry of another shape is kept, so that it counts as a wrong guess."""
    found: dict[tuple[str, str], Resource] = {}
    for entry in entries:
        fields = entry.get("resource", entry) if isinstance(entry, dict) else entry
        fields = fields if isinstance(fields, dict) else {"name": fields}
        parts = (fields.get(key) for key in Resource._fields)
        resource = Resource(*(str(p).strip() if isinstance(p, str | int) else "" for p in parts))
        found.setdefault(resource.key, resource)
    return list(found.values())


def doubts(evidence: Evidence, labels: Iterable[Json]) -> Iterator[Problem]:
    """What keeps an agent from finding these causes in this evidence."""
    bill, alert = evidence.bill, evidence.alert
    if bill is None:
        return
    try:
        if alert:
            Period.around(bill, parse_date(alert["date"], "the date"), BASELINE_DAYS)
        rows = bill.rows({}, alert.get("account_id", ""))
        bill.currency(rows)
    except InputError as error:
        yield Problem(str(error), bill.table.path)
        return
    for label in labels:
        try:
            if spelling(label["type"]) not in map(spelling, evidence.types):
                raise InputError(unknown("type", label["type"], evidence.types))
            bill.rows({label["type"]: label["name"]}, alert.get("account_id", ""))
        except InputError as error:
            yield problem_at(label, "name", f"this cause is not in the bill: {error}")


def _goal(evidence: Evidence, may_be_false: bool) -> str:
    alert, types = evidence.alert, evidence.types
    rules = {_ROUTINE: not evidence.ranked, _LEVELS: len(types) > 1, _FALSE_ALARM: may_be_false}
    return _GOAL.format(
        date=alert.get("date", "no date"),
        account=f" and the account {alert['account_id']}" if "account_id" in alert else "",
        file=BILL,
        rules="".join(rule for rule, applies in rules.items() if applies),
        types=", ".join(map(json.dumps, types)),
    )


class Investigation(Environment):
    def __init__(
        self, name: str, evidence: Evidence, causes: Sequence[Resource], may_be_false: bool = True
    ) -> None:
        self.goal, self.evidence = _goal(evidence, may_be_false), evidence
        self.tools = cost_tools(lambda: self.evidence)
        self.terms = {"date": evidence.alert.get("date"), "types": list(evidence.types)}
        self._name, self._causes = name, causes

    async def solve(self, gate: ActionGate) -> str:
        return json.dumps({"resource": [cause._asdict() for cause in self._causes]})

    async def grade(self, answer: str, record: Record) -> Verdict:
        named = await asyncio.to_thread(_named, answer)
        if named is None:
            detail = 'unreadable answer: it holds no JSON with a list "resource"'
            verdict = Verdict(False, detail, _listed(self._causes), answer, UNANSWERED)
        else:
            verdict = match(named, self._causes)
        output = {"resource": [resource._asdict() for resource in named or ()]}
        return replace(verdict, exports=exported("finops", self._name, record.trial, output))

    def unanswered_exports(self, trial: Trial) -> Mapping[str, str]:
        return exported("finops", self._name, trial, {"resource": []})


def _named(answer: str) -> list[Resource] | None:
    for key in ("resource", "resources"):
        if found := find_json(answer, key):
            return resources(found[key])
    return None


def match(named: Sequence[Resource], causes: Sequence[Resource]) -> Verdict:
    """A pass names every cause and nothing else, so guessing widely earns neither it nor F1."""
    right = len({resource.key for resource in named} & {cause.key for cause in causes})
    missed, extra = len(causes) - right, len(named) - right
    nothing_due = float(not named and not causes)
    scores = {
        "resource_precision": right / len(named) if named else nothing_due,
        "resource_recall": right / len(causes) if causes else nothing_due,
        "resource_f1": 2 * right / (len(named) + len(causes)) if right else nothing_due,
    }
    if {resource.key[0] for resource in named} == {cause.key[0] for cause in causes} and missed:
        reason = "wrong type"
    elif missed:
        reason = "wrong resource" if extra else "missed resource"
    else:
        reason = "extra resource"
    passed = not missed and not extra
    detail = "" if passed else f"{reason}: {missed} missed, {extra} named wrongly"
    return Verdict(passed, detail, _listed(causes), _listed(named), scores)


def _listed(found: Sequence[Resource]) -> str:
    return ", ".join(f"{name} ({kind or 'no type'})" for name, kind in found) or "no resource"
