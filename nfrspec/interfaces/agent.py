"""What an agent is, and all that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nfrspec.base.files import Json
from nfrspec.interfaces.backend import ModelMeter
from nfrspec.interfaces.part import Part
from nfrspec.interfaces.tools import ActionGate


@dataclass(frozen=True)
class Session:
    goal: str
    gate: ActionGate
    meter: ModelMeter | None  # present when the agent has a backend
    seed: int
    deliverables: Sequence[str]  # files to hand in with the tool `submit_file`
    # For an outside program: opens the environment to a working folder, and yields variables.
    connect: Callable[[Path], AbstractAsyncContextManager[Mapping[str, str]]]
    # Surrounds work that is nfrspec's own, such as starting a proxy; the agent's clock stops.
    paused: Callable[[], AbstractContextManager[None]]
    note: Callable[[str], None]  # puts a remark on the trial's record
    solve: Callable[[ActionGate], Awaitable[str]] | None = None  # only for `told_the_answer`
    terms: Json = field(default_factory=dict)  # what the goal says, as data; see `Environment`
    # Surrounds the life of a program that can work while its calls wait, so that `paused` gives
    # it no time. It takes a function for the CPU seconds that the program has used, if one exists.
    apart: Callable[[Callable[[], float] | None], AbstractContextManager[object]] = nullcontext


class Agent(Part, ABC):
    """One instance serves all of an agent's trials, several at a time."""

    backend: Literal["none", "optional", "required"] = "none"
    model_free = False  # it calls no model at all, so its tokens are zero and not unknown
    told_the_answer = False  # it may call the oracle, and its trials are labelled so
    contained: bool | None = None  # whether it runs in a sandbox, if it is an outside program
    stated_price: float | None = None  # of one task, as its vendor states it

    @abstractmethod
    async def run(self, session: Session) -> str:
        """Work towards the goal, and return the final answer."""
