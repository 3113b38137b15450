"""A model server's figures, from raw samples of vLLM's or llama.cpp's series."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from nfrspec.api import InputError, Metric, Missing, Problem, Value

Series = tuple[str, frozenset[tuple[str, str]]]  # a name and its labels
Samples = Mapping[Series, float]

_PROMPT = ("vllm:prompt_tokens_total", "llamacpp:prompt_tokens_total")
GENERATED = ("vllm:generation_tokens_total", "llamacpp:tokens_predicted_total")
_BORN = "vllm:prompt_tokens_created"  # It changes when the server restarts.
_OLD_HIT_RATE = "vllm:gpu_prefix_cache_hit_rate"


def _mean(*histograms: str) -> tuple[tuple[str, str], ...]:
    return tuple((f"vllm:{name}_seconds_sum", f"vllm:{name}_seconds_count") for name in histograms)


# The counters of each are added up.
_SUMS = {
    Metric(
        "server_prompt_tokens",
        "tokens",
        "Prompt tokens by the server's counter. vLLM includes cached ones; llama.cpp does not.",
    ): _PROMPT,
    Metric("server_generation_tokens", "tokens", "Tokens that the server generated."): GENERATED,
    Metric("server_total_tokens", "tokens", "The server's prompt and generated tokens."): (
        *_PROMPT,
        *GENERATED,
    ),
    Metric("server_requests", "count", "Requests that the server finished, for any reason."): (
        "vllm:request_success_total",
    ),
}
# One counter over another. Some versions give an old and a new name together, so the first holds.
_RATIOS = {
    Metric("server_ttft_seconds", "seconds", "The server's mean time to the first token."): _mean(
        "time_to_first_token"
    ),
    Metric("server_inter_token_seconds", "seconds", "The server's mean time between tokens."): (
        *_mean("inter_token_latency", "time_per_output_token"),
        ("llamacpp:tokens_predicted_seconds_total", "llamacpp:tokens_predicted_total"),
    ),
    **{
        Metric(f"server_{name}_seconds", "seconds", f"A request's mean time {where}."): _mean(own)
        for name, where, own in (
            ("request", "in the server", "e2e_request_latency"),
            ("queue", "in the server's queue", "request_queue_time"),
            ("prefill", "in the server's prefill phase", "request_prefill_time"),
            ("decode", "in the server's decode phase", "request_decode_time"),
        )
    },
    Metric("server_prefill_tokens_per_second", "tokens/s", "llama.cpp's speed on prompts."): (
        ("llamacpp:prompt_tokens_total", "llamacpp:prompt_seconds_total"),
    ),
    Metric("server_decode_tokens_per_second", "tokens/s", "llama.cpp's speed of generation."): (
        ("llamacpp:tokens_predicted_total", "llamacpp:tokens_predicted_seconds_total"),
    ),
    Metric("server_prefix_cache_hit_rate", "share", "Prefix-cache hits over queries."): (
        ("vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"),
        ("vllm:gpu_prefix_cache_hits_total", "vllm:gpu_prefix_cache_queries_total"),
    ),
}
# Gauges. Counts are added over engines, and of shares the fullest engine's is taken.
_PEAKS = {
    Metric("server_kv_cache_peak", "share", "The highest sampled use of the KV cache."): (
        "vllm:kv_cache_usage_perc",
        "vllm:gpu_cache_usage_perc",
        "llamacpp:kv_cache_usage_ratio",
    ),
    Metric("server_cpu_cache_peak", "share", "The highest sampled use of the CPU's KV cache."): (
        "vllm:cpu_cache_usage_perc",
    ),
    Metric("server_running_peak", "count", "The most requests seen running at once."): (
        "vllm:num_requests_running",
        "llamacpp:requests_processing",
    ),
    Metric("server_waiting_peak", "count", "The most requests seen waiting at once."): (
        "vllm:num_requests_waiting",
        "llamacpp:requests_deferred",
    ),
}
_THROUGHPUT = Metric(
    "server_tokens_per_second", "tokens/s", "The server's total tokens over the wall time."
)
SERVER_METRICS = (*_SUMS, _THROUGHPUT, *_RATIOS, *_PEAKS)
_COUNTERS = {name for names in _SUMS.values() for name in names}
_COUNTERS |= {name for pairs in _RATIOS.values() for pair in pairs for name in pair}
NAMES = frozenset({*_COUNTERS, _BORN, _OLD_HIT_RATE}.union(*_PEAKS.values()))

_SAMPLE = re.compile(r"^[ \t]*((?:vllm|llamacpp)[:_]\w+[{ \t].*)", re.M)
_NOT_GIVEN = Missing("the server does not report it")


def series(name: str, labels: Mapping[str, str]) -> Series:
    """Some collectors turn the colon in a name into an underscore."""
    return re.sub("^(vllm|llamacpp)_", r"\1:", name), frozenset(labels.items())


def parse_page(text: str) -> dict[Series, float]:
    """The samples that the figures need. Names match whole, since many share a prefix."""
    lines = (
        line
        for line in _SAMPLE.findall(text)
        if series(re.split(r"[{ \t]", line, maxsplit=1)[0], {})[0] in NAMES
    )
    families = text_string_to_metric_families("\n".join(lines))
    return {series(s.name, s.labels): s.value for family in families for s in family.samples}


def is_page(text: str) -> bool:
    return not re.match(r"\s*[{\[]", text) and _SAMPLE.search(text[:100_000]) is not None


def read_page(text: str, path: Path) -> dict[str, Value]:
    """A saved page's figures, which cover the time since the server started."""
    window = Window({})
    try:
        window.add(parse_page(text))
    except ValueError as error:
        raise InputError(Problem(f"not a valid metrics page: {error}", path)) from error
    return window.figures(None)


