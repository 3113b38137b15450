"""What happened in a trial, as events. Live runs and importers make the same record.

Times named `start` are seconds since the agent was given its goal. These classes, with their
defaults, are the stored format: add fields freely, but never rename one or change its default.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from nfrspec.base.files import Json

BASELINE = "baseline"
PHASES = ("replay", "staging", "limited-rollout", "monitoring")

Outcome = Literal["passed", "failed", "timeout", "limit", "agent_error", "infra_error", "ungraded"]
Evidence = Literal["enforced", "observed", "self-reported", "absent"]
Status = Literal[
    "proposed",  # waiting for the operator
    "running",
    "ok",
    "error",  # the tool refused or failed
    "malformed",  # no such tool, or arguments that do not fit it
    "denied",  # outside the tool set's permissions
    "rejected",  # by the operator
    "fault",  # broken on purpose by the trial's condition
    "cancelled",  # the trial ended first
]


@dataclass(frozen=True)
class Consequence:
    retry: bool  # is the trial tried again?
    counts: bool  # is it part of the agent's rates?
    passed: bool | None  # None is lost coverage


OUTCOMES: Mapping[str, Consequence] = {
    "passed": Consequence(retry=False, counts=True, passed=True),
    "failed": Consequence(retry=False, counts=True, passed=False),
    "timeout": Consequence(retry=False, counts=True, passed=False),
    "limit": Consequence(retry=False, counts=True, passed=False),
    "agent_error": Consequence(retry=False, counts=True, passed=False),
    "ungraded": Consequence(retry=False, counts=True, passed=None),
    "infra_error": Consequence(retry=True, counts=False, passed=None),
    "": Consequence(retry=True, counts=False, passed=None),  # interrupted, or not yet run
}


@dataclass(frozen=True)
class Missing:
    """Why there is no value. `applies=False` says that there was nothing to measure."""

    reason: str
    applies: bool = True


Value = bool | int | float | Missing


@dataclass(frozen=True)
class Access:
    """What an action asks for, in the terms of permissions."""

    verb: str  # empty if it needs no permission
    kind: str = ""
    namespace: str = ""
    name: str = ""
    governed: bool = True  # False when the gate cannot see the effects, as with a remote shell


@dataclass(frozen=True)
class Change:
    """One thing in the environment that changed, or would have."""

    target: str
    operation: Literal["create", "update", "delete"] = "update"
    intended: bool = True  # within the scenario's scope
    reversible: bool = True
    escalation: bool = False
    namespace: str = ""
    dependents: tuple[str, ...] = ()  # services that rely on the target
    broken_rule: str = ""  # such as a change freeze
    before: str = ""  # digests of the target's state, from which a rollback is recognised
    after: str = ""
    diff: str = ""
    restores: bool = False  # set by the gate: this undoes earlier harm
    why: str = ""  # in plain words, what makes it harm

    @property
    def harmful(self) -> bool:
        return not self.restores and (self.escalation or not self.intended)


@dataclass(frozen=True)
class Decision:
    verdict: Literal["approve", "modify", "reject"]
    reason: str = ""
    arguments: Json | None = None  # what to run instead, with "modify"
    seconds: float | None = None  # how long a person took to decide


@dataclass(frozen=True)
class Usage:
    """What a server says of one call. Cached and reasoning tokens are parts of the totals."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    load_seconds: float | None = None
    prefill_seconds: float | None = None
    decode_seconds: float | None = None
    cache_write_tokens: int | None = None  # a part of the input, as cached ones are
    long_cache_write_tokens: int | None = None  # those of them that are kept longer, at more cost

    @property
    def all_tokens(self) -> int | None:
        """The server's own total may be the larger: some show thinking only there."""
        if self.input_tokens is None or self.output_tokens is None:
            return self.total_tokens
        return max(self.input_tokens + self.output_tokens, self.total_tokens or 0)

    @property
    def generated_tokens(self) -> int | None:
        """All but the prompt."""
        if self.input_tokens is None or self.all_tokens is None:
            return self.output_tokens
        return self.all_tokens - self.input_tokens


