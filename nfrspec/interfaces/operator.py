"""What an operator provides: a decision on each proposed change."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from nfrspec.interfaces.part import Part
from nfrspec.record.events import Action, Decision, Trial


class Operator(Part, ABC):
    named_tools: Sequence[Sequence[str]] = ()  # lists of tools in its options, to be checked
    # And lists of patterns for a "verb", "kind" or "namespace", to be held against the actions.
    named_values: Sequence[tuple[str, Sequence[str]]] = ()
    uses_terminal = False

    @abstractmethod
    async def review(self, trial: Trial, goal: str, action: Action) -> Decision:
        """Decide on an action that writes. `action.proposed` is what it would change."""
