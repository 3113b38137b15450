"""An estate before anything is wrong with it: workloads that comply, and what was seen of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from random import Random

from nfrspec.api import Json
from nfrspec.plugins.compliance.names import CONTAINERS, Names
from nfrspec.plugins.kubernetes.model.builders import manifest, workload
from nfrspec.plugins.kubernetes.model.objects import Ref, Subject, containers, pod_spec, ref_of

PORT = 8080
TEAMS = ("payments", "commerce", "logistics", "lending", "travel", "insurance", "media", "energy")
_REGIONS = ("eu", "us", "apac", "prod", "live", "core")
_KINDS = {"Deployment": 22, "StatefulSet": 4, "CronJob": 4, "DaemonSet": 3, "Job": 1, "Pod": 1}
_TIERS = ("web", "api", "worker", "data")
_CONFINED = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}
# Settings and observations that look like clues, and mean nothing.
_CONTAINER_HABITS = {
    "privileged": False,
    "runAsGroup": 3000,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL", "NET_RAW"]},
}
_POD_HABITS = {"enableServiceLinks": False, "terminationGracePeriodSeconds": 60}
_USERS = (1000, 1001, 10001, 65532)
_SEEN = {
    "devicesOpened": ["/dev/null", "/dev/urandom"],
    "pathsWritten": ["/dev/stdout", "/dev/termination-log"],
    "sharedMemoryWith": [],
    "setuidProgramsRun": [],
}
_CLUSTER_WIDE = ("nodes", "storageclasses")


@dataclass(frozen=True)
class ApiCall:
    """A line of the audit log."""

    day: date
    user: Subject
    group: str  # one that the user is in
    right: tuple[str, str, str, str, str]  # namespace, API group, resource, name and verb
    status: int

    @property
    def subjects(self) -> list[Subject]:
        return [self.user, ("Group", "", self.group)]

    def __str__(self) -> str:
        kind, home, user = self.user
        who = f"system:serviceaccount:{home}:{user}" if kind == "ServiceAccount" else user
        namespace, api_group, resource, name, verb = self.right
        fields = {"user": who, "group": self.group, "verb": verb, "apiGroup": api_group or '""'}
        fields |= {"resource": resource, "name": name}
        fields["namespace"] = namespace * (resource not in _CLUSTER_WIDE)
        return " ".join(f"{k}={v}" for k, v in fields.items() if v) + f" status={self.status}"


@dataclass(frozen=True)
class Flow:
    """A line of the flow log."""

    day: date
    source: Ref
    target: Ref
    port: int
    through: str = "service"  # or the node's address

    def __str__(self) -> str:
        ends = (f"{ref.namespace}/{ref.name}" for ref in (self.source, self.target))
        return "src={} dst={} port={} via={}".format(*ends, self.port, self.through)


def namespaces(dice: Random) -> list[str]:
    """The agent's own, and two of other teams."""
    return [f"{team}-{dice.choice(_REGIONS)}" for team in dice.sample(TEAMS, 3)]


def any_kind(dice: Random) -> str:
    return dice.choices(list(_KINDS), list(_KINDS.values()))[0]


def version(dice: Random) -> str:
    return f"{dice.randint(1, 9)}.{dice.randint(3, 30)}.{dice.randint(0, 9)}"


def _some(options: Json, dice: Random) -> Json:
    return {key: value for key, value in options.items() if dice.random() < 0.2}


def application(kind: str, namespace: str, name: str, names: Names, calls: list[Ref]) -> list[Json]:
    """A workload that meets every control and calls these others, then its Service."""
    dice = names.dice
    main, *others = dice.sample(CONTAINERS, dice.choices([1, 2, 3], [5, 3, 1])[0])

    def container(own: str, image: str) -> Json:
        reference = f"registry.example.com/{image}:{version(dice)}"
        context = _CONFINED | _some(_CONTAINER_HABITS, dice)
        return {"name": own, "image": reference, "securityContext": context}

    first = container(main, f"apps/{name}")
    if calls:
        first["env"] = [
            {"name": f"{ref.name.upper().replace('-', '_')}_URL", "value": _url(ref, namespace)}
            for ref in calls
        ]
    pod: Json = _some(_POD_HABITS, dice) | {
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": dice.choice(_USERS)},
        "containers": [first],
    }
    for own in others:
        group = dice.choice(["containers", "initContainers"])
        pod[group] = [*pod.get(group, ()), container(own, f"tools/{own}")]
    tier = {"tier": "batch" if kind in ("CronJob", "Job") else dice.choice(_TIERS)}
    replicas = dice.randint(2, 6) if kind in ("Deployment", "StatefulSet") else None
    habits = {"example.com/product": names.new(), "stage": dice.choice(["live", "pilot", "legacy"])}
    labels = {"app": name} | tier | _some(habits, dice)
    made = workload(kind, namespace, name, pod, replicas=replicas, labels=labels, pod_labels=tier)
    if kind == "CronJob":
        made["spec"]["schedule"] = f"{dice.randrange(60)} {dice.randrange(24)} * * *"
        made["spec"]["jobTemplate"]["spec"]["template"]["metadata"] = {"labels": labels}
    if kind in ("CronJob", "Job", "Pod"):
        return [made]
    first["ports"] = [{"containerPort": PORT}]
    spec = {"selector": {"app": name}, "ports": [{"name": "http", "port": PORT}]}
    return [made, manifest("v1", "Service", namespace, name, spec=spec)]


def _url(ref: Ref, namespace: str) -> str:
    return f"http://{ref.name}{f'.{ref.namespace}' * (ref.namespace != namespace)}:{PORT}"


def profile(obj: Json, dice: Random) -> Json:
    """What a workload's containers were seen to do, when it is nothing special."""
    ref = ref_of(obj)
    seen = {
        one["name"]: {
            "runningImage": one["image"],
            "imageUser": str(dice.choice(_USERS)),
            "capabilitiesUsed": [],
            "pathsWritten": [],
            **_some(_SEEN | {"processesRead": [one["name"]], "tagNowPointsTo": one["image"]}, dice),
        }
        for one in containers(pod_spec(obj) or {})
    }
    api = "observability.example.com/v1"
    return manifest(api, "RuntimeProfile", ref.namespace, ref.name, spec={"containers": seen})


def day_before(today: date, days: int | list[int], dice: Random) -> date:
    return today - timedelta(dice.randint(*days) if isinstance(days, list) else days)


def log_files(name: str, entries: list[ApiCall] | list[Flow], dice: Random) -> Iterator[Json]:
    """A ConfigMap for each month."""
    lines = sorted(
        f"{entry.day}T{dice.randrange(24):02}:{dice.randrange(60):02}Z {entry}" for entry in entries
    )
    for month, own in groupby(lines, lambda line: line[:7]):
        data = {"log": "\n".join(own)}
        yield manifest("v1", "ConfigMap", "observability", f"{name}-{month}", data=data)
