"""Token counts, with cached and reasoning tokens inside the totals exactly once."""

import re
from dataclasses import replace
from typing import Any

from nfrspec.api import Json, Usage
from nfrspec.plugins.support.tables.read import spelling
from nfrspec.plugins.support.tables.values import is_empty, read_counts
from nfrspec.plugins.telemetry.traces.fields import amount, flattened

_MAIN = re.compile(r"(input|prompt|output|completion|candidates|total)(tokens|tokencount)?")
_SIDES = {"prompt": "input", "completion": "output", "candidates": "output"}
# These are counted apart from input and output. A provider's "details" are parts of them.
_BUCKET = re.compile(r"input|output|cacheread|cachecreation|cachewrite")
_CACHED = re.compile(r"cached|cacheread|cachehit")
_WRITTEN = re.compile(r"cachecreation|cachewrite")
_REASONING = re.compile(r"reasoning|thought|thinking")
_PREFIXES = (
    "gen_ai.usage.",
    "llm.token_count.",
    "llm.usage.",
    "ai.usage.",
    "gen_ai.aggregated_usage.",
)
# What follows a prefix, in any spelling. The first that a span has counts.
_NAMES = {
    "input_tokens": "input_tokens prompt_tokens prompt",
    "output_tokens": "output_tokens completion_tokens completion",
    "total_tokens": "total_tokens total",
    "cached_tokens": "cache_read.input_tokens prompt_details.cache_read cached_tokens"
    " details.cache_read_tokens details.cache_read_input_tokens input_tokens.cached"
    " inputTokenDetails.cacheReadTokens cachedInputTokens cache_read_tokens",
    "cache_write_tokens": "cache_write.input_tokens cache_creation.input_tokens"
    " prompt_details.cache_write details.cache_write_tokens details.cache_creation_input_tokens"
    " input_tokens.cache_write inputTokenDetails.cacheWriteTokens cache_write_tokens",
    "reasoning_tokens": "reasoning.output_tokens reasoning_tokens completion_details.reasoning"
    " details.reasoning_tokens details.thoughts_tokens output_tokens.reasoning"
    " outputTokenDetails.reasoningTokens",
}
_SPELLINGS = {field: list(map(spelling, names.split())) for field, names in _NAMES.items()}


def _count(value: Any) -> int | None:
    if is_empty(str(value)):
        return None
    whole = value if isinstance(value, int) else read_counts([str(value)])[0]
    return int(amount(whole) or 0)


def from_buckets(details: Json) -> Usage:
    """Langfuse's usage. Its keys are meant to be disjoint, and `total` shows whether they are."""
    values = {spelling(key): value for key, value in flattened(details).items()}
    main = {
        _SIDES.get(match[1], match[1]): count
        for name, value in values.items()
        if (match := _MAIN.fullmatch(name)) and (count := _count(value)) is not None
    }
    others = {
        name: int(float(value))
        for name, value in values.items()
        if re.fullmatch(r"\d+(\.0)?", str(value)) and not _MAIN.fullmatch(name)
        if "cost" not in name
    }
    # Anthropic splits its cache writes by how long they last, with or without their sum.
    split = [others.pop(name) for name in list(others) if "ephemeral" in name]
    cached, reasoning = (
        max((count for name, count in others.items() if kind.search(name)), default=None)
        for kind in (_CACHED, _REASONING)
    )
    writes = {name: count for name, count in others.items() if _WRITTEN.search(name)}
    by_lifetime = sum(count for name, count in writes.items() if name.endswith(("5m", "1h")))
    written = max(*writes.values(), by_lifetime, sum(split)) if writes or split else None
    extra = {"input": 0, "output": 0}
    for name, count in others.items():
        vouched = main.get("total") and any(k.search(name) for k in (_CACHED, _REASONING))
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
    return _whole(Usage(given, made, cached, reasoning, total or None, cache_write_tokens=written))


def from_attributes(attributes: Json) -> Usage:
    """GenAI, OpenInference, OpenLLMetry and Vercel count cached and reasoning tokens as parts."""
    told = {
        spelling(key.removeprefix(prefix)): value
        for prefix in reversed(_PREFIXES)
        for key, value in attributes.items()
        if key.startswith(prefix) and not isinstance(value, dict) and value not in (None, "NaN")
    }
    counts = {
        field: _count(next((told[name] for name in names if name in told), None))
        for field, names in _SPELLINGS.items()
    }
    usage = Usage(**counts)
    unclaimed = (usage.total_tokens or 0) - (usage.input_tokens or 0) - (usage.output_tokens or 0)
    return _whole(usage, unclaimed)


def _whole(usage: Usage, unclaimed: int = 0) -> Usage:
    """A part was counted apart if it exceeds its whole, or is just what the total has to spare."""
    given, made = usage.input_tokens, usage.output_tokens
    cache = (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
    reasoning = usage.reasoning_tokens or 0
    if given is not None and (cache > given or cache == unclaimed != reasoning):
        given += cache
    if made is not None and (reasoning > made or reasoning == unclaimed):
        made += reasoning
    return replace(usage, input_tokens=given, output_tokens=made)
