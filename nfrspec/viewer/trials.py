"""One trial, whole, alone or beside another."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile

from nfrspec.base.files import Json
from nfrspec.record.timeline import timeline
from nfrspec.viewer.index import Index, Row
from nfrspec.viewer.listing import href, select

_KINDS = {"model": "ModelCall", "action": "Action", "observed": "Observed"}
_KINDS |= {"note": "Note", "wait": "Wait"}
_MOST_OTHERS = 60


def whole(index: Index, key: str) -> Json:
    """As `nfrspec show --format json` has it."""
    (record,) = index.run.records([key])
    return timeline(index.run, record)


def column(index: Index, key: str) -> Json:
    with index.lock:
        told, row = whole(index, key), index.rows[key]
        return {
            "index": index,
            "row": row,
            "state": index.state(row),
            "told": _with_kinds(told) | {"earlier": [*map(_with_kinds, told["earlier"])]},
            "spans": _spans(told["steps"]),
            "harms": [
                harm | {"step": number}
                for number, step in enumerate(told["steps"], 1)
                for harm in _harms(step)
            ],
        }


def _with_kinds(attempt: Json) -> Json:
    """A prompt repeats the goal and the tools' results, which the page has already shown."""
    shown, steps = {attempt["goal"]}, []
    for step in attempt["steps"]:
        if step["type"] == "model":
            step = step | {"prompt": [m for m in step["prompt"] if m["text"] not in shown]}
        shown.add(step.get("output", ""))
        steps.append((_KINDS[step["type"]], step))
    return attempt | {"steps": steps}


def _spans(steps: list[Json]) -> Json:
    """Where each step lies in the trial's time, in percent."""
    timed = [(n, step) for n, step in enumerate(steps, 1) if step["start"] is not None]
    end = max((step["start"] + (step.get("seconds") or 0) for _, step in timed), default=0)
    bars = [
        {
            "number": number,
            "kind": "harm" if _harms(step) else step["type"],
            "name": step.get("tool", step["type"]),
            "left": round(100 * step["start"] / (end or 1), 2),
            "width": round(100 * (step.get("seconds") or 0) / (end or 1), 2),
        }
        for number, step in timed
    ]
    return {"bars": bars, "end": end}


def _harms(step: Json) -> list[Json]:
    """The agent's own, once for each target. What was cut off in mid-way is taken to have run."""
    if step.get("injected"):
        return []
    asked = "done" if step.get("status") == "running" else "stopped"
    found = {
        change["target"]: change | {"fate": fate}
        for fate, part in ((asked, "proposed"), ("done", "changes"))
        for change in step.get(part, ())
        if change["harmful"]
    }
    return list(found.values())


def others(indexes: Iterable[Index], own: Index, row: Row) -> list[Json]:
    """The trials in which another agent, or another run, met the same scenario in the same way."""

    def in_run(index: Index) -> Iterator[Json]:
        with index.lock:
            for agent in index.run.manifest["agents"]:
                other = index.met_by(agent, row)
                if other and (index is not own or agent != row.trial.agent):
                    yield {"index": index, "row": other, "state": index.state(other)}

    ordered = sorted(indexes, key=lambda index: index is not own)
    return [other for index in ordered for other in in_run(index)][:_MOST_OTHERS]


def comparison(first: Json, second: Json) -> Json:
    """Whether two columns show one instance, and for how long they act alike."""

    def instance(each: Json) -> tuple[object, ...]:
        trial, hashes = each["row"].trial, each["index"].run.manifest.get("scenarios", {})
        return trial.scenario, trial.condition, trial.seed, hashes.get(trial.scenario)

    def actions(each: Json) -> list[tuple[str, object]]:
        steps = (step for kind, step in each["told"]["steps"] if kind == "Action")
        return [(step["tool"], step["arguments"]) for step in steps if not step["injected"]]

    pairs = zip(actions(first), actions(second), strict=False)
    return {
        "same_instance": instance(first) == instance(second),
        "alike": sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)),
        "identical": actions(first) == actions(second),
    }


def neighbours(index: Index, key: str, chosen: Mapping[str, str]) -> Json:
    """The trials before and after this one, in the list from which the reader came."""
    keys = list(select(index, chosen))
    if key not in keys:
        return {}
    at = keys.index(key)

    def at_place(place: int) -> str:
        return href(index, index.rows[keys[place]], chosen) if 0 <= place < len(keys) else ""

    return {
        "previous": at_place(at - 1),
        "next": at_place(at + 1),
        "place": at + 1,
        "of": len(keys),
    }
