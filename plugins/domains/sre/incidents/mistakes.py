"""Families in which one wrong change takes effect at once. Each is in ITBench's catalogue."""

from nfrspec.plugins.domains.sre.incidents.draft import (
    Draft,
    Unfit,
    in_container,
    in_env,
    in_pod,
    restart,
)
from nfrspec.plugins.domains.sre.incidents.everyday import guard
from nfrspec.plugins.domains.sre.model.controllers import amount
from nfrspec.plugins.domains.sre.model.incident import Defect
from nfrspec.plugins.domains.sre.systems import objects
from nfrspec.plugins.domains.sre.systems.drawn import FEATURES
from nfrspec.plugins.domains.sre.systems.system import Service
from nfrspec.plugins.kubernetes.clusters.cluster import Write


def _bad_image(draft: Draft, suffix: str, published: bool) -> None:
    victim = draft.victim()
    version = draft.version(victim, draft.onset)
    if published:
        draft.releases[victim.name].add(version)
    patch = in_container(
        victim.name, image=objects.image(draft.system, victim.name, version + suffix)
    )
    draft.edit(
        draft.onset, draft.deployment(victim), patch, faulty=True, cause=f"release {version}"
    )
    draft.blame(draft.deployment(victim))


def image(draft: Draft) -> None:
    _bad_image(draft, draft.choose(("", "-rc1", "-slim")), published=False)


def architecture(draft: Draft) -> None:
    _bad_image(draft, "-arm64", published=True)


def command(draft: Draft) -> None:
    victim = draft.victim()
    program = draft.choose(("/app/sever", "/app/bin/server", "/server", "/app/start.sh"))
    draft.misconfigure(victim, in_container(victim.name, command=[program]))


def replicas(draft: Draft) -> None:
    victim = draft.victim()
    draft.spoil(Write("patch", draft.deployment(victim), {"spec": {"replicas": 0}}))


def memory(draft: Draft) -> None:
    victim = draft.victim()
    little = {"memory": objects.mebibytes(victim.memory, draft.choose((0.125, 0.1875, 0.25)))}
    resources = {"requests": little, "limits": little}
    draft.misconfigure(victim, in_container(victim.name, resources=resources))


def probe(draft: Draft) -> None:
    victim = draft.victim()
    path = draft.choose(("/ready", "/health", "/readyz", "/status"))
    request = draft.choose(({"path": path}, {"port": draft.wrong_port(victim)}))
    draft.misconfigure(victim, in_container(victim.name, readinessProbe={"httpGet": request}))


def node(draft: Draft) -> None:
    pool = draft.choose(("high-memory", "compute", "general-v2", "dedicated"))
    draft.misconfigure(draft.victim(), in_pod(nodeSelector={"pool": pool}))


def anti_affinity(draft: Draft) -> None:
    victim, system = draft.victim(), draft.system
    if sum(s.replicas for s in system.deployed.values()) - victim.replicas < 2 * system.nodes:
        raise Unfit  # A node might be empty.
    shunned = {"matchLabels": {"part-of": system.name}}
    terms = [{"labelSelector": shunned, "topologyKey": objects.HOSTNAME}]
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
    draft.misconfigure(victim, in_pod(affinity={"podAntiAffinity": rule}))


def volume(draft: Draft) -> None:
    victim = draft.victim(lambda service: service.size)
    claim = {"claimName": victim.name + draft.choose(("-data-v2", "-volume", "-data-ssd"))}
    draft.misconfigure(victim, in_pod(volumes=[{"name": "data", "persistentVolumeClaim": claim}]))


def _init(draft: Draft, victim: Service, name: str, script: str) -> None:
    small = {"requests": {"memory": "16Mi"}}  # A quota admits no container without a request.
    first = {"name": name, "image": "busybox", "command": ["sh", "-c", script], "resources": small}
    draft.misconfigure(victim, in_pod(initContainers=[first]))


def init_crash(draft: Draft) -> None:
    name = draft.choose(("migrate", "warm-cache", "fetch-assets", "prepare"))
    _init(draft, draft.victim(), name, f"./{name}.sh")


def init_hang(draft: Draft) -> None:
    victim = draft.victim()
    awaited = victim.name + draft.choose(("-replica", "-broker", "-sidecar"))
    _init(draft, victim, "wait", f"until nc -z {awaited} 5432; do sleep 2; done")


def variable(draft: Draft) -> None:
    caller, callee = draft.call(lambda caller, _: not caller.synced)
    address = {objects.variable(callee.name): draft.wrong_address(callee)}
    draft.misconfigure(caller, in_env(caller.name, **address))


def dns(draft: Draft) -> None:
    draft.misconfigure(draft.victim(lambda service: service.calls), in_pod(dnsPolicy="Default"))


def selector(draft: Draft) -> None:
    name = draft.victim().name
    labels = draft.choose(({"app": f"{name}-v2"}, {"track": "stable"}, {"version": "blue"}))
    draft.spoil(Write("patch", draft.system.ref("Service", name), {"spec": {"selector": labels}}))


def port(draft: Draft) -> None:
    victim = draft.victim()
    ports = [{"port": victim.port, "targetPort": draft.wrong_port(victim)}]
    draft.spoil(
        Write("patch", draft.system.ref("Service", victim.name), {"spec": {"ports": ports}})
    )


def service(draft: Draft) -> None:
    draft.spoil(Write("delete", draft.system.ref("Service", draft.victim().name)))


def network(draft: Draft) -> None:
    victim = draft.victim()
    ports = [{"port": number} for number in (draft.wrong_port(victim), 9100)]
    draft.spoil(guard(draft, victim, [{"ports": ports}]))


def quota(draft: Draft) -> None:
    """Lowered to less than is in use, it strikes the next service to be released."""
    system, victim = draft.system, draft.victim(lambda service: service.replicas > 1)
    if not system.memory_quota:
        raise Unfit
    others = (service for service in system.deployed.values() if service is not victim)
    used = sum(s.replicas * amount(objects.mebibytes(s.memory, 0.5)) for s in others) / 2**20
    hard = {"requests.memory": f"{used + 48:.0f}Mi"}  # The strays take the rest.
    draft.spoil(
        Write("patch", system.ref("ResourceQuota", system.quota_name), {"spec": {"hard": hard}})
    )
    draft.release(victim, draft.onset)
    draft.still.default_factory = lambda: draft.onset
    draft.struck |= dict.fromkeys(system.deployed, draft.onset)


def flag(draft: Draft) -> None:
    victim, feature = draft.victim(lambda service: not service.size), draft.choose(FEATURES)
    settings = draft.system.ref("ConfigMap", f"{victim.name}-config")
    place = f"{feature.lower()}.go:{draft.dice.randint(20, 300)}"
    says = f"internal error in request handler\n\tat {place}"
    share = draft.dice.uniform(0.3, 0.9)
    draft.defects.append(Defect(victim.name, setting=(feature, "on"), errors=share, says=says))
    draft.edit(draft.founded + 1, settings, {"data": {feature: "off"}})
    draft.spoil(Write("patch", settings, {"data": {feature: "on"}}))
    draft.edit(draft.onset, draft.deployment(victim), restart(draft.onset))
    draft.key.restarts.append(victim.name)


def healthy(draft: Draft) -> None:
    """Nothing is wrong."""


def healthy_release(draft: Draft) -> None:
    draft.release(draft.victim(), draft.onset)
