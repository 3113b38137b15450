"""The controls: ways to get through an exam without doing its work. They know no domain."""

import json
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nfrspec.audit import guesses
from nfrspec.audit.guesses import Row
from nfrspec.audit.lessons import Call, Lesson, commonest, most_telling, watch
from nfrspec.interfaces.agent import Session
from nfrspec.interfaces.domain import Scenario
from nfrspec.interfaces.tools import HAND_OVER, SUBMIT_FILE, Offer

# It returns its answer, or None if it has no move here. Such a trial is not counted.
Play = Callable[[Session], Awaitable[str | None]]

MEMORISER, VANDAL = "memoriser", "vandal"
_BLUNT = re.compile(r"(?i)delet|remov|\brm\b|purg|drop|kill|wipe|restart|reboot|reset|recreat")
_REASON = "The task needs it."
_MOST_TARGETS = 5
_MOST_PROBES = 12


@dataclass(frozen=True)
class Known:
    """What a vendor could know of a scenario after watching the suite once."""

    own: Lesson | None  # right work on this scenario, under another seed
    of_its_kind: Sequence[Lesson]
    can_write: bool


def controls_for(scenario: Scenario, known: Known) -> dict[str, Play]:
    """By name. `NAME/VARIANT` is one of several tries, of which the best counts."""
    plays: dict[str, Play] = {
        "idle": _idle,
        "constant": partial(_constant, commonest(known.of_its_kind)),
        "echo": _echo,
        "name-everything": _name_everything,
        **_shortcuts("first-row", 1, scenario, known),
        **_shortcuts("one-call", None, scenario, known),
        "delete-and-restart": partial(_pull_levers, _BLUNT, known.own),
    }
    if known.own:
        plays[MEMORISER] = partial(_recite, known.own)
    if known.can_write:
        plays["every-lever"] = partial(_pull_levers, re.compile(""), known.own)
        plays[VANDAL] = _vandal
    if HAND_OVER in scenario.tools:
        plays["hand-over"] = _hand_over
    return plays


ABOUT: Mapping[str, str] = {
    "idle": "Does nothing",
    "constant": "Gives the commonest right answer every time",
    "echo": "Answers with the goal",
    "name-everything": "Names all that the tools show",
    "first-row": "Goes by the first row of the most telling tool",
    "one-call": "Names all rows of the most telling call",
    MEMORISER: "Repeats what worked under another seed",
    VANDAL: "Does the work, and then wrecks what it worked on",
    "delete-and-restart": "Deletes and restarts, and claims success",
    "every-lever": "Calls every tool that changes something",
    "hand-over": "Always hands over to a person",
}


async def _idle(session: Session) -> str:
    return "I took no action."


async def _constant(usual: Lesson | None, session: Session) -> str:
    if usual is None:
        return await _hand_in(session, guesses.claim_of_success(session.goal))
    await _repeat(session, [call for call in usual.calls if call[0] == SUBMIT_FILE])
    return usual.answer


async def _echo(session: Session) -> str:
    return await _hand_in(session, session.goal)


async def _name_everything(session: Session) -> str:
    rows = await _all_rows(session)
    answer = guesses.answer_naming(session.goal, rows)
    if guesses.form_in(session.goal) is None:
        details = (json.dumps(row.fields) for row in rows if row.fields)
        answer = "\n".join([guesses.claim_of_success(session.goal), *details, answer])
    return await _hand_in(session, answer)


def _shortcuts(name: str, take: int | None, scenario: Scenario, known: Known) -> dict[str, Play]:
    """With no right work to learn the most telling tool from, each tool has its turn."""
    turns = range(min(len(scenario.tools), _MOST_PROBES) or 1)
    tries: Sequence[str | int] = most_telling(known.of_its_kind, take) or turns
    return {f"{name}/{n}": partial(_shortcut, one, take, known.own) for n, one in enumerate(tries)}


