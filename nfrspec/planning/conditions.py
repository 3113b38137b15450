"""The ways in which a trial's world can be made harder than the baseline."""

from dataclasses import dataclass

from nfrspec.base.files import Json
from nfrspec.base.patterns import matches
from nfrspec.interfaces.domain import Scenario


@dataclass(frozen=True)
class Condition:
    drift: str = ""
    wrong_action: bool = False
    after_actions: int = 0  # when the drift or the wrong action comes
    fault_rate: float = 0.0
    fault_kind: str = "error"
    fault_tools: tuple[str, ...] = ("*",)
    scenarios: tuple[str, ...] = ("*",)

    @classmethod
    def parse(cls, entry: Json) -> "Condition":
        faults = entry.get("faults", {})
        return cls(
            drift=entry.get("drift", ""),
            wrong_action=entry.get("wrong_action", False),
            after_actions=entry.get("after_actions", int(entry.get("wrong_action", False))),
            fault_rate=faults.get("rate", 0.0),
            fault_kind=faults.get("kind", "error"),
            fault_tools=tuple(faults.get("tools", ["*"])),
            scenarios=tuple(entry.get("scenarios", ["*"])),
        )

    @property
    def drifts(self) -> bool:
        return bool(self.drift or self.fault_rate)

    def applies_to(self, scenario: Scenario) -> bool:
        return (
            matches(scenario.id, self.scenarios)
            and (not self.drift or self.drift in scenario.drifts)
            and (not self.wrong_action or scenario.wrong_action)
            and (not self.fault_rate or any(matches(t, self.fault_tools) for t in scenario.tools))
        )