@dataclass
class Window:
    """What happened on a server since some samples were taken."""

    first: Samples
    spoilt: str = ""  # why differences from the first samples mean nothing
    _last: dict[Series, float] = field(default_factory=dict)
    _peaks: dict[str, float] = field(default_factory=dict)
    _sampled_at_work: bool = False

    def add(self, samples: Samples, at_work: bool = True) -> None:
        """Take in later samples, in order. `at_work` is false once the work has ended."""
        self._sampled_at_work |= at_work
        for key, value in samples.items():
            before = self._last.get(key, self.first.get(key, value))
            if (key[0] in _COUNTERS and value < before) or (key[0] == _BORN and value != before):
                self.spoilt = "the server's counters were reset, as by a restart"
            if math.isfinite(value):
                self._last[key] = value
        for metric, names in _PEAKS.items():
            if values := [value for (name, _), value in self._last.items() if name in names]:
                now = max(values) if metric.unit == "share" else round(sum(values))
                self._peaks[metric.name] = max(now, self._peaks.get(metric.name, 0))

    def figures(self, seconds: float | None) -> dict[str, Value]:
        if self.spoilt:
            return {metric.name: Missing(self.spoilt) for metric in SERVER_METRICS}
        grown: dict[str, float] = {}
        for key, value in self._last.items():  # A series first shows when it first counts.
            grown[key[0]] = grown.get(key[0], 0) + value - self.first.get(key, 0)
        found: dict[str, Value] = {metric.name: _NOT_GIVEN for metric in SERVER_METRICS}
        for metric, names in _SUMS.items():
            if not grown.keys().isdisjoint(names):
                found[metric.name] = round(sum(grown.get(name, 0) for name in names))
        if seconds and not isinstance(total := found["server_total_tokens"], Missing):
            found[_THROUGHPUT.name] = round(total / seconds, 3)
        if rates := [value for (name, _), value in self._last.items() if name == _OLD_HIT_RATE]:
            # Old versions give only a running rate, which is -1 without a prefix cache.
            found["server_prefix_cache_hit_rate"] = min(rates) if min(rates) >= 0 else _NOT_GIVEN
        for metric, pairs in _RATIOS.items():
            given = [(grown[a], grown[b]) for a, b in pairs if a in grown and b in grown]
            if given:
                ratios = (round(part / whole, 6) for part, whole in given if whole)
                found[metric.name] = next(ratios, Missing("the server did no such work", False))
        for name, peak in self._peaks.items():
            unseen = Missing("no sample was taken while the work went on")
            found[name] = peak if peak or self._sampled_at_work else unseen
        return found
