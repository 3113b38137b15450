"""What goes on in any system, fault or no fault: changes, stray errors, idle alerts, leftovers."""

import math
from collections.abc import Iterator

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.incidents import wording
from nfrspec.plugins.domains.sre.incidents.draft import Draft, Edit, in_container, in_env, restart
from nfrspec.plugins.domains.sre.model.controllers import amount
from nfrspec.plugins.domains.sre.model.incident import (
    DAY,
    HOUR,
    MINUTE,
    WINDOW,
    Defect,
    Disk,
    Noise,
    Surge,
)
from nfrspec.plugins.domains.sre.systems.drawn import FEATURES
from nfrspec.plugins.domains.sre.systems.objects import annotated, image, mebibytes
from nfrspec.plugins.domains.sre.systems.system import Service
from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.model.builders import manifest, workload
from nfrspec.plugins.kubernetes.model.objects import Ref, ref_of
from nfrspec.plugins.kubernetes.model.validation import defaulted

POLICY_NAMES = ("{}-ingress", "allow-{}", "{}-ports", "restrict-{}")
_BACKGROUND_ERRORS = 0.015  # at most, of an entry's requests
_STRAYS = ("next", "v2", "shadow", "reindex", "backfill", "preview", "batch")


def live_in(draft: Draft) -> None:
    """Called after the fault is drawn, so that nothing here cures it or adds to it."""
    dice, services = draft.dice, list(draft.system.deployed.values())
    old = (
        math.exp(dice.uniform(math.log(HOUR), math.log(13 * DAY)))
        for _ in range(18 + len(services))
    )
    times = [draft.paged - int(age) for age in old]
    times += [draft.paged - dice.randint(2 * MINUTE, WINDOW - MINUTE) for _ in range(2)]
    for at in times:
        _change(draft, dice.choice(services), at)
    # Whatever one looks at first has changed just before the trouble began.
    near = [draft.system.deployed[by] for name in draft.struck for by in draft.system.callers[name]]
    suspects = [dice.choice(options) for options in (near or services, services)]
    others = dice.choices(services, k=1 + len(services) // 12)
    scares = dice.choices(wording.SCARES, k=len(suspects + others))
    for service, says in zip(suspects + others, scares, strict=True):
        at = draft.ago(1, 100) if service in suspects else draft.recently()
        if service in suspects:
            _change(draft, service, at)
        if not service.size:
            often = int(10 ** dice.uniform(0, 3))
            draft.defects.append(
                Defect(service.name, since=at, says=says, chatter=often, benign=True)
            )
    _background(draft, services)
    _strays(draft, services)


def _change(draft: Draft, service: Service, at: float) -> None:
    dice, name = draft.dice, service.name
    options = list(_edits(draft, service, at))
    if at < draft.struck.get(name, math.inf) - HOUR and dice.random() < 0.45:
        draft.release(service, at)
    elif name not in draft.struck and dice.random() < 0.12:
        rule: Json = {"ports": [{"port": port} for port in (service.port, 9100)]}
        if name not in draft.system.traffic and dice.random() < 0.6:
            rule["from"] = [{"podSelector": {"matchLabels": {"part-of": draft.system.name}}}]
        draft.edits.append(Edit(at, guard(draft, service, [rule])))
    elif options:
        draft.edit(at, *dice.choice(options))


def guard(draft: Draft, service: Service, ingress: list[Json]) -> Write:
    name = draft.dice.choice(POLICY_NAMES).format(service.name)
    spec = {"podSelector": {"matchLabels": {"app": service.name}}, "ingress": ingress}
    made = manifest(
        "networking.k8s.io/v1", "NetworkPolicy", draft.system.namespace, name, spec=spec
    )
    return Write("apply", ref_of(made), defaulted(made))


def trimmed(service: Service) -> Json:
    """A lower CPU limit, which still serves any peak."""
    limit = f"{amount(service.cpu) * 750:.0f}m"
    return in_container(service.name, resources={"limits": {"cpu": limit}})


def _edits(draft: Draft, service: Service, at: float) -> Iterator[tuple[Ref, Json]]:
    dice, name, deployment = draft.dice, service.name, draft.deployment(service)
    if at < draft.still[name]:
        yield deployment, in_env(name, LOG_LEVEL=dice.choice(("debug", "notice")))
        yield deployment, in_env(name, TRACE_SAMPLE_RATE=dice.randint(1, 20) / 100)
        yield deployment, in_env(name, GOGC=dice.randrange(60, 200, 10))
        yield deployment, restart(at)
    if name in draft.struck:
        return
    limits = {"memory": mebibytes(service.memory, dice.choice((0.75, 1.25, 1.5)))}
    yield deployment, in_container(name, resources={"limits": limits})
    yield deployment, in_container(name, readinessProbe={"periodSeconds": dice.choice((5, 15))})
    # The same savings that are a cause elsewhere, in doses that do no harm.
    yield deployment, trimmed(service)
    if service.calls:
        yield deployment, in_env(name, TIMEOUT_MS=dice.choice((750, 800, 900, 1000)))
    if pool := service.settings.get("POOL_SIZE"):
        yield deployment, in_env(name, POOL_SIZE=int(pool) * 3 // 4)
    if not (service.size or any(cause[0].kind == "ResourceQuota" for cause in draft.key.causes)):
        yield deployment, {"spec": {"replicas": service.replicas + 1}}
    ports = [{"name": "metrics", "port": 9100, "targetPort": dice.choice((9100, 9464))}]
    yield draft.system.ref("Service", name), {"spec": {"ports": ports}}
    if (settings := draft.system.ref("ConfigMap", f"{name}-config")) in draft.objects:
        yield settings, {"data": {dice.choice(FEATURES): "on"}}
        yield settings, {"data": {"PAGE_SIZE": str(dice.randrange(10, 200, 5))}}


def _background(draft: Draft, services: list[Service]) -> None:
    dice, system = draft.dice, draft.system
    visits = sum(system.usual.values()) / min(system.traffic.values())
    trickle = min(_BACKGROUND_ERRORS, system.alerts.error_rate / 3) / visits
    for service in services:
        share, says = trickle * dice.uniform(0.2, 1), dice.choice(wording.FAILURES)
        draft.defects.append(Defect(service.name, errors=share, says=says, benign=True))
        if service.size:
            claim = system.ref("PersistentVolumeClaim", f"{service.name}-data")
            draft.add(annotated(draft.objects[claim], {"description": wording.CLAIM_NOTE}))
            used = amount(service.size) * dice.choice((0.3, 0.45, 0.6, 0.7, 0.88))
            draft.disks.setdefault(claim.name, Disk(used))
        elif dice.random() < 0.6:
            (level, says), often = (
                dice.choice(wording.GRUMBLES),
                dice.choice((0.1, 0.3, 0.5, 9, 170)),
            )
            grumble = Defect(service.name, says=says, level=level, chatter=often, benign=True)
            draft.defects.append(grumble)
    alerts = ("CPUThrottlingHigh", "LogVolumeRising", "CertificateExpiresSoon")
    for alert in dice.sample(alerts, dice.randint(1, 2)):
        names = [*system.traffic] if alert == alerts[2] else [service.name for service in services]
        since = dice.choice((draft.ago(HOUR, DAY), draft.ago(-3 * MINUTE, 5 * MINUTE)))
        draft.noise.append(Noise(alert, dice.choice(names), since))
    if draft.surge == Surge() and dice.random() < 0.3:
        draft.surge = Surge(dice.uniform(1.2, 1.5), draft.ago(-4 * MINUTE, 8 * MINUTE))


def _strays(draft: Draft, services: list[Service]) -> None:
    """Broken workloads that no Service leads to, and a Service that was tidied away."""
    dice, system = draft.dice, draft.system
    for number, service in enumerate(dice.sample(services, min(3, len(services)))):
        name = f"{service.name}-{dice.choice(_STRAYS)}"
        container: Json = {
            "name": service.name,
            "image": image(system, service.name, service.version),
        }
        container["resources"] = {"requests": {"memory": "16Mi"}}
        pod: Json = {"containers": [container]}
        flaw = dice.choice(("image", "command", "node"))
        if flaw == "node":
            pod["nodeSelector"] = {"pool": "spot"}
        else:
            unbuilt = image(system, service.name, f"pr-{dice.randint(100, 999)}")
            container[flaw] = unbuilt if flaw == "image" else ["/app/debug"]
        made = workload("Deployment", system.namespace, name, pod, replicas=1)
        at = draft.ago(HOUR, 6 * HOUR) if number else draft.ago(-5 * MINUTE, 5 * MINUTE)
        if ref_of(made) not in draft.objects:
            draft.edits.append(Edit(at, Write("apply", ref_of(made), made)))
            draft.strays.append(name)
    service = dice.choice(services)
    spec = {"selector": {"app": f"{service.name}-v0"}, "ports": [{"port": service.port}]}
    retired = manifest("v1", "Service", system.namespace, f"{service.name}-v0", spec=spec)
    if ref_of(retired) not in draft.objects:
        draft.edits.append(Edit(draft.ago(HOUR, 2 * DAY), Write("delete", draft.add(retired))))
