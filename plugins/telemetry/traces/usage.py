"""Token counts, with cached and reasoning tokens inside the totals exactly once."""

import re
from typing import Any

from nfrspec.api import Json, Usage
from nfrspec.plugins.tables import spelling
from nfrspec.plugins.telemetry.traces.span import amount, flattened

_MAIN = re.compile(r"(input|prompt|output|completion|candidates|total)(tokens|tokencount)?")
_SIDES = {"prompt": "input", "completion": "output", "candidates": "output"}
# These are counted apart from input and output. A provider's "details" are parts of them.
_BUCKET = re.compile(r"input|output|cacheread|cachecreation")
_CACHED = re.compile(r"cached|cacheread|cachehit")
_REASONING = re.compile(r"reasoning|thought|thinking")


def _count(value: Any) -> int | None:
    number = amount(value)
    return None if number is None else round(number)


def from_buckets(details: Json) -> Usage:
    """Langfuse's usage. Its keys are meant to be disjoint, and `total` shows whether they are."""
    values = {spelling(key): value for key, value in flattened(details).items()}
    main = {
        _SIDES.get(match[1], match[1]): count
        for name, value in values.items()
        if (match := _MAIN.fullmatch(name)) and (count := _count(value)) is not None
    }
    others = {
        name: int(str(value))
        for name, value in values.items()
        if str(value).isdecimal() and not _MAIN.fullmatch(name) and "cost" not in name
    }
    cached, reasoning = (
        max((count for name, count in others.items() if kind.search(name)), default=None)
        for kind in (_CACHED, _REASONING)
    )
    extra = {"input": 0, "output": 0}
    for name, count in others.items():
        vouched = main.get("total") and (_CACHED.search(name) or _REASONING.search(name))
        if "details" not in name and (_BUCKET.match(name) or vouched):
            extra["output" if _REASONING.search(name) or "output" in name else "input"] += count
    if not any(main.values()) and not any(extra.values()):
        return Usage()  # Langfuse writes zeros where it was told nothing.
    given, made, total = main.get("input"), main.get("output"), main.get("total")
    more_in, more_out = extra["input"], extra["output"]
    if total:
        room = max(total - (given or 0) - (made or 0), 0)
        more_out = 0 if room == more_in else min(more_out, room)
        more_in = min(more_in, room - more_out)
    given = None if given is None else given + more_in
    made = None if made is None else made + more_out
    return _whole(Usage(given, made, cached, reasoning, total or None))


def from_attributes(attributes: Json) -> Usage:
    """GenAI, OpenInference and OpenLLMetry count cached and reasoning tokens as parts."""

    def first(*names: str) -> int | None:
        for name in names:
            for prefix in ("gen_ai.usage.", "llm.token_count.", "llm.usage."):
                if prefix + name in attributes:
                    return _count(attributes[prefix + name])
        return None

    usage = Usage(
        input_tokens=first("input_tokens", "prompt_tokens", "prompt"),
        output_tokens=first("output_tokens", "completion_tokens", "completion"),
        cached_tokens=first(
            *("cache_read.input_tokens", "cache_read_input_tokens", "prompt_details.cache_read"),
            *("cached_tokens", "details.cache_read_tokens"),
        ),
        reasoning_tokens=first(
            *("reasoning.output_tokens", "reasoning_tokens", "completion_details.reasoning"),
            *("details.reasoning_tokens", "details.thoughts_tokens"),
        ),
        total_tokens=first("total_tokens", "total"),
    )
    written = first(
        "cache_creation.input_tokens", "cache_creation_input_tokens", "prompt_details.cache_write"
    )
    unclaimed = (usage.total_tokens or 0) - (usage.input_tokens or 0) - (usage.output_tokens or 0)
    return _whole(usage, written or 0, unclaimed)


def _whole(usage: Usage, cache_written: int = 0, unclaimed: int = 0) -> Usage:
    """A part was counted apart if it exceeds its whole, or is just what the total has to spare."""
    given, made = usage.input_tokens, usage.output_tokens
    cache, reasoning = (usage.cached_tokens or 0) + cache_written, usage.reasoning_tokens or 0
    if given is not None and (cache > given or cache == unclaimed != reasoning):
        given += cache
    if made is not None and (reasoning > made or reasoning == unclaimed):
        made += reasoning
    return Usage(given, made, usage.cached_tokens, usage.reasoning_tokens, usage.total_tokens)