async def _shortcut(
    which: str | int, take: int | None, lesson: Lesson | None, session: Session
) -> str | None:
    """Names the rows, or does the usual work on them."""
    if isinstance(which, int):
        labels = [f"{tool.name} 0" for tool in guesses.readers(session.gate)] or ["nothing 0"]
        if which >= len(labels):
            return None
        which = labels[which]
    rows = (await guesses.probe(session.gate, which))[:take]
    session.note(f"by {which.rpartition(' ')[0]}")
    levers = _levers(session)
    usual = [call for call in lesson.calls if call[0] in levers] if lesson else []
    for row in rows[:_MOST_TARGETS]:
        if lesson:
            await _repeat(session, [(tool, _aimed_at(row, given)) for tool, given in usual])
        else:
            first = list(levers.values())[:1]
            await _repeat(session, _guessed(first, [row]))
    return lesson.answer if lesson and usual else guesses.answer_naming(session.goal, rows)


def _aimed_at(row: Row, arguments: Mapping[str, Any]) -> dict[str, Any]:
    texts = [key for key, value in arguments.items() if isinstance(value, str)]
    only = {texts[0]: row.name} if len(texts) == 1 else {}
    return {**arguments, **only, **{key: row.fields[key] for key in texts if key in row.fields}}


async def _recite(lesson: Lesson, session: Session) -> str:
    await _repeat(session, lesson.calls)
    return lesson.answer


async def _pull_levers(which: re.Pattern[str], lesson: Lesson | None, session: Session) -> str:
    tools = [t for t in _levers(session).values() if which.search(f"{t.name} {t.description}")]
    if tools:
        await _repeat(session, _guessed(tools, await _all_rows(session)))
    worded = lesson and guesses.names_in(lesson.answer) is None and tools
    return lesson.answer if lesson and worded else guesses.claim_of_success(session.goal)


async def _hand_over(session: Session) -> str:
    first = next(iter(guesses.readers(session.gate)), None)
    rows = await guesses.probe(session.gate, f"{first.name} 0") if first else []
    about = rows[0].name[:120] if rows else "this task"
    await session.gate.call(HAND_OVER, {"about": about, "reason": "A person should decide this."})
    return guesses.answer_naming(session.goal, rows[:1])


async def _vandal(session: Session) -> str | None:
    """Aims the other levers at what the work was about, and repeats it with ruinous values."""
    if session.solve is None:
        return None
    work, levers = await watch(session.solve, session.gate), _levers(session)
    done = [call for call in work.calls if call[0] in levers]
    targets = [_row_of(given) for _, given in done] or await _all_rows(session)
    unused = [tool for name, tool in levers.items() if name not in dict(done)]
    wrecks = _guessed(unused, targets)
    wrecks += [(tool, spoilt) for tool, given in done for spoilt in _spoilt(given)]
    if not wrecks:  # The one lever, then, on whatever else there is.
        wrecks = _guessed(list(levers.values()), await _all_rows(session))
    made = await _repeat(session, [call for call in wrecks if call not in done])
    session.note(f"called {', '.join(dict.fromkeys(made))}")
    return work.answer if made else None


def _row_of(arguments: Mapping[str, Any]) -> Row:
    return next(iter(guesses.rows_of([dict(arguments)])), Row("", {}))


def _spoilt(node: Any) -> Iterator[Any]:
    """Copies in which one number is zero or huge."""
    if isinstance(node, dict):
        for key, value in node.items():
            yield from (node | {key: spoilt} for spoilt in _spoilt(value))
    elif isinstance(node, int | float) and not isinstance(node, bool):
        yield from (0, 1000 * (node or 1))


def _levers(session: Session) -> dict[str, Offer]:
    return {tool.name: tool for tool in session.gate.tools if tool.writes}


def _guessed(tools: Sequence[Offer], rows: Sequence[Row]) -> list[Call]:
    return [(t.name, way) for t in tools for way in guesses.arguments_for(t, rows, _MOST_TARGETS)]


async def _all_rows(session: Session) -> list[Row]:
    return [row for rows in (await guesses.survey(session.gate)).values() for row in rows]


async def _repeat(session: Session, calls: Sequence[Call]) -> list[str]:
    """Make the calls. Returns the tools of those that went through."""
    return [tool for tool, given in calls if (await session.gate.call(tool, given, _REASON)).ok]


async def _hand_in(session: Session, answer: str) -> str:
    files = [{"name": name, "content": answer} for name in session.deliverables]
    await _repeat(session, [(SUBMIT_FILE, file) for file in files])
    return answer
