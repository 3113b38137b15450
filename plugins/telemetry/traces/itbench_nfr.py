"""ITBench-NFR's folders: which scenario a dump belongs to, and what lies beside it."""

import os
import re
from pathlib import Path

from nfrspec.api import InputError, Problem, Problems, Value, read_text
from nfrspec.plugins.support.tables.read import read_json
from nfrspec.plugins.support.tables.values import Unreadable
from nfrspec.plugins.telemetry.traces.fields import amount
from nfrspec.plugins.telemetry.traces.records import Trace

_LOG, _SERVER = "evaluate.log", "vllm_metrics*.json"
_INCIDENT = re.compile(r"observations_(incident_\w+)\.json(\.gz)?")
_PASS = re.compile(r"""["']pass["']\s*:\s*(true|false)|[{}]|"(?:[^"\\\n]|\\.)*\"""", re.I)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Its two scripts name the same figures differently. A key that ends in _perc is a percentage.
_SERVER_KEYS = {
    "server_prompt_tokens": ("prompt_tokens",),
    "server_generation_tokens": ("generation_tokens",),
    "server_total_tokens": ("total_tokens",),
    "server_tokens_per_second": ("tokens_per_second", "system_throughput"),
    "server_requests": ("num_requests", "requests_completed"),
    "server_ttft_seconds": ("avg_ttft_seconds",),
    "server_request_seconds": ("avg_e2e_latency_seconds",),
    "server_inter_token_seconds": ("avg_inter_token_latency_seconds",),
    "server_prefill_seconds": ("avg_prefill_seconds", "avg_prefill_time_seconds"),
    "server_decode_seconds": ("avg_decode_seconds", "avg_decode_time_seconds"),
    "server_kv_cache_peak": ("max_kv_cache_usage_perc", "peak_gpu_cache_usage"),
    "server_cpu_cache_peak": ("peak_cpu_cache_usage",),
    "server_running_peak": ("max_requests_running",),
    "server_waiting_peak": ("max_requests_waiting",),
    "server_prefix_cache_hit_rate": ("prefix_cache_hit_rate_perc",),
}


def is_dump(path: Path) -> bool:
    return path.name.removesuffix(".gz") == "observations_dump.json"


def lies_beside(path: Path) -> bool:
    return path.name == _LOG or path.match(_SERVER)


def scenario_of(path: Path) -> str:
    if incident := _INCIDENT.fullmatch(path.name):
        return incident[1]
    return Path(os.path.abspath(path)).parent.name if is_dump(path) else ""


class Beside:
    """The verdict and the server's figures in one scenario's folder."""

    def __init__(self, folder: Path) -> None:
        self.problems = Problems()
        self._folder = folder
        self._passed: bool | None = None
        self._measures: dict[str, Value] = {}
        self._notes: list[str] = []
        if (folder / _LOG).is_file():
            with self.problems.gather():
                self._passed = _verdict(read_text(folder / _LOG))
                if self._passed is None:
                    self._notes.append(f'{_LOG} has no "pass", so the trial is ungraded.')
        # Each rerun overwrites the dump and adds one of these, with the time in its name.
        for path in sorted(folder.glob(_SERVER))[-1:]:
            with self.problems.gather():
                self._measures = _server_figures(path)
                self._notes.append(
                    f"Server figures are copied from {path.name}, whose script estimates them."
                )

    def attach(self, traces: list[Trace]) -> list[Trace]:
        """Give the dump's trace its verdict. Returns a stand-in if there is no single trace.

        An agent that crashes leaves no dump, and its failure must not vanish with it.
        """
        if self._passed is None and not self._notes:
            return []
        name = Path(os.path.abspath(self._folder)).name
        note = f"The folder holds {len(traces)} traces, so its verdict and figures stand alone."
        own = traces[0] if len(traces) == 1 else Trace(name, str(self._folder), name, notes=[note])
        if self._passed is not None:
            own.judge(self._passed)
        own.measures = self._measures
        own.notes += self._notes
        return [] if len(traces) == 1 else [own]


def _verdict(log: str) -> bool | None:
    """The last top-level "pass" among make's output. Details have a "pass" of their own."""
    depth, verdict = 0, None
    for token in _PASS.finditer(_COLOUR.sub("", log)):
        depth = max(depth + {"{": 1, "}": -1}.get(token[0], 0), 0)
        if token[1] and depth <= 1:
            verdict = token[1].lower() == "true"
    return verdict


def _server_figures(path: Path) -> dict[str, Value]:
    stored = next(iter(read_json(path)), None)
    if not isinstance(stored, dict):
        raise InputError(Problem("expected a JSON object of the server's figures", path))
    figures: dict[str, Value] = {}
    for name, keys in _SERVER_KEYS.items():
        for key in keys:
            if str(stored.get(key)).lower() == "nan":  # The mean over no request
                continue
            try:
                value = amount(stored.get(key))
            except Unreadable as error:
                raise InputError(Problem(f"'{key}' {error.reason}", path)) from error
            if value is not None:
                figures[name] = round(value / 100, 6) if key.endswith("_perc") else value
    return figures
