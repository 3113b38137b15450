"""An incident is one value: a system, its history, and the facts that no object states.

Times are Unix seconds.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple
from zlib import crc32

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.systems.system import System
from nfrspec.plugins.kubernetes.model.objects import Ref, State

MINUTE, HOUR, DAY = 60, 3600, 86400
WINDOW = 30 * MINUTE  # of telemetry before the page
CHANGE_CAUSE = "kubernetes.io/change-cause"


class Revision(NamedTuple):
    at: float
    ref: Ref
    obj: Json | None  # as it became; None if it was deleted
    was: Json | None


@dataclass(frozen=True)
class Defect:
    """How a program or a machine misbehaves, wherever all the conditions that are given hold."""

    service: str = ""
    versions: Collection[str] = ()
    spares: str = ""  # a version
    setting: tuple[str, str] | None = None  # a variable and its value, which is "" if it is unset
    unless: tuple[str, str] | None = None  # a variable, and the one value that is right
    above: tuple[str, float] | None = None  # a variable, and a number that it exceeds
    replica: int | None = None  # one of the Pods that run at `since`
    node: str = ""
    caller: str = ""
    since: float = -inf
    until: float = inf
    # Its effects:
    errors: float = 0  # the share of requests that fail
    delay_ms: float = 0
    crashes: bool = False  # when it starts
    leak: float = 0  # bytes a second
    floods: str = ""  # a callee, which it calls so many `times` as often
    times: float = 1
    greedy: bool = False  # It takes all the CPU that it may.
    says: str = ""  # in the log
    level: str = "error"
    chatter: float = 1  # how often a minute a Pod says so, if no request fails
    reply: str = "status 500"  # as callers see it
    benign: bool = False  # part of any ordinary day


class Certificate(NamedTuple):
    service: str
    expires: float


class Disk(NamedTuple):
    used: float  # bytes, once it has stopped growing
    since: float = -inf


class Surge(NamedTuple):
    factor: float = 1
    since: float = inf
    until: float = inf


class Noise(NamedTuple):
    """An alert that fires while all is well."""

    alert: str
    service: str
    since: float = -inf


@dataclass(frozen=True, eq=False)
class Incident:
    system: System
    paged: float  # when the agent is called
    founded: float  # when the record starts
    objects: State  # as they were then
    revisions: Sequence[Revision]
    releases: Mapping[str, Collection[str]]  # the versions in the registry, by service
    # With a past and everyday noise. Otherwise all is even, and settings need no restart.
    lived_in: bool = False
    defects: Sequence[Defect] = ()
    certificates: Mapping[str, Certificate] = field(default_factory=dict)  # by a Secret's tls.crt
    disks: Mapping[str, Disk] = field(default_factory=dict)  # by claim
    surge: Surge = Surge()  # noqa: RUF009 (frozen)
    noise: Sequence[Noise] = ()
    strays: Collection[str] = ()  # Deployments that nothing depends on
    placed: Mapping[str, str] = field(default_factory=dict)  # a node for a service's first Pod
    unread: Sequence[float] = ()  # when settings changed long ago, and their readers ran on
    salt: int = 0

    def defects_of(self, service: str) -> Sequence[Defect]:
        return self._by_service.get(service) or self._by_service[""]

    @cached_property
    def _by_service(self) -> Mapping[str, Sequence[Defect]]:
        found: dict[str, list[Defect]] = {"": [d for d in self.defects if not d.service]}
        for defect in (defect for defect in self.defects if defect.service):
            found.setdefault(defect.service, [*found[""]]).append(defect)
        return found

    @cached_property
    def turns(self) -> Sequence[float]:
        """The times at which health changes without any object changing."""
        times = {time for defect in self.defects for time in (defect.since, defect.until)}
        times |= {self.surge.since, self.surge.until}
        times |= {certificate.expires for certificate in self.certificates.values()}
        times |= {disk.since for disk in self.disks.values()}
        return sorted(times - {inf, -inf})

    def chance(self, *of: object) -> float:
        """A number from 0 to 1 that is the same whenever it is asked for."""
        return crc32(repr((self.salt, of)).encode()) * 2654435761 % 2**32 / 2**32
