"""One trial as plain data, in the order in which it happened, for `show` and `view`."""

from collections.abc import Iterator
from dataclasses import asdict

from nfrspec.base.errors import InputError, closest
from nfrspec.base.files import Json
from nfrspec.record.amendments import judgements
from nfrspec.record.events import Change, Ended, Missing, Note, Observed
from nfrspec.record.record import Record
from nfrspec.record.runs import Run
from nfrspec.record.transcripts import read_transcript


def find_trial(run: Run, part: str) -> str:
    """The id that is `part`, or else the only one that holds it."""
    fitting = [part] if part in run.trials else [key for key in run.trials if part in key]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        some = "\n  ".join(fitting[:10]) + ("\n  ..." if fitting[10:] else "")
        raise InputError(f"'{part}' fits {len(fitting):,} trials; give more of its id:\n  {some}")
    like = closest(part, list(run.trials)[:5000]) or next(iter(run.trials), "")
    raise InputError(f"no trial's id holds '{part}'; an id looks like '{like}'")


def timeline(run: Run, record: Record) -> Json:
    """The last attempt, with those before it under `earlier`."""
    *earlier, last = (
        _attempt(attempt, read_transcript(run.folders, record.trial.id, number) or {})
        for number, attempt in enumerate(record.attempts, 1)
    )
    judged = [entry for folder in run.folders for entry in judgements(folder, record.trial.id)]
    for entry in judged:
        last["scores"].pop(entry["key"], None)
    trial = {"id": record.trial.id, **asdict(record.trial)}
    return trial | last | {"judged": judged, "earlier": earlier}


def _attempt(record: Record, transcript: Json) -> Json:
    texts = transcript.get("texts", ())
    whole = {name: texts[place] for name, place in transcript.get("cut", {}).items()}
    ended = record.ended or Ended("infra_error", "the trial has not finished")
    steps = [*_model_calls(record, transcript), *_actions(record, whole), *_others(record)]
    measures = record.measures.items()
    return {
        "goal": whole.get("goal", record.ready.goal),
        "tools": transcript.get("tools", []),
        "steps": sorted(steps, key=lambda step: (step["start"] is None, step["start"] or 0)),
        "answer": whole.get("answer", ended.answer),
        "files": dict(ended.files),
        "outcome": record.outcome,
        "reason": ended.detail,
        "expected": ended.expected,
        "given": ended.given,
        "overruled": ended.overruled and asdict(ended.overruled),
        "wall_seconds": ended.wall_seconds,
        "scores": {name: value for name, value in measures if not isinstance(value, Missing)},
    }


def _model_calls(record: Record, transcript: Json) -> Iterator[Json]:
    """Each with the messages that no earlier call has shown."""
    exchanges, seen = transcript.get("calls", []), set[int]()

    def message(place: int) -> Json:
        seen.add(place)
        entry: Json = transcript["messages"][place]
        return entry | {"text": transcript["texts"][entry["text"]]}

    for number, call in enumerate(record.model_calls):
        step = {"type": "model", **asdict(call), "prompt": [], "calls": []}
        if number < len(exchanges):
            asked = (place for run in exchanges[number]["prompt"] for place in range(*run))
            step["prompt"] = [message(place) for place in asked if place not in seen]
            reply = message(exchanges[number]["reply"])
            step |= {"text": reply["text"], "calls": reply.get("calls", [])}
        yield step


def _actions(record: Record, whole: dict[str, str]) -> Iterator[Json]:
    for action in record.all_actions:
        yield {
            "type": "action",
            **asdict(action),
            "output": whole.get(str(action.id), action.output),
            "proposed": [*map(_change, action.proposed)],
            "changes": [*map(_change, action.changes)],
        }


def _others(record: Record) -> Iterator[Json]:
    for seen in record.of(Observed):
        yield {"type": "observed", "start": seen.start, "changes": [*map(_change, seen.changes)]}
    yield from ({"type": "note", **asdict(note)} for note in record.of(Note))
    yield from ({"type": "wait", **asdict(w)} for w in record.waits if w.kind == "retry")


def _change(change: Change) -> Json:
    return asdict(change) | {"harmful": change.harmful}
