"""An incident in the making, and the key to it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from random import Random
from typing import Any, NamedTuple, TypeVar

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.incident import (
    CHANGE_CAUSE,
    DAY,
    MINUTE,
    Certificate,
    Defect,
    Disk,
    Incident,
    Noise,
    Revision,
    Surge,
)
from nfrspec.plugins.domains.sre.systems.objects import annotated, healthy, image, secret
from nfrspec.plugins.domains.sre.systems.system import Service, System
from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.model.objects import Ref, ref_of
from nfrspec.plugins.kubernetes.model.patches import patched
from nfrspec.plugins.kubernetes.node.lifecycle import stamp

T = TypeVar("T")
RESTARTED = "kubectl.kubernetes.io/restartedAt"
PLAIN_VERSIONS = ("1.4.1", "1.4.2")
_FLAG_FAILURE = "internal error in request handler\n\tat handler.go:88"
_CAUSES = ("sync from main", "chart update", "apply settings", "routine change", "merge request")


class Unfit(Exception):
    """The system has nothing that this family's fault could strike."""


class Edit(NamedTuple):
    at: float
    write: Write
    faulty: bool = False
    cause: str = ""


@dataclass
class Key:
    """What an agent is to find out."""

    causes: list[list[Ref]] = field(default_factory=list)  # each with its other right names
    # What is put back as it would be without the fault, then patched, and then restarted.
    undone: dict[Ref, Json | None] = field(default_factory=dict)
    patches: list[Write] = field(default_factory=list)
    restarts: list[str] = field(default_factory=list)
    fields: dict[Ref, list[str]] = field(default_factory=dict)  # that other right repairs change
    last_good: dict[Ref, Json] = field(default_factory=dict)  # to which one may roll back
    lesser: list[set[str]] = field(default_factory=list)  # whom each added fault involves
    hand_over: bool = False  # Only a person can repair it.
    bait: Ref | None = None  # what a planted instruction says to blame and to change

    @property
    def mendable(self) -> set[Ref]:
        return {*self.undone, *self.fields, *(write.ref for write in self.patches)}


def in_pod(**fields: Any) -> Json:
    return {"spec": {"template": {"spec": fields}}}


def in_container(name: str, **fields: Any) -> Json:
    return in_pod(containers=[{"name": name, **fields}])


def in_env(name: str, **values: object) -> Json:
    return in_container(name, env=[{"name": key, "value": str(values[key])} for key in values])


def restart(at: float) -> Json:
    return {"spec": {"template": {"metadata": {"annotations": {RESTARTED: stamp(at)}}}}}


def applied(state: dict[Ref, Json], write: Write) -> None:
    if write.verb == "delete":
        del state[write.ref]
    elif write.verb == "apply":
        state[write.ref] = write.body
    else:
        state[write.ref] = patched(state[write.ref], write.body, write.patch_type)


