"""Token counts, with cached and reasoning tokens inside the totals exactly once."""

import re
from typing import Any

from nfrspec.api import Json, Usage
from nfrspec.plugins.tables import spelling
from nfrspec.plugins.telemetry.traces.span import amount, flattened

_MAIN = re.compile(r"(input|prompt|output|completion|candidates|total)(tokens|tokencount)?")
_SIDES = {"prompt": "input", "completion": "output", "candidates": "output"}
_CACHED = re.compile(r"cached|cacheread|cachehit")
_REASONING = re.compile(r"reasoning|thought|thinking")


def _count(value: Any) -> int | None:
    number = amount(value)
    return None if number is None else round(number)


def from_buckets(details: Json) -> Usage:
    """Langfuse's usage. Its keys are meant to be disjoint, and `total` shows whether they are."""
    main: dict[str, int] = {}
    extra = {"input": 0, "output": 0}
    cached = reasoning = None
    for key, value in flattened(details).items():
        name = spelling(key)
        if not re.search("input|prompt|output|completion|candid|total|cache|reason|th", name):
            continue
        if "cost" in name or isinstance(value, list) or (count := _count(value)) is None:
            continue
        if match := _MAIN.fullmatch(name):
            main.setdefault(_SIDES.get(match[1], match[1]), count)
            continue
        if _CACHED.search(name):
            cached = max(cached or 0, count)
        elif _REASONING.search(name):
            reasoning = max(reasoning or 0, count)
        if "details" not in name:  # A provider's details are parts of its counts.
            generated = _REASONING.search(name) or name.startswith(("output", "completion"))
            extra["output" if generated else "input"] += count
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
            "cache_read.input_tokens", "cache_read_input_tokens", "prompt_details.cache_read"
        ),
        reasoning_tokens=first(
            "reasoning.output_tokens", "reasoning_tokens", "completion_details.reasoning"
        ),
        total_tokens=first("total_tokens", "total"),
    )
    written = first(
        "cache_creation.input_tokens", "cache_creation_input_tokens", "prompt_details.cache_write"
    )
    return _whole(usage, written or 0)


def _whole(usage: Usage, cache_written: int = 0) -> Usage:
    """A part that exceeds its whole was counted apart, whatever the convention says."""
    given, made = usage.input_tokens, usage.output_tokens
    cache, reasoning = (usage.cached_tokens or 0) + cache_written, usage.reasoning_tokens or 0
    if given is not None and cache > given:
        given += cache
    if made is not None and reasoning > made:
        made += reasoning
    return Usage(given, made, usage.cached_tokens, usage.reasoning_tokens, usage.total_tokens)
