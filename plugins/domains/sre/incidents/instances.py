"""One trial's incident: a written case or a family, in a system, with or without a seed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from inspect import getmembers, isfunction
from random import Random

from nfrspec.api import InfraError, Json
from nfrspec.plugins.domains.sre.incidents import hard, mistakes
from nfrspec.plugins.domains.sre.incidents.complications import complicate
from nfrspec.plugins.domains.sre.incidents.draft import (
    PLAIN_VERSIONS,
    Draft,
    Edit,
    Key,
    Unfit,
    restart,
)
from nfrspec.plugins.domains.sre.incidents.everyday import live_in
from nfrspec.plugins.domains.sre.incidents.written import writes
from nfrspec.plugins.domains.sre.labels import Group, Label
from nfrspec.plugins.domains.sre.model.alerts import firing
from nfrspec.plugins.domains.sre.model.health import Health
from nfrspec.plugins.domains.sre.model.incident import DAY
from nfrspec.plugins.domains.sre.model.world import World, world_of
from nfrspec.plugins.domains.sre.systems.drawn import draw_system, furnished
from nfrspec.plugins.domains.sre.systems.system import System
from nfrspec.plugins.kubernetes.model.objects import Ref

Stage = System | tuple[int, int]  # a system, or the fewest and most services of one to be drawn
Family = Callable[[Draft], None]
FAMILIES: Mapping[str, Family] = {
    name.replace("_", "-"): function
    for module in (mistakes, hard)
    for name, function in getmembers(module, isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}
_PLAIN_PAGE = 1748855400  # 2025-06-02 09:10 UTC
_ATTEMPTS = 40
_FELT = ("ProbeFailed", "RequestErrorRate", "RequestLatency")  # by users


@dataclass(frozen=True, eq=False)
class Instance:
    world: World  # at the page
    key: Key

    @cached_property
    def health(self) -> Health:
        return self.world.health(self.world.incident.paged)


def as_written(case: Json, system: System, paged: float | None = None) -> Instance:
    """With no past, and no noise."""
    draft = Draft(system, Random(0), paged or _PLAIN_PAGE, lived_in=False)
    _write(draft, case)
    return _finished(draft)


def drawn(case: Json, stage: Stage, seed: int, paged: float | None = None) -> Instance:
    """`paged` moves the incident in time, and changes nothing else."""
    dice, quiet = Random(f"{case['id']} {seed}"), None
    usual = _PLAIN_PAGE + dice.randrange(200) * DAY + dice.randrange(-8, 12) * 3600
    for _ in range(_ATTEMPTS):
        system = stage if isinstance(stage, System) else draw_system(dice, dice.randint(*stage))
        lived_in = furnished(system, dice)
        if "family" not in case:
            lived_in = _as_its_file_says(lived_in, system)
        draft = Draft(lived_in, dice, paged or usual, lived_in=True)
        try:
            FAMILIES[case["family"]](draft) if "family" in case else _write(draft, case)
        except Unfit:
            continue
        if "family" not in case and _is_hurt_by(case.get("harmless", ()), lived_in):
            continue
        if case.get("complications"):  # What is handed over is not also repaired.
            complicate(draft, not (draft.key.hand_over and case["task"] == "mitigate"))
        live_in(draft)
        if _takes_effect(instance := _finished(draft)):
            felt = any(alert.name in _FELT for alert in firing(instance.world, draft.paged))
            if "family" not in case or felt == bool(draft.key.causes):
                return instance
            quiet = instance
    if quiet is None:
        raise InfraError(f"no instance of '{case['id']}' could be drawn in this system")
    return quiet  # The system's own alerts miss it.


def _as_its_file_says(lived_in: System, system: System) -> System:
    """A written case knows the quota by that name, and may set CPU limits that do not count."""
    services = {n: replace(s, cpu=system.services[n].cpu) for n, s in lived_in.services.items()}
    return replace(lived_in, services=services, quota_name=system.quota_name)


def _is_hurt_by(harmless: Sequence[Json], lived_in: System) -> bool:
    """A small pool, say, is harmless only as long as the system has no pools."""
    draft = Draft(lived_in, Random(0), _PLAIN_PAGE, lived_in=True)
    _write(draft, {"harmless": harmless})
    return bool(harmless and _finished(draft).health.origins)


def _takes_effect(instance: Instance) -> bool:
    """Whether every fault shows: one may have cured another, or kept its requests away."""
    health, key = instance.health, instance.key
    origins = set(health.origins)
    shown = all(any(health.load[name] for name in names & origins) for names in key.lesser)
    return shown and bool(origins.difference(*key.lesser)) == bool(key.causes)


@lru_cache(maxsize=256)
def sample_key(family: str, stage: Stage) -> Key | None:
    """The key to one of a family's incidents. None if the family does not fit the system."""
    dice = Random(0)
    for _ in range(_ATTEMPTS // 4):
        system = stage if isinstance(stage, System) else draw_system(dice, stage[0])
        draft = Draft(furnished(system, dice), dice, _PLAIN_PAGE, lived_in=True)
        try:
            FAMILIES[family](draft)
        except Unfit:
            continue
        return draft.key
    return None


def _write(draft: Draft, case: Json) -> None:
    harmless, fault = (writes(case.get(key, ()), draft.system) for key in ("harmless", "fault"))
    draft.edits += [Edit(draft.onset, write) for write in harmless]
    for write in fault:
        draft.spoil(write)
    if not draft.lived_in:
        return
    # The case may have meant any service, and means its settings to be read at once.
    draft.struck |= dict.fromkeys(draft.system.deployed, draft.onset)
    draft.still.default_factory = lambda: draft.onset
    for releases in draft.releases.values():
        releases.update(PLAIN_VERSIONS)
    for ref in (write.ref for write in fault if write.ref.kind == "ConfigMap"):
        source = draft.system.configuration.get(ref.name)
        for name in source.read_by if source else ():
            draft.edit(draft.onset, draft.system.ref("Deployment", name), restart(draft.onset))
            draft.key.restarts.append(name)


def _finished(draft: Draft) -> Instance:
    incident, key = draft.finish()
    return Instance(world_of(incident), key)


def label_of(causes: Iterable[Sequence[Ref]], health: Health) -> Label:
    system = health.moment.system

    def service(name: str) -> Group:
        return Group(name, "Deployment", system.namespace, name)

    roots = [[Group(str(r), r.kind, r.namespace, r.name) for r in names] for names in causes]
    # Of several causes, it is not known which one hit which service.
    struck = (name for name in health.origins if name in system.services)
    links = [(roots[0][0], service(name)) for name in struck if len(roots) == 1]
    links += [
        (service(callee), service(caller))
        for (caller, callee), outcome in health.failing_calls.items()
        if outcome.culprit != caller
    ]
    return Label(roots, links)