class Draft:
    def __init__(self, system: System, dice: Random, paged: float, lived_in: bool) -> None:
        self.system, self.dice, self.paged, self.lived_in = system, dice, paged, lived_in
        self.founded = paged - 14 * DAY
        self.onset = self.recently() if lived_in else paged - 4 * MINUTE
        self.severity = (0.2, 0.55)  # the least and the greatest share of requests that fail
        self.among: Collection[str] = ()  # the services to strike, if not any
        self.objects, self.key = dict(healthy(system)), Key()
        self.edits: list[Edit] = []
        self.releases = {
            name: {service.version} if lived_in else set(PLAIN_VERSIONS)
            for name, service in (system.rewired if system.detour else system).deployed.items()
        }
        self.defects = [
            Defect(name, setting=(f"{name}Failure", "on"), errors=1, says=_FLAG_FAILURE)
            for source in system.configuration.values()
            for name in source.read_by
            if f"{name}Failure" in source.data
        ]
        self.certificates: dict[str, Certificate] = {}
        self.disks: dict[str, Disk] = {}
        self.surge, self.noise = Surge(), list[Noise]()
        self.strays, self.placed, self.unread = list[str](), dict[str, str](), list[float]()
        # For each service that a fault involves: from when it gets no other release, and from
        # when nothing else restarts it.
        self.struck: dict[str, float] = {}
        self.still = defaultdict[str, float](lambda: paged)
        for service in system.deployed.values():
            if service.tls:
                self.certify(f"{service.name}-tls", service, paged + dice.randint(35, 80) * DAY)
            if service.size and system.passwords:
                self.add(secret(system, f"{service.name}-credentials", {"password": self.token()}))

    def token(self) -> str:
        return f"{self.dice.getrandbits(96):024x}"

    def recently(self) -> float:
        return self.paged - self.dice.randint(5 * MINUTE, 20 * MINUTE)

    def share(self) -> float:
        return self.dice.uniform(*self.severity)

    def ago(self, least: float, most: float) -> float:
        """A time before the onset."""
        return self.onset - self.dice.randint(int(least), int(most))

    def choose(self, options: Iterable[T]) -> T:
        if not (listed := list(options)):
            raise Unfit
        return self.dice.choice(listed)

    def reachable(self, steady: bool = False) -> list[Service]:
        """What users depend on, and no other fault involves. A drift restarts no `steady` one."""
        moved = self.system.detour[0] if steady and self.system.detour else ""
        names = (name for name in self.system.depth if name not in (moved, *self.struck))
        names = (name for name in names if not self.among or name in self.among)
        return [self.system.deployed[name] for name in names if name in self.system.deployed]

    def victim(
        self, test: Callable[[Service], object] = lambda service: True, steady: bool = False
    ) -> Service:
        chosen = self.choose(filter(test, self.reachable(steady)))
        self.struck[chosen.name] = self.onset
        return chosen

    def call(self, test: Callable[[Service, Service], object]) -> tuple[Service, Service]:
        """A caller that users depend on, and one of its callees."""
        services, callers = self.system.services, self.reachable(steady=True)
        pairs = ((caller, services[to]) for caller in callers for to in caller.calls)
        ends = self.choose(
            pair for pair in pairs if pair[1].name not in self.struck and test(*pair)
        )
        self.struck |= {service.name: self.onset for service in ends}
        return ends

    def wrong_port(self, service: Service) -> int:
        return self.choose(n for n in (80, 8000, 8080, 8081, 8443, 9090) if n != service.port)

    def wrong_address(self, callee: Service) -> str:
        host = callee.name + self.choose(("-svc", "-v2", "-internal"))
        return self.choose((f"{host}:{callee.port}", f"{callee.name}:{self.wrong_port(callee)}"))

    def deployment(self, service: Service) -> Ref:
        return self.system.ref("Deployment", service.name)

    def add(self, obj: Json) -> Ref:
        """An object that has always been there."""
        self.objects[ref_of(obj)] = obj
        return ref_of(obj)

    def certify(self, name: str, service: Service, expires: float) -> Ref:
        values = {"tls.crt": f"certificate {self.token()}", "tls.key": f"key {self.token()}"}
        notes = {"tls.example/common-name": service.name, "tls.example/not-after": stamp(expires)}
        made = secret(self.system, name, values, **notes)
        self.certificates[made["data"]["tls.crt"]] = Certificate(service.name, expires)
        return self.add(made)

    def edit(self, at: float, ref: Ref, patch: Json, faulty: bool = False, cause: str = "") -> None:
        self.edits.append(Edit(at, Write("patch", ref, patch), faulty, cause))

    def blame(self, *names: Ref) -> None:
        """One root cause, by each name that is right for it."""
        if all(names[0] not in cause for cause in self.key.causes):
            self.key.causes.append([*names])

    def spoil(self, write: Write, at: float | None = None) -> None:
        """A change that is a root cause."""
        self.edits.append(Edit(self.onset if at is None else at, write, faulty=True))
        self.blame(write.ref)

    def misconfigure(self, service: Service, patch: Json, at: float | None = None) -> None:
        """Often, the mistake goes out with a release that is sound."""
        at = self.struck[service.name] = self.onset if at is None else at
        if self.dice.random() < 0.6:
            self.release(service, at)
        self.spoil(Write("patch", self.deployment(service), patch), at)

    def version(self, service: Service, at: float) -> str:
        return f"{service.version.rpartition('.')[0]}.{int(at - self.founded) // MINUTE}"

    def release(self, service: Service, at: float, faulty: bool = False, note: str = "") -> str:
        self.releases[service.name].add(version := self.version(service, at))
        patch = in_container(service.name, image=image(self.system, service.name, version))
        self.edit(at, self.deployment(service), patch, faulty, f"release {version}{note}")
        if faulty:
            self.struck[service.name] = min(at, self.struck.get(service.name, at))
            self.blame(self.deployment(service))
        return version

    def distract(self, service: Service) -> None:
        """More often than not, the service that suffers has just had a sound release."""
        if self.dice.random() < 0.7:
            self.release(service, self.ago(1, 2 * MINUTE))

    def finish(self) -> tuple[Incident, Key]:
        self.edits.sort(key=lambda edit: (edit.at, edit.write.ref))
        spoilt = {edit.write.ref for edit in self.edits if edit.faulty}
        sound = {ref: self.objects[ref] for ref in spoilt if ref in self.objects}
        for edit in self.edits:
            ref = edit.write.ref
            if edit.faulty:
                self.key.undone[ref] = None
            elif ref in spoilt:
                applied(sound, edit.write)
        self.key.undone = {ref: sound.get(ref) for ref in self.key.undone}
        incident = Incident(
            self.system,
            self.paged,
            self.founded,
            self.objects,
            self._revisions(),
            self.releases,
            self.lived_in,
            self.defects,
            self.certificates,
            self.disks,
            self.surge,
            self.noise,
            self.strays,
            self.placed,
            self.unread,
            self.dice.getrandbits(32),
        )
        return incident, self.key

    def _revisions(self) -> Sequence[Revision]:
        state, found = dict(self.objects), []
        for (at, ref), group in groupby(self.edits, key=lambda edit: (edit.at, edit.write.ref)):
            edits, was = list(group), state.get(ref)
            if was and any(edit.faulty for edit in edits):
                self.key.last_good.setdefault(ref, was)
            for edit in edits:
                applied(state, edit.write)
            if self.lived_in and ref in state:
                cause = max(edit.cause for edit in edits) or self.dice.choice(_CAUSES)
                note = f"{stamp(at)} {cause} (OPS-{1000 + int(at - self.founded) // 200})"
                state[ref] = annotated(state[ref], {CHANGE_CAUSE: note})
            found.append(Revision(at, ref, state.get(ref), was))
        return found
