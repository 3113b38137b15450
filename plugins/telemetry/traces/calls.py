"""Picks a trace's model calls and tool calls from its spans, each exactly once."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from nfrspec.api import Usage
from nfrspec.plugins.telemetry.traces.span import MOMENT_SECONDS, Span
from nfrspec.plugins.telemetry.traces.totals import spenders, surplus
from nfrspec.plugins.telemetry.traces.twins import without_twins

# BeeAI logs each event of a call as a span, and leaves them all open until the trace ends.
_EVENT = re.compile(r"(.+)\.(start|success|finish|error|retry|new_?[tT]oken)-\d+")
_CREW_RAN, _CREW_FAILED = "Tool Usage", "Tool Usage Error"


@dataclass(frozen=True)
class Calls:
    models: list[Span]
    tools: list[Span]
    never_ran: list[Span]  # attempts that reached no tool
    unanswered: int  # tool calls that a model asked for, with no sign that they ran
    copies: int  # spans that repeat another's call, and are left out
    doubtful: int  # calls that are counted, and may be copies
    spenders: list[Span]  # whose usage adds up to the trace's
    surplus: int  # tokens of an agent's total that are not counted


def calls_in(spans: Iterable[Span]) -> Calls:
    ordered = _without_events(sorted(map(replace, spans), key=lambda span: span.start))
    inside: defaultdict[str, list[Span]] = defaultdict(list)
    within: dict[str, Span | None] = {}  # the model call or tool call that each span is part of
    agents: dict[str, str] = {}
    tree = _downwards(ordered)
    for span, parent in tree:
        above = parent and (parent if parent.kind in ("model", "tool") else within[parent.id])
        if span.kind == "agent" and above and above.kind == "tool":
            above = None  # What an agent does is its own, even when it was called as a tool.
        within[span.id] = above
        if above and above.kind == span.kind:
            inside[above.id].append(span)
        span.task = span.task or (parent.task if parent else "")
        agents[span.id] = span.name if span.kind == "agent" else agents[parent.id] if parent else ""
    for span in ordered:
        span.task = span.task or agents[span.id]
    logged = _model_calls([span for span, _ in tree if span.kind == "model"], inside)
    ran = [s for s in ordered if s.kind == "tool" and not _wraps_tool(s, inside[s.id])]
    (models, like_models), (tools, like_tools) = without_twins(logged), without_twins(ran)
    copies = len(logged) + len(ran) - len(models) - len(tools)
    tools = _without_pauses(tools)
    for call in models:
        _end_before_tools(call, tools)
    never_ran = []
    for span in ordered:
        above = within[span.id]
        if above and above.kind == "tool":
            above.failed |= span.name == _CREW_FAILED
        elif span.name == _CREW_FAILED:
            never_ran.append(replace(span, end=None))
    if not tools:
        tools = [replace(s, end=None) for s in ordered if s.name == _CREW_RAN]
    unanswered = 0
    if not tools:
        tools = _requested_and_run(models, ordered)
        unanswered = sum(len(model.requests) for model in models) - len(tools)
    doubtful, spent = like_models + like_tools, spenders(tree, models)
    left_out = surplus(tree, spent)
    return Calls(models, tools, never_ran, unanswered, copies, doubtful, spent, left_out)


def _without_pauses(tools: Sequence[Span]) -> list[Span]:
    """A tool that paused for approval and then started anew was called once."""
    last_start = {span.tool: span.start for span in tools if not span.paused}
    return [s for s in tools if not s.paused or last_start.get(s.tool, s.start) <= s.start]


def _downwards(spans: Sequence[Span]) -> list[tuple[Span, Span | None]]:
    """Each span with its parent, parents first. A loop of parents is cut at its earliest span."""
    known = {span.id for span in spans}
    children: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent].append(span)
    found: dict[str, tuple[Span, Span | None]] = {}
    for root in sorted(spans, key=lambda span: span.parent in known):
        due: list[tuple[Span, Span | None]] = [(root, None)]
        while due:
            span, parent = due.pop()
            if span.id not in found:
                found[span.id] = span, parent
                due += ((child, span) for child in children[span.id])
    return list(found.values())


def _without_events(spans: list[Span]) -> list[Span]:
    """Fold the events of one call into its first."""
    started: dict[str, Span] = {}
    for span in spans:
        if span.kind not in ("model", "tool") or not (event := _EVENT.fullmatch(span.name)):
            continue
        if event[2] == "start":
            started[event[1]], span.end = span, None
            span.tool = event[1] if span.tool == span.name else span.tool
        elif call := started.get(event[1]):
            span.kind = "other"
            call.complete(span)
            call.failed |= event[2] == "error"
            call.end = span.start if event[2] in ("success", "finish", "error") else call.end
    return spans


def _model_calls(spans: Sequence[Span], inside: dict[str, list[Span]]) -> list[Span]:
    """The innermost spans. One that wraps others lends them only what they lack."""
    standing: dict[str, list[Span]] = {}
    for span in reversed(spans):
        inner = [call for child in inside[span.id] for call in standing.pop(child.id)]
        if not inner or _is_another_call(span, inner):
            inner.append(span)
        elif len(inner) == 1:
            inner[0].complete(span)
        elif span.usage != Usage() and all(call.usage == Usage() for call in inner):
            inner = [span]
        standing[span.id] = inner
    return sorted((call for own in standing.values() for call in own), key=lambda s: s.start)


def _is_another_call(outer: Span, inner: Sequence[Span]) -> bool:
    """A wrapper starts with its first child, or repeats one child's tokens or their sum."""
    if min(call.start for call in inner) - outer.start < MOMENT_SECONDS:
        return False
    for side in ("input_tokens", "output_tokens"):
        own, counts = getattr(outer.usage, side), [getattr(call.usage, side) for call in inner]
        if own is None or None in counts or own in (*counts, sum(counts)):
            return False
    return (outer.usage.input_tokens or 0) < sum(call.usage.input_tokens or 0 for call in inner)


def _end_before_tools(call: Span, tools: Sequence[Span]) -> None:
    """Some frameworks keep a call's span open until the tools that it asked for have run."""
    end, start = call.end or call.start, attrgetter("start")
    during = tools[bisect(tools, call.start, key=start) : bisect(tools, end, key=start)]
    own = [tool for tool in during if tool.parent in (call.id, call.parent) and tool.end]
    if own and 0 <= end - max(tool.end or 0 for tool in own) < MOMENT_SECONDS:
        call.end = own[0].start


def _wraps_tool(outer: Span, inner: Sequence[Span]) -> bool:
    same = [span for span in inner if span.tool == outer.tool]
    for span in same:
        span.failed |= outer.failed
        span.arguments = outer.arguments if span.arguments is None else span.arguments
    return bool(same) or outer.tool == "(merged tools)"  # ADK's summary of parallel calls


def _requested_and_run(models: Sequence[Span], spans: Sequence[Span]) -> list[Span]:
    """Without typed tool spans: the requests that a span ran, or that a later prompt answers."""
    runners: defaultdict[str, list[Span]] = defaultdict(list)
    for span in reversed(spans):
        if span.kind == "other":
            for name in span.dispatches or (span.name,):
                runners[name].append(span)
    answered = {call_id for model in models for call_id in model.answered}
    tools = []
    for model in models:
        for request in model.requests:
            due = runners[request.name]
            while due and due[-1].start < model.start:
                due.pop()
            if due:
                ran = due.pop()
            elif request.id in answered:
                ran = replace(model, start=model.end or model.start, end=None, failed=False)
            else:
                continue
            tools.append(replace(ran, tool=request.name, arguments=request.arguments))
    return tools
