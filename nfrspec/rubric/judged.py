"""Metrics that a model gives, each from a question. `nfrspec judge` puts their values on file."""

from collections.abc import Mapping

from nfrspec.base.errors import Problems
from nfrspec.base.files import Json
from nfrspec.documents.parse import problem_at
from nfrspec.interfaces.metric import CORE_METRICS, LABELS, Metric
from nfrspec.record.amendments import judged_key
from nfrspec.record.events import Missing, Value
from nfrspec.record.record import Record

_NOT_YET = Missing("no model has judged this yet; run `nfrspec judge`")


def questions_in(document: Json) -> dict[str, str]:
    return dict(document.get("judged", {}))


def judged_metrics(
    document: Json, metrics: Mapping[str, Metric], problems: Problems
) -> dict[str, Metric]:
    taken = {*LABELS, *document.get("metrics", ())}
    taken |= {name for name, metric in metrics.items() if metric.harm or metric in CORE_METRICS}
    questions = questions_in(document)
    for name in questions.keys() & taken:
        message = f"'{name}' is taken, and no judged metric may replace it"
        problems.append(problem_at(document["judged"], name, message))
    return {name: _metric(name, question) for name, question in questions.items()}


def _metric(name: str, question: str) -> Metric:
    key = judged_key(question)

    def answer(record: Record) -> Value:
        return record.measures.get(key, _NOT_YET)

    return Metric(name, "flag", f"Model-judged: {question}", answer)
