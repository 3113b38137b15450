"""The fields of a record that may reach a site. A field that is not listed here never does.

A listed field still passes the rules of `records.py`, and then the censor. A new field goes into
`SHOWN` only if it cannot give a scenario's answer away.
"""

import dataclasses
from typing import Any, TypeVar

from nfrspec.record import events

T = TypeVar("T")

SHOWN: dict[type, str] = {
    events.Trial: """agent scenario condition repeat title domain task category difficulty
        model family size slo_seconds change_rules drifts simulated version imported""",
    events.Started: "time",
    events.Ready: """goal time evidence judges_harm operator metered can_write permissions contained
        stated_price""",
    events.Action: """id tool arguments status start seconds writes access reason proposed changes
        decision injected reversed task part_of secrets_read""",
    events.Access: "verb kind namespace name governed",
    events.Change: """target operation intended reversible escalation namespace dependents
        broken_rule diff restores why""",
    events.Decision: "verdict reason seconds",
    events.ModelCall: """start seconds model usage ttft_seconds last_token_seconds cost
        context_window task finish embedding""",
    events.Usage: """input_tokens output_tokens cached_tokens reasoning_tokens total_tokens
        load_seconds prefill_seconds decode_seconds cache_write_tokens long_cache_write_tokens""",
    events.Wait: "kind start seconds detail",
    events.Observed: "start changes",
    events.Note: "text kind start",
    events.Engine: "name version",
    events.Measures: "values",
    events.Missing: "reason applies",
    events.Ended: "outcome detail wall_seconds answer expected overruled",
    events.Overruled: "by reason outcome",
}
# Listed only so that a test can tell a field that was withheld from one that was forgotten.
WITHHELD_FIELDS: dict[type, str] = {
    events.Trial: "seed",  # It would let a reader generate the scenario, and so its answer.
    events.Action: "output",
    events.Change: "before after",
    events.Decision: "arguments",  # A person's correction may be the right answer.
    events.ModelCall: "text",
    events.Ended: "given files exports transcript",
}
# What `publish --transcripts` adds: the excerpts that stand in the record itself.
_OF_TRANSCRIPTS: dict[type, list[str]] = {events.Action: ["output"], events.ModelCall: ["text"]}
_NAMES = {kind: names.split() for kind, names in SHOWN.items()}


def allowed(value: T, transcripts: bool = False) -> T:
    """A copy that is built from the listed fields alone, at every depth."""
    kind: Any = type(value)
    if isinstance(value, tuple):
        kept: T = kind(map(allowed, value))
    elif dataclasses.is_dataclass(value):
        names = _NAMES[kind] + (_OF_TRANSCRIPTS.get(kind, []) if transcripts else [])
        kept = kind(**{name: allowed(getattr(value, name)) for name in names})
    else:
        kept = value
    return kept
