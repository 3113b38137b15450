"""What an agent is, and all that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nfrspec.gate import Gate
from nfrspec.meter import Meter
from nfrspec.resources import Part


@dataclass(frozen=True)
class Session:
    goal: str
    gate: Gate
    meter: Meter | None  # present when the agent has a backend
    seed: int
    deliverables: Sequence[str]  # files to hand in with the tool `submit_file`
    # For an outside program: opens the environment to a working folder, and yields variables.
    connect: Callable[[Path], AbstractAsyncContextManager[Mapping[str, str]]]
    # Surrounds work that is nfrspec's own, such as starting a proxy; the agent's clock stops.
    paused: Callable[[], AbstractContextManager[None]]
    note: Callable[[str], None]  # puts a remark on the trial's record


class Agent(Part, ABC):
    """One instance serves all of an agent's trials, several at a time."""

    backend: Literal["none", "optional", "required"] = "none"
    model_free = False  # it calls no model at all, so its tokens are zero and not unknown

    @abstractmethod
    async def run(self, session: Session) -> str:
        """Work towards the goal, and return the final answer."""
