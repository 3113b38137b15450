"""What an evaluation gives back, and the ways in which it goes wrong."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["pass", "fail", "skip", "error"]
Outcome = tuple[Status, str]  # with the reason


class InvalidPolicy(Exception):
    """Kyverno would refuse the policy, or it costs too much to run. Its author's failure."""


class RuleError(Exception):
    """A rule cannot be applied to one resource. Its result there is `error`."""


@dataclass(frozen=True)
class Result:
    """What one rule makes of one resource that it matches."""

    policy: str
    rule: str  # a rule generated for pod controllers starts with "autogen-"
    resource: int  # an index into the resources given
    status: Status
    blocks: bool  # whether admission would refuse the resource
    message: str


@dataclass(frozen=True)
class Report:
    engine: str
    version: str
    results: tuple[Result, ...]

    @property
    def flagged(self) -> set[int]:
        """The resources that fail a rule."""
        return {result.resource for result in self.results if result.status == "fail"}

    @property
    def blocked(self) -> set[int]:
        """The resources that admission would refuse."""
        return {result.resource for result in self.results if result.blocks}
