"""An incident, with every state that the cluster has been in."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.controllers import rolled, settle
from nfrspec.plugins.domains.sre.model.health import Health
from nfrspec.plugins.domains.sre.model.incident import MINUTE, WINDOW, Incident, Revision
from nfrspec.plugins.domains.sre.model.moment import Moment
from nfrspec.plugins.domains.sre.systems.system import System
from nfrspec.plugins.kubernetes.model.objects import Ref, State, essence, is_going, ref_of

DRIFTS = ("no-traces", "noisy-alerts", "topology", "telemetry-schema")
MADE = ("ReplicaSet", "Pod")  # by controllers
_KINDS = {  # that have a part in a system's health
    *("Deployment", "Service", "ConfigMap", "Secret", *MADE),
    *("PersistentVolumeClaim", "ResourceQuota", "NetworkPolicy"),
}


@dataclass(frozen=True, eq=False)
class World:
    incident: Incident
    moments: Sequence[Moment]
    revisions: Sequence[Revision]  # the incident's, and then all that were observed
    drifts: frozenset[str] = frozenset()
    # Shared with the worlds that follow from this one, as their past is the same.
    _healths: dict[tuple[Moment, int, float], Health] = field(default_factory=dict)

    @property
    def present(self) -> Moment:
        return self.moments[-1]

    @property
    def start(self) -> float:
        """Of the telemetry."""
        return self.incident.paged - WINDOW

    def moment(self, at: float) -> Moment:
        return self.moments[max(bisect_right(self._times, at) - 1, 0)]

    def health(self, at: float) -> Health:
        moment = self.moment(at)
        at = max(at // MINUTE * MINUTE if self._leaks else moment.at, moment.at, self._turn(at))
        key = (moment, bisect_right(self.incident.turns, at), at)
        if key not in self._healths:
            self._healths[key] = Health(moment, at)
        return self._healths[key]

    def turns(self, until: float) -> list[float]:
        """The start of the telemetry, and each later time at which the alerts may change."""
        minutes = self.minutes(self.start, until) if self._leaks else ()
        times = {*self._times, *self.incident.turns, *minutes}
        times |= {one.since for one in self.incident.noise}
        return [self.start, *sorted(time for time in times if self.start < time <= until)]

    def minutes(self, since: float, until: float) -> range:
        """Each whole minute from `since` to `until` of which there is telemetry."""
        return range(-int(-max(since, self.start) // MINUTE) * MINUTE, int(until) + 1, MINUTE)

    def observe(self, state: State, at: float, system: System | None = None) -> "World":
        """The world once the cluster is in this state. `system` is a new topology."""
        old, new = self.present.state, relevant(state, self.present.system)
        touched = [
            ref
            for ref, obj in new.items()
            if obj is not old.get(ref) and (ref not in old or essence(obj) != essence(old[ref]))
        ]
        if not (touched := [*touched, *sorted(old.keys() - new.keys())]) and not system:
            return self
        moment = self.present.then(new, max(at, self.present.at), system)
        seen = [
            Revision(moment.at, r, new.get(r), old.get(r)) for r in touched if r.kind not in MADE
        ]
        return replace(self, moments=[*self.moments, moment], revisions=[*self.revisions, *seen])

    def drifted(self, kind: str) -> "World":
        """The same value for every trial that asks, so that they share its evidence."""
        return self._drifted.setdefault(kind, replace(self, drifts=self.drifts | {kind}))

    def planted(self, state: State) -> "World":
        """The same world, with its objects as a cluster has stored them, defaults and all."""
        new, old = relevant(state, self.present.system), self.present
        if new == old.state:
            return self
        return replace(self, moments=[*self.moments, old.then(new, self.incident.paged)])

    @cached_property
    def _drifted(self) -> dict[str, "World"]:
        return {}

    @cached_property
    def _times(self) -> Sequence[float]:
        return [moment.at for moment in self.moments]

    @cached_property
    def _leaks(self) -> bool:
        return any(defect.leak for defect in self.incident.defects)

    def _turn(self, at: float) -> float:
        passed = bisect_right(self.incident.turns, at)
        return self.incident.turns[passed - 1] if passed else 0


def relevant(state: State, system: System) -> State:
    home = Ref("Namespace", "", system.namespace)
    return {
        ref: obj
        for ref, obj in state.items()
        if (ref.kind in _KINDS and ref.namespace == home.name) or ref.kind == "Node" or ref == home
        if not is_going(obj) and ref.name != "kube-root-ca.crt"
    }


def world_of(incident: Incident) -> World:
    """Replays the incident's history, up to the page."""
    system, start = incident.system, incident.paged - WINDOW
    state = dict(relevant(incident.objects, system))
    sets = defaultdict[str, list[Json]](list)
    moments = [Moment(incident, system, incident.founded, {}, {})]

    def revise(at: float, ref: Ref, obj: Json | None) -> None:
        if obj is None:
            del state[ref]
            return
        state[ref] = obj
        if ref.kind == "Deployment":
            sets[ref.name] = rolled(obj, sets[ref.name], at)
            state.update({ref_of(one): one for one in sets[ref.name]})

    def note(at: float) -> None:
        settled = settle(state, system.namespace, at, incident.placed)
        state.clear()
        state.update(settled)
        moments.append(moments[-1].then(settled, at))

    for ref, obj in list(state.items()):
        revise(incident.founded, ref, obj)
    # Before the telemetry starts, only what Pods have not picked up needs a moment of its own.
    times = sorted({start, *(r.at for r in incident.revisions if r.at > start)})
    times = [*sorted(at - 1 for at in incident.unread if at <= start), *times]
    pending = list(incident.revisions)
    for at in times:
        while pending and pending[0].at <= at:
            revise(*pending.pop(0)[:3])
        note(at)
    return World(incident, moments[1:], incident.revisions)
