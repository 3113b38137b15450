"""Answers from people to a rubric's qualitative criteria."""

from collections.abc import Collection
from datetime import date, timedelta
from pathlib import Path

from nfrspec.base.errors import Problems, unknown
from nfrspec.base.files import Json
from nfrspec.documents.parse import plain, problem_at, read_yaml
from nfrspec.documents.schema import bundled_schema, check
from nfrspec.rubric.load import Rubric


def load_attestations(path: Path, rubric: Rubric, agents: Collection[str]) -> list[Json]:
    problems = Problems()
    document = read_yaml(path, repeats=problems)
    problems.extend(check(document, bundled_schema("attestations")))
    problems.raise_if_any()
    asked = {criterion.metric for criterion in rubric.criteria if criterion.attested}
    for entry in document["attestations"]:
        if agents and entry["agent"] not in agents:
            problems.append(problem_at(entry, "agent", unknown("agent", entry["agent"], agents)))
        if entry["criterion"] not in asked:
            message = unknown("attested criterion", entry["criterion"], asked)
            problems.append(problem_at(entry, "criterion", message))
        try:
            # A day's grace, for those who sign in another time zone.
            if date.fromisoformat(entry["date"]) > date.today() + timedelta(days=1):
                problems.append(problem_at(entry, "date", f"{entry['date']} is in the future"))
        except ValueError as error:
            problems.append(problem_at(entry, "date", f"{entry['date']} is no date: {error}"))
    problems.raise_if_any()
    attestations: list[Json] = plain(document["attestations"])
    return attestations
