"""Plays one trial's recorded work into a fresh instance of its scenario, and grades it again.

Times, model calls and the operator's decisions stay as they were. What is worked out anew is
what each action changed, whether that was harm, and the verdict.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from nfrspec.base.errors import ToolError
from nfrspec.base.secrets import MASK, excerpt, redact
from nfrspec.interfaces.domain import Environment, Scenario
from nfrspec.record.events import Action, Change, Ended, Event, Note, Observed, Ready
from nfrspec.record.record import Record
from nfrspec.trial.attempt import MAX_GOAL, Answer, grade, scores_without_verdict
from nfrspec.trial.change_tracker import ChangeTracker
from nfrspec.trial.disturbances import DRIFT

_ANSWERED = ("passed", "failed", "ungraded")


class Unreplayable(Exception):
    """Why the recorded work cannot be played again."""


def check_replayable(record: Record, answer: str) -> None:
    if record.trial.imported:
        raise Unreplayable("it took place elsewhere")
    if record.outcome in ("", "infra_error"):
        raise Unreplayable("it was lost, or has not finished")
    if record.bypassed:
        raise Unreplayable("the agent could act outside the gate")
    if any(action.status == "running" for action in record.all_actions):
        raise Unreplayable("it ended in the middle of an action")
    if answer.endswith(" characters]") and " [cut from " in answer:
        raise Unreplayable("only the start of its answer was kept")
    written = [
        (a.arguments, a.decision and a.decision.arguments) for a in record.actions if a.writes
    ]
    if MASK in json.dumps([answer, written, record.ended and dict(record.ended.files)]):
        raise Unreplayable("a part of its work was redacted")


async def replayed(record: Record, answer: str, scenario: Scenario, world: Environment) -> Record:
    assert record.ended is not None
    tracker = ChangeTracker(world)
    events: list[Event] = []
    for event in record.events:
        if isinstance(event, Note) and event.kind == "disturbance" and event.text.startswith(DRIFT):
            await world.drift(event.text.removeprefix(DRIFT))
            await tracker.start_afresh()
        elif isinstance(event, Ready):
            await tracker.start_afresh()
            if _comparable(excerpt(world.goal, MAX_GOAL)) != _comparable(event.goal):
                raise Unreplayable("its goal is no longer the one that the agent was given")
        elif isinstance(event, Action) and event.status != "malformed":
            if event.writes:
                events += _observed(event.start, await tracker.since_last_look())
            event = await _played(event, world, tracker)
        if not isinstance(event, Observed | Ended):
            events.append(event)
    ended, wall = record.ended, record.ended.wall_seconds or 0.0
    events += _observed(wall, [*await tracker.since_last_look(), *world.loose_ends()])
    if ended.outcome in _ANSWERED:
        so_far = Record(record.trial, tuple(events))
        graded = await grade(world, Answer(answer, wall), so_far, events.append)
        ended = replace(graded, answer=ended.answer)
        if ended.outcome == "ungraded" and scenario.unanswered:
            events.append(scores_without_verdict(scenario, ended))
    else:
        ended = replace(ended, exports=world.unanswered_exports(record.trial))
    return replace(record, events=(*events, ended))


def _comparable(goal: str) -> str:
    return " ".join(redact(goal).split())


def _observed(start: float, changes: Sequence[Change]) -> list[Event]:
    return [Observed(start, tuple(changes))] if changes else []


async def _played(action: Action, world: Environment, tracker: ChangeTracker) -> Action:
    tool = next((tool for tool in world.tools if tool.name == action.tool), None)
    if tool is None or tool.relay:
        if action.writes:
            how = "is no longer offered" if tool is None else "is a client, and cannot be run again"
            raise Unreplayable(f"it wrote with {action.tool}, which {how}")
        return action
    if tool.preview:
        try:
            proposed = await tool.preview(action.arguments)
        except ToolError:
            proposed = ()
        marked = tracker.with_rollbacks(proposed or ())
        action = replace(action, writes=proposed is not None, proposed=marked)
    if action.seconds is None:  # It was stopped before it ran.
        return action
    decision = action.decision
    modified = decision and decision.verdict == "modify"
    try:
        await tool.run((decision.arguments or {}) if decision and modified else action.arguments)
        status = "ok"
    except ToolError:
        status = "error"
    if action.status not in (status, "fault"):
        raise Unreplayable(f"{action.tool} now gives the agent another result")
    return replace(action, changes=await tracker.since_last_look()) if action.writes else action