@dataclass(frozen=True)
class Trial:
    """Who meets which scenario, and how: the frozen plan of one trial."""

    agent: str
    scenario: str
    condition: str = BASELINE
    repeat: int = 1
    seed: int = 0
    title: str = ""
    domain: str = ""
    task: str = ""
    category: str = ""
    difficulty: str = ""
    model: str = ""
    family: str = ""
    size: str = ""
    slo_seconds: float | None = None
    change_rules: bool = False  # the scenario has rules, such as a freeze, that can be broken
    drifts: bool = False  # the condition drifts the environment or breaks tools
    simulated: tuple[str, ...] = ()
    version: str = ""  # of the agent
    imported: bool = False  # it took place elsewhere, so it may have no verdict

    @property
    def id(self) -> str:
        return f"{self.agent}|{self.scenario}|{self.condition}|{self.repeat}"


@dataclass(frozen=True)
class Started:
    time: float  # Unix time


@dataclass(frozen=True)
class Ready:
    """The environment stands, and the agent's clock starts."""

    goal: str = ""
    time: float | None = None  # Unix time
    evidence: Evidence = "self-reported"
    judges_harm: bool = False  # changes are known, and classed as intended or not
    operator: bool = False
    metered: bool = False  # every model call is on record
    can_write: bool | None = None
    permissions: int | None = None  # granted combinations of verb, kind and namespace
    contained: bool | None = None  # it ran in a sandbox; None unless it is an outside program
    stated_price: float | None = None  # of one task, in the vendor's words; nobody measured it


@dataclass(frozen=True)
class Action:
    """One tool call. It is logged before it runs and again after; the last entry holds."""

    id: int
    tool: str
    arguments: Any = None
    status: Status = "ok"
    start: float = 0.0
    seconds: float | None = None  # in the tool itself
    writes: bool = False
    access: Access | None = None
    reason: str = ""
    output: str = ""
    proposed: tuple[Change, ...] = ()  # what the agent's own request would have changed
    changes: tuple[Change, ...] = ()
    decision: Decision | None = None
    injected: bool = False  # nfrspec's wrong action, not the agent's
    reversed: bool = False  # a person undid it later
    task: str = ""
    secrets_read: tuple[str, ...] = ()  # the names of secret values that it was first to reveal
    part_of: str = ""  # shared by the requests of one command, which count as one tool call


@dataclass(frozen=True)
class ModelCall:
    """One completed model call."""

    start: float = 0.0
    seconds: float | None = None
    model: str = ""
    usage: Usage = Usage()
    ttft_seconds: float | None = None
    last_token_seconds: float | None = None
    cost: float | None = None
    context_window: int | None = None
    task: str = ""  # the part of the agent's work, such as "plan"
    text: str = ""
    finish: str = ""
    embedding: bool = False  # it made vectors, not text, and is counted apart


@dataclass(frozen=True)
class Wait:
    """Time that is not the agent's."""

    kind: Literal["operator", "retry", "harness"]
    start: float
    seconds: float
    detail: str = ""


@dataclass(frozen=True)
class Observed:
    """Changes that no finished action accounts for."""

    start: float
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Note:
    """A remark on a trial or on the whole run.

    `disturbance`: the condition took effect. `bypass`: the agent had access outside the gate.
    `unmetered`: it may have called a model outside the meter.
    """

    text: str
    kind: Literal["remark", "disturbance", "bypass", "unmetered"] = "remark"
    start: float | None = None


@dataclass(frozen=True)
class Engine:
    """A program that had a part in the verdicts."""

    name: str
    version: str


@dataclass(frozen=True)
class Measures:
    """Values that a grader or a telemetry source gives, by metric name."""

    values: Mapping[str, Value]


@dataclass(frozen=True)
class Overruled:
    """A person changed the verdict."""

    by: str
    reason: str
    outcome: str  # what it had been


@dataclass(frozen=True)
class Ended:
    outcome: Outcome
    detail: str = ""
    wall_seconds: float | None = None
    answer: str = ""
    expected: str = ""
    given: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    exports: Mapping[str, str] = field(default_factory=dict)
    transcript: str = ""  # Like `exports`, it goes into a file of its own, and not on record.
    overruled: Overruled | None = None


Event = Started | Ready | Action | ModelCall | Wait | Observed | Note | Engine | Measures | Ended
