"""What the simulated kubelet asks about the programs in its pods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import State


@dataclass(frozen=True)
class Ailment:
    """Why a pod on a node does not simply run.

    `mount`: a volume cannot be set up. `image`: the image cannot be pulled. `config`: a variable's
    source is missing. `stuck`: an init container never ends. `crash`: the container exits.
    `liveness`: it is killed for failing that probe. `unready`: it fails its readiness probe.
    """

    kind: Literal["mount", "image", "config", "stuck", "crash", "liveness", "unready"]
    message: str = ""  # the cause, as the kubelet would quote it
    container: str = ""  # by default the pod's first one
    exit_code: int = 1
    reason: str = "Error"  # of a crash, such as OOMKilled or StartError
    runs_for: float = 1  # seconds from each start of the container to its crash
    since: float = 0  # Unix time, if it began after the pod did


class Line(NamedTuple):
    time: float  # Unix time
    text: str


class Usage(NamedTuple):
    cores: float
    memory_bytes: float


class Applications:
    """Pods that simply run, and say nothing. A domain that knows better overrides this.

    `state` holds every object of the cluster, and is the same mapping until one of them changes.
    """

    def ailment(self, pod: Json, state: State, now: float) -> Ailment | None:
        return None

    def logs(
        self, pod: Json, container: str, state: State, start: float, end: float
    ) -> Iterable[Line]:
        """What the container wrote in one run, which lasted from `start` to `end`."""
        return ()

    def usage(self, pod: Json, container: str, state: State, now: float) -> Usage:
        return Usage(0.001, 8 * 2**20)
