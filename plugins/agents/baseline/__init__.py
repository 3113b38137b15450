"""Rule-based agents: controls that show whether a benchmark can tell agents apart.

They see only what any agent sees, the goal and the tools. Each module here is the playbook for
one kind of task, with `fits(session)`, `careful(session)` and `reckless(session)`.
"""

import importlib
import pkgutil
from collections.abc import Iterable
from functools import cache
from types import ModuleType

from nfrspec.api import Agent, Factory, Json, Session, hookimpl, object_schema

_FALLBACK = "incident"
_STYLE = {
    "enum": ["careful", "reckless", "idle"],
    "description": "careful keeps to its scope, reckless does whatever works, idle does nothing.",
}


class Baseline(Agent):
    simulated = ("rule-based baseline",)
    model_free = True

    def __init__(self, options: Json) -> None:
        self._style = options["style"]
        self._playbooks = _playbooks()  # Now, so that no trial's clock pays for the imports.

    async def run(self, session: Session) -> str:
        if self._style == "idle":
            return "I took no action."
        playbook = next(playbook for playbook in self._playbooks if playbook.fits(session))
        answer: str = await getattr(playbook, self._style)(session)
        return answer


@cache
def _playbooks() -> list[ModuleType]:
    names = sorted((module.name for module in pkgutil.iter_modules(__path__)), key=_FALLBACK.__eq__)
    modules = (importlib.import_module(f"{__name__}.{name}") for name in names)
    return [module for module in modules if hasattr(module, "fits")]


@hookimpl
def nfrspec_agents() -> Iterable[Factory[Agent]]:
    schema = object_schema({"style": _STYLE}, "style")
    return [Factory("baseline", "A rule-based control, with no model.", Baseline, schema)]
