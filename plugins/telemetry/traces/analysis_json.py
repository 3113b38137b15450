"""A record's metrics under the key names of ITBench-NFR's analysis.json."""

import json
from collections import Counter

from nfrspec.api import Json, Metric, Missing, Record, Workload
from nfrspec.plugins.metrics import efficiency


def analysis_json(record: Record) -> dict[str, str]:
    work = Workload(record)
    spreads = work.distributions()

    def value(metric: Metric, scale: int = 1) -> float | None:
        found = metric.of(record)
        return None if isinstance(found, Missing) else round(found * scale, 6)

    def milliseconds(name: str) -> Json:
        spread = spreads.get(name, {"n": 0})
        spread["avg"] = spread.get("mean")
        keys = ("avg", "min", "max", "total", "p50", "p95", "p99")
        stats = {key: spread.get(key) and round(spread[key] * 1000, 3) for key in keys}
        return stats | {"count": spread["n"]}

    calls, errors = value(efficiency.tool_calls), value(efficiency.tool_errors)
    document = {
        "end_to_end_latency_ms": value(efficiency.wall_seconds, 1000),
        "token_usage_per_task": {
            task or "unassigned": sums["total_tokens"] for task, sums in work.by_task().items()
        },
        "llm_stats": {
            "total_calls": value(efficiency.llm_calls),
            "total_reasoning_tokens": value(efficiency.reasoning_tokens),
            "total_input_tokens": value(efficiency.input_tokens),
            "total_output_tokens": value(efficiency.output_tokens),
            "total_usage": value(efficiency.total_tokens),
            "planning_overhead_percent": value(efficiency.planning_overhead, 100),
        },
        "prompt_completion_ratio": value(efficiency.prompt_completion_ratio),
        "repeated_tool_calls": _repeats(work),
        "tool_reuse_rate": _reuse(work),
        "tool_error_rate": {
            "successful": None if calls is None or errors is None else calls - errors,
            "errors": errors,
            "rate_percent": value(efficiency.tool_error_rate, 100),
        },
        "context_window_utilization": {
            "average": value(efficiency.context_use),
            "geometric_mean": value(efficiency.context_use_geomean),
            "max": value(efficiency.context_use_max),
        },
        "throughput": {
            "average_per_call_tokens_per_sec": value(efficiency.llm_throughput),
            "ultimate_tokens_per_sec": value(efficiency.end_to_end_throughput),
        },
        "trtt_stats": milliseconds("tool_round_trip_seconds"),
        "processing_stats": milliseconds("processing_seconds"),
        "llm_execution_stats": milliseconds("llm_call_seconds"),
    }
    return {"analysis.json": json.dumps(document, indent=2) + "\n"}


def _repeats(work: Workload) -> Json | None:
    if work.repeats is None:
        return None
    counts: dict[str, Counter[str]] = {}
    for action in work.repeats:
        call = action.arguments
        text = call if isinstance(call, str) else json.dumps(call, sort_keys=True)
        counts.setdefault(action.tool, Counter())[text] += 1
    return counts


def _reuse(work: Workload) -> Json:
    """Its usages are the calls that reached a tool."""
    tools = work.by_tool()
    used = {tool: n for tool, row in tools.items() if (n := row["calls"] - row["malformed"])}
    repeated = None if work.repeats is None else len(work.repeats)

    def percent(part: int | None, whole: int) -> float | None:
        return round(100 * part / whole, 4) if whole and part is not None else None

    traced = work.record.evidence != "absent"
    return {
        "total_usages": sum(used.values()) if traced else None,
        "repeated_usages": repeated if traced else None,
        "overall_rate_percent": percent(repeated, sum(used.values())),
        "per_tool": {tool: percent(tools[tool]["repeats"], n) for tool, n in used.items()},
    }
