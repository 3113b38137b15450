"""What makes a real incident more than its cause: false leads, failed fixes, a second fault."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from nfrspec.plugins.domains.sre.incidents import hard
from nfrspec.plugins.domains.sre.incidents.draft import Draft, Unfit
from nfrspec.plugins.domains.sre.model.incident import MINUTE
from nfrspec.plugins.domains.sre.systems.system import System

# These strike one service, and leave the traffic as it is.
_LESSER = (
    *[hard.regression] * 3,
    *[hard.one_replica] * 2,
    *(hard.latent_setting, hard.dropped_api, hard.leak),
)
_MILD = (0.07, 0.16)  # the share of requests that a lesser fault fails


def complicate(draft: Draft, may_add_causes: bool) -> None:
    dice = draft.dice
    # The same services then fail for two reasons, and the louder one seems to explain it all.
    related = _related(draft.system, draft.struck)
    if may_add_causes and draft.key.causes:
        for _ in range(dice.choices((0, 1, 2), (3, 6, 1))[0]):
            among = related if dice.random() < 0.75 else ()
            if struck := _aside(draft, dice.choice(_LESSER), among):
                draft.key.lesser.append(struck)
    if dice.random() < 0.4:
        _aside(draft, hard.recovered, related)
    for number, defect in enumerate(draft.defects):
        if defect.versions and not defect.leak and dice.random() < 0.5:
            # Its owners have shipped a fix that is none, so one step back is not enough.
            service = draft.system.services[defect.service]
            version = draft.release(service, draft.paged - dice.randint(70, 235), faulty=True)
            draft.defects[number] = replace(defect, versions=[*defect.versions, version])
    # So have the owners of a service that only suffers.
    suffering = [service for service in draft.reachable() if service.name in related]
    if suffering and dice.random() < 0.7:
        draft.release(dice.choice(suffering), draft.paged - dice.randint(MINUTE, 150))


def _aside(draft: Draft, family: Callable[[Draft], None], among: Collection[str]) -> set[str]:
    """Adds a mild fault with an onset of its own, if there is room. Gives whom it involves."""
    before, usual = set(draft.struck), (draft.onset, draft.severity, draft.among)
    draft.onset, draft.severity, draft.among = draft.recently(), _MILD, among
    with suppress(Unfit):
        family(draft)
    draft.onset, draft.severity, draft.among = usual
    return draft.struck.keys() - before


def _related(system: System, names: Collection[str]) -> set[str]:
    """All that these call or are called by, at any distance."""
    above, below = set(names), set(names)
    for name in system.callees_first:
        above.update(system.callers[name] if name in above else ())
    for name in reversed(system.callees_first):
        below.update(system.services[name].calls if name in below else ())
    return above | below
