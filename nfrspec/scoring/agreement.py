"""How often a model's judgements agree with a person's labels."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from nfrspec.base.errors import Problems, unknown
from nfrspec.base.files import Json
from nfrspec.documents.parse import plain, problem_at, read_yaml
from nfrspec.documents.schema import check
from nfrspec.record.amendments import judged_key

Labels = Mapping[str, Mapping[str, bool]]  # by metric, and then by trial
_BY_TRIAL = {"type": "object", "additionalProperties": {"type": "boolean"}}


@dataclass(frozen=True)
class Agreement:
    metric: str
    labelled: int
    disputed: list[str]  # the ids of trials
    kappa: float | None  # Cohen's; it has no value when both sides always say the same one thing


def load_labels(path: Path, metrics: Collection[str], trials: Collection[str]) -> Labels:
    problems = Problems()
    document = read_yaml(path, repeats=problems)
    problems.extend(check(document, {"type": "object", "additionalProperties": _BY_TRIAL}))
    problems.raise_if_any()
    for name, own in document.items():
        if name not in metrics:
            problems.append(problem_at(document, name, unknown("judged metric", name, metrics)))
        strangers = (key for key in own if key not in trials)
        problems.extend(problem_at(own, key, unknown("trial", key, trials)) for key in strangers)
    problems.raise_if_any()
    labels: Labels = plain(document)
    return labels


def agreements(
    labels: Labels, questions: Mapping[str, str], judged: Iterable[Json]
) -> Iterator[Agreement]:
    answers = {(entry["key"], entry["trial"]): entry["answer"] for entry in judged}
    for name, own in labels.items():
        key = judged_key(questions[name])
        pairs = {t: (label, answers[key, t]) for t, label in own.items() if (key, t) in answers}
        if pairs:
            disputed = [trial for trial, (person, model) in pairs.items() if person != model]
            person, model = (sum(side) / len(pairs) for side in zip(*pairs.values(), strict=True))
            by_chance = person * (1 - model) + model * (1 - person)  # of disagreeing
            kappa = 1 - len(disputed) / len(pairs) / by_chance if by_chance else None
            yield Agreement(name, len(pairs), disputed, kappa)
