"""Turns a trace into a record, and says what the trace leaves out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from nfrspec.api import (
    Action,
    Ended,
    Event,
    Imported,
    Measures,
    Missing,
    ModelCall,
    Note,
    Ready,
    Record,
    Trial,
    Usage,
    Value,
    covered,
    redact,
)
from nfrspec.plugins.telemetry.traces.calls import Calls, calls_in
from nfrspec.plugins.telemetry.traces.span import Span
from nfrspec.plugins.telemetry.traces.totals import totals

_HIDDEN_CALLS = Missing("an agent's span gives only the totals of its calls")
_TOOL_COUNTS = ("tool_calls", "tool_errors", "repeated_tool_calls", "malformed_calls")
_NOTABLE_GAP = 0.1  # of the wall time, and at least a second


@dataclass
class Trace:
    id: str
    source: str
    scenario: str = ""  # by default, the trace's name
    spans: dict[str, Span] = field(default_factory=dict)
    passed: bool | None = None
    measures: Mapping[str, Value] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, span: Span) -> None:
        span_id = span.id = span.id or f"unnamed {len(self.spans)}"
        if span_id not in self.spans or span.detail >= self.spans[span_id].detail:
            self.spans[span_id] = span

    def judge(self, passed: bool) -> None:
        """Where verdicts disagree, the failure stands."""
        self.passed = passed and self.passed is not False

    @property
    def name(self) -> str:
        spans = sorted(self.spans.values(), key=lambda s: (s.parent in self.spans, s.start))
        names = (self.scenario, *(span.trace_name for span in spans), *(s.name for s in spans[:1]))
        return next(filter(None, names), "unnamed")


def imported(traces: Iterable[Trace], agent: str) -> Iterator[Imported]:
    """Traces of one name are the repeats of one scenario."""
    repeats: Counter[str] = Counter()
    replies: dict[str, Span] = {}
    for trace in traces:
        scenario = re.sub(r"[|\x00-\x1f]", " ", redact(trace.name))[:200]
        repeats[scenario] += 1
        events, notes = _events(trace)
        notes = [*notes, *_on_other_traces(trace, replies)]
        models = dict.fromkeys(e.model for e in events if isinstance(e, ModelCall) and e.model)
        trial = Trial(
            agent, scenario, repeat=repeats[scenario], model=", ".join(models), imported=True
        )
        remarks = map(Note, [f"Imported from the trace {trace.id}.", *notes])
        yield Imported(trace.id, trace.source, Record(trial, (*events, *remarks)), notes)


def _events(trace: Trace) -> tuple[list[Event], list[str]]:
    spans = list(trace.spans.values())
    measures = [Measures(trace.measures)] if trace.measures else []
    if not spans:
        return [Ready(evidence="absent"), *measures, _ended(trace, None)], trace.notes
    zero = min(span.start for span in spans)
    last = max(max(span.start, span.end or 0) for span in spans)
    wall = round(last - zero, 6) if any(span.seconds is not None for span in spans) else None
    calls = calls_in(spans)
    counted = any(span.usage != Usage() for span in calls.models)
    work: list[ModelCall | Action] = [_model_call(span, zero, counted) for span in calls.models]
    never_ran = {span.id for span in calls.never_ran}
    for number, span in enumerate(sorted(calls.tools + calls.never_ran, key=lambda s: s.start), 1):
        action = Action(
            id=number,
            tool=span.tool or "unnamed",
            arguments=span.arguments,
            status="malformed" if span.id in never_ran else "error" if span.failed else "ok",
            start=round(span.start - zero, 6),
            seconds=span.seconds,
            output=span.output,
            task=span.task,
        )
        work.append(action)
    work.sort(key=lambda event: event.start)
    ready = Ready(time=zero, evidence="self-reported", metered=True)
    notes = [*trace.notes, *_on_spans(trace, calls)]
    if agents := sum(span.sums for span in calls.spenders):
        measures.append(
            Measures(totals(calls.spenders) | _hidden_counts(calls, alone=len(spans) == 1))
        )
        notes.append(f"Agents' spans whose totals stand for calls without usage: {agents}.")
    else:
        notes += [*_on_tokens(work), *_on_time(work, wall)]
    if calls.doubtful:
        notes.append(f"Calls like another at that time, which may be copies: {calls.doubtful}.")
    return [ready, *work, *measures, _ended(trace, wall)], notes


def _hidden_counts(calls: Calls, alone: bool) -> dict[str, Value]:
    """Calls are unknown, unless each agent whose totals are counted has its own on record too."""
    hidden = {span.task for span in calls.spenders if span.sums} - {m.task for m in calls.models}
    names = ["llm_calls"] if hidden or not calls.models else []
    return dict.fromkeys([*names, *(_TOOL_COUNTS if alone else ())], _HIDDEN_CALLS)


def _ended(trace: Trace, wall: float | None) -> Ended:
    if trace.passed is None:
        return Ended("ungraded", "the trace has no verdict", wall)
    return Ended("passed" if trace.passed else "failed", "by the verdict beside the trace", wall)


def _model_call(span: Span, zero: float, others_counted: bool) -> ModelCall:
    seconds = span.seconds if span.timed else None
    waited = None if span.first_token is None else round(span.first_token - span.start, 6)
    call = ModelCall(
        start=round(span.start - zero, 6),
        seconds=seconds,
        model=span.model,
        usage=span.usage,
        ttft_seconds=waited if waited and seconds and 0 < waited <= seconds else None,
        cost=span.cost,
        task=span.task,
        finish="error" if span.failed else "",
    )
    if span.failed and span.usage == Usage() and others_counted:
        nothing = Usage(0, 0, 0, 0, 0, cache_write_tokens=0)  # It was refused.
        return replace(call, usage=nothing, cost=0.0)
    return call


def _on_other_traces(trace: Trace, replies: dict[str, Span]) -> Iterator[str]:
    """A gateway may log a call in a trace of its own. Which of the two is the trial is unknown."""
    for span in trace.spans.values():
        if span.kind == "model" and span.call_id:
            first = replies.setdefault(span.call_id, span)
            same = first.usage == span.usage and abs(first.start - span.start) < 1
            if same and first.trace != span.trace:
                yield f"A model call is also in the trace {first.trace}, and counts in both."
                return


def _on_spans(trace: Trace, calls: Calls) -> Iterator[str]:
    spans = trace.spans.values()
    if orphans := sum(bool(span.parent) and span.parent not in trace.spans for span in spans):
        yield f"Spans with a missing parent: {orphans}. The trace may be incomplete."
    if unended := sum(span.seconds is None and not span.parent for span in spans):
        yield f"Root spans with no end: {unended}. Wall time runs to the last time on record."
    if calls.unanswered:
        yield f"Requested tool calls with no sign that they ran, not counted: {calls.unanswered}."
    if calls.copies:
        yield f"Spans that log a call a second time, not counted: {calls.copies}."
    if calls.surplus:
        yield f"Tokens in an agent's total but in no call, not counted: {calls.surplus:,}."
    if not calls.models:
        yield "No model call is on record."


def _on_tokens(work: list[ModelCall | Action]) -> Iterator[str]:
    models = [call for call in work if isinstance(call, ModelCall)]
    for side in ("input", "output"):
        counts = [getattr(call.usage, f"{side}_tokens") for call in models]
        if None in counts:
            known = sum(filter(None, counts))
            yield (
                f"Model calls without {side} tokens: {counts.count(None)} of {len(counts)}, so "
                f"the total is unknown{f' (at least {known:,})' if known else ''}."
            )
    usages = [(c.usage.total_tokens, c.usage.input_tokens, c.usage.output_tokens) for c in models]
    if gap := sum(max(t - i - o, 0) for t, i, o in usages if t and i is not None and o is not None):
        yield f"Tokens in the reported totals that are neither input nor output: {gap:,}."


def _on_time(work: list[ModelCall | Action], wall: float | None) -> Iterator[str]:
    models = [call for call in work if isinstance(call, ModelCall)]
    if untimed := sum(call.seconds is None for call in models):
        yield f"Model calls that never ended, or were logged afterwards: {untimed}."
    elif wall and work:
        gaps = wall - covered((call.start, call.start + (call.seconds or 0)) for call in work)
        if gaps > max(wall * _NOTABLE_GAP, 1):
            yield (
                f"No model call or tool span covers {gaps:.1f} s of {wall:.1f} s. "
                "Calls may have gone unrecorded, so counts are lower bounds."
            )
