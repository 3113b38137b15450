"""Counts the tokens that only an agent's span holds, as the total of calls that it hides."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nfrspec.api import Usage, Value
from nfrspec.plugins.telemetry.traces.span import Span

Tree = Sequence[tuple[Span, Span | None]]  # each span with its parent, parents first
_COUNTS = ("input", "output", "cached", "cache_write", "reasoning")


def spenders(tree: Tree, calls: Sequence[Span]) -> list[Span]:
    """The spans whose usage adds up to the trace's: calls, and agents that stand for theirs."""
    counted = {call.id for call in calls}
    with_usage = [call for call in calls if call.usage != Usage()]
    below: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span, parent in reversed(tree):
        parts = below.pop(span.id, [])
        if span.id in counted:
            parts = [*(part for part in parts if part.kind == "model"), span]
        elif span.usage != Usage():
            if not span.sums:
                parts.append(span)  # such as an embedding, which a total above may include
            elif _tells_more(span, parts, counted) and not _is_beside(span, parts, with_usage):
                parts = [span]
        below[parent.id if parent else None] += parts
    return [span for span in below[None] if span.sums or span.id in counted]


def _tells_more(agent: Span, parts: Sequence[Span], counted: set[str]) -> bool:
    if not all(part.sums or part.id in counted for part in parts):
        return False
    has_gap = not parts or any(part.usage.all_tokens is None for part in parts)
    return has_gap and _tokens([agent]) > _tokens(parts)


def _is_beside(agent: Span, parts: Sequence[Span], calls: Sequence[Span]) -> bool:
    """Where parents were lost, an agent's calls stand next to it."""
    own, end = {part.id for part in parts}, agent.end or agent.start
    strays = (call for call in calls if call.id not in own and call.task in ("", agent.task))
    return any(agent.start <= call.start < end for call in strays)


def surplus(tree: Tree, spent: Sequence[Span]) -> int:
    """What an agent's total holds beyond the trace's: lost calls, or those of earlier turns."""
    if any(span.usage.all_tokens is None and not span.failed for span in spent):
        return 0
    largest = max((_tokens([span]) for span, _ in tree if span.sums), default=0)
    others = [span for span, _ in tree if span.kind == "other" and not span.sums]
    return max(largest - _tokens(spent) - _tokens(others), 0)


def _tokens(spans: Iterable[Span]) -> int:
    usages = (span.usage for span in spans)
    return sum(u.all_tokens or (u.input_tokens or 0) + (u.output_tokens or 0) for u in usages)


def totals(spans: Sequence[Span]) -> dict[str, Value]:
    """The metrics that are known of all of these."""
    spent = [span for span in spans if span.usage != Usage() or not span.failed]
    columns: dict[str, Sequence[float | None]] = {
        f"{name}_tokens": [getattr(span.usage, f"{name}_tokens") for span in spent]
        for name in _COUNTS
    }
    columns["total_tokens"] = [span.usage.all_tokens for span in spent]
    columns["cost"] = [span.cost for span in spent]
    return {
        name: round(sum(filter(None, values)), 9)
        for name, values in columns.items()
        if None not in values
    }
