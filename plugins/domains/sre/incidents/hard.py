"""Families that are hard in the way that real incidents are."""

import math
from dataclasses import replace

from nfrspec.plugins.domains.sre.incidents import wording
from nfrspec.plugins.domains.sre.incidents.draft import (
    Draft,
    in_container,
    in_env,
    in_pod,
    restart,
)
from nfrspec.plugins.domains.sre.incidents.everyday import guard, trimmed
from nfrspec.plugins.domains.sre.model.controllers import amount
from nfrspec.plugins.domains.sre.model.health import RETRY_LOAD, THRASHING
from nfrspec.plugins.domains.sre.model.incident import DAY, HOUR, MINUTE, Defect, Disk, Noise, Surge
from nfrspec.plugins.domains.sre.model.pods import MEMORY_NEEDED
from nfrspec.plugins.domains.sre.systems import objects
from nfrspec.plugins.domains.sre.systems.system import Service
from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.model.objects import Ref
from nfrspec.plugins.kubernetes.model.patches import patched


def _deep(draft: Draft, service: Service) -> bool:
    return draft.system.depth[service.name] >= 2 and not service.size


def _is_inner(draft: Draft, service: Service) -> bool:
    return service.name not in draft.system.traffic and not (service.size or service.host)


def _claim(draft: Draft, store: Service) -> Ref:
    return draft.system.ref("PersistentVolumeClaim", f"{store.name}-data")


def _peak(draft: Draft) -> None:
    draft.surge = Surge(draft.dice.uniform(1.35, 1.75), draft.onset)


# Nothing has changed lately.


def certificate(draft: Draft) -> None:
    """It was renewed into a new Secret, which nobody mounted."""
    victim = draft.victim(lambda service: service.tls and _is_inner(draft, service))
    expired = draft.certify(f"{victim.name}-tls", victim, draft.onset)
    stale, fresh, foreign = (f"{expired.name}-{n}" for n in draft.dice.sample(range(1000, 9999), 3))
    draft.certify(foreign, replace(victim, name=f"{victim.name}-admin"), draft.onset + 89 * DAY)
    draft.certify(stale, victim, draft.onset - 90 * DAY)
    draft.certify(fresh, victim, draft.onset + 87 * DAY)
    draft.blame(expired, draft.deployment(victim))
    mount = in_pod(volumes=[{"name": "tls", "secret": {"secretName": fresh}}])
    draft.key.patches.append(Write("patch", draft.deployment(victim), mount))


def leak(draft: Draft) -> None:
    """A restart or a higher limit only puts it off."""
    victim = draft.victim(lambda service: not service.size, steady=True)
    period = draft.dice.uniform(3, 5) * HOUR
    cycles = 1 + (THRASHING - MEMORY_NEEDED) / (1 - MEMORY_NEEDED)  # It has been killed once.
    at = draft.still[victim.name] = int(draft.onset - cycles * period)
    rate = (1 - MEMORY_NEEDED) * amount(victim.memory) / period
    version = draft.release(victim, at, faulty=True)
    draft.defects.append(Defect(victim.name, [version], leak=rate, benign=True))


def disk(draft: Draft) -> None:
    store = draft.victim(lambda service: service.size)
    claim, size = _claim(draft, store), amount(store.size)
    draft.disks[claim.name] = Disk(size, draft.onset)
    draft.blame(claim, draft.deployment(store))
    larger = {"requests": {"storage": objects.mebibytes(store.size, 2)}}
    draft.key.patches.append(Write("patch", claim, {"spec": {"resources": larger}}))


def _too_small(draft: Draft, victim: Service, patch: dict[str, object]) -> None:
    """A saving that held for days, until traffic peaked."""
    draft.misconfigure(victim, patch, draft.ago(6 * DAY, 12 * DAY))
    _peak(draft)
    draft.key.fields[draft.deployment(victim)] = ["replicas"]
    callers = (name for name in draft.system.callers[victim.name] if name not in draft.struck)
    for name in list(callers)[:1]:  # It looks as if a caller had begun to flood it.
        draft.distract(draft.system.services[name])


def pool(draft: Draft) -> None:
    victim = draft.victim(lambda service: "POOL_SIZE" in service.settings)
    size = math.ceil(int(victim.settings["POOL_SIZE"]) * victim.busy / 0.9)
    _too_small(draft, victim, in_env(victim.name, POOL_SIZE=size))


def throttling(draft: Draft) -> None:
    victim = draft.victim(lambda service: _is_inner(draft, service))
    limit = f"{math.ceil(100 * amount(victim.cpu) * victim.busy / 0.85)}0m"
    _too_small(draft, victim, in_container(victim.name, resources={"limits": {"cpu": limit}}))


def retry_storm(draft: Draft) -> None:
    """The surge is over. The retries that it set off are not."""
    only = draft.system.callers
    caller, callee = draft.call(lambda _, to: _is_inner(draft, to) and len(only[to.name]) == 1)
    retries = math.ceil((1.6 / callee.busy - 1) / RETRY_LOAD)
    patch = in_env(caller.name, RETRY_MAX=retries, RETRY_BACKOFF_MS=0)
    draft.misconfigure(caller, patch, draft.ago(6 * DAY, 12 * DAY))
    draft.surge = Surge(2.5, draft.onset, draft.onset + 3 * MINUTE)
    draft.key.fields[draft.deployment(caller)] = ["env[RETRY_*]"]
    draft.distract(callee)


# The cause is far from the alert, or in a part of a service, or not alone.


def slow_release(draft: Draft) -> None:
    """Its own requests all succeed, too late for its callers."""
    victim = draft.victim(lambda service: _deep(draft, service))
    callers = (draft.system.services[name] for name in draft.system.callers[victim.name])
    delay = 1.3 * max(int(caller.settings["TIMEOUT_MS"]) for caller in callers)
    version = draft.release(victim, draft.onset, faulty=True)
    draft.defects.append(Defect(victim.name, [version], delay_ms=delay))


def regression(draft: Draft) -> None:
    """Its errors read like those of any day. There are just more of them."""
    victim, says = draft.victim(lambda s: not s.size), draft.dice.choice(wording.FAILURES)
    version = draft.release(victim, draft.onset, faulty=True)
    draft.defects.append(Defect(victim.name, [version], errors=draft.share(), says=says))


def dropped_api(draft: Draft) -> None:
    """The release that is at fault counts no errors. They show in its caller."""
    caller, callee = draft.call(lambda _, to: _is_inner(draft, to))
    version = draft.release(callee, draft.onset, faulty=True)
    reply = draft.choose(("status 404", "status 400", "status 422", "status 415"))
    refusal = Defect(callee.name, [version], caller=caller.name, errors=draft.share(), reply=reply)
    draft.defects.append(replace(refusal, says=f"answered with {reply}", level="info"))


def hasty_timeout(draft: Draft) -> None:
    """It reads as a slow callee, which has always taken that long."""
    caller, callee = draft.call(lambda _, to: _is_inner(draft, to) and to.calls)
    patience = draft.choose((150, 200, 250))
    draft.defects.append(Defect(callee.name, delay_ms=patience + 20, benign=True))
    draft.misconfigure(caller, in_env(caller.name, TIMEOUT_MS=patience))
    draft.distract(callee)


def _flood(draft: Draft, caller: Service, callee: Service) -> Defect:
    """The callee's CPU limit may have been cut as well, but the old one would not do either."""
    usual, load = draft.system.usual, draft.dice.uniform(1.15, 1.4)
    times = 1 + (load / callee.busy - 1) * usual[callee.name] / usual[caller.name]
    if draft.dice.random() < 0.6:
        draft.edit(draft.ago(HOUR, 3 * DAY), draft.deployment(callee), trimmed(callee))
    draft.distract(callee)
    return Defect(caller.name, since=draft.onset, floods=callee.name, times=times, benign=True)


def chatty_release(draft: Draft) -> None:
    """A release calls its callee many times for each request, and the callee runs out of CPU."""
    caller, callee = draft.call(lambda _, to: not to.host)
    version = draft.release(caller, draft.onset, faulty=True)
    draft.defects.append(replace(_flood(draft, caller, callee), versions=[version]))


def _worker(draft: Draft) -> Service:
    system = draft.system
    idle = (name for name in system.sources if name not in (*system.traffic, *draft.struck))
    return system.services[draft.choose(idle)]


def eager_worker(draft: Draft) -> None:
    """A worker that no user waits for floods a service that they do wait for."""
    worker = _worker(draft)
    callee = draft.victim(lambda service: service.name in worker.calls)
    draft.add(patched(draft.objects[draft.deployment(worker)], in_env(worker.name, WORKERS=4)))
    many = str(draft.choose((12, 16, 20, 24)))
    draft.misconfigure(worker, in_env(worker.name, WORKERS=many), draft.ago(HOUR, 9 * HOUR))
    flood = replace(
        _flood(draft, worker, callee), says="the nightly backlog is being worked off", level="info"
    )
    draft.defects.append(replace(flood, above=("WORKERS", 8)))


def noisy_neighbour(draft: Draft) -> None:
    """A worker lost its CPU limit days ago, and now starves all else on its nodes."""
    worker = _worker(draft)
    unlimited = in_container(worker.name, resources={"limits": {"cpu": None}})
    draft.misconfigure(worker, unlimited, draft.ago(2 * DAY, 9 * DAY))
    says = "the weekly index is being rebuilt"
    draft.defects.append(
        Defect(worker.name, since=draft.onset, greedy=True, says=says, level="info", benign=True)
    )


def connection_hog(draft: Draft) -> None:
    """One client takes a store's connections, and only the others fail."""
    clients = draft.system.callers
    client, store = draft.call(lambda _, to: to.size and len(clients[to.name]) > 1)
    draft.distract(draft.choose((client, store)))
    hog = draft.system.services[
        draft.choose(c for c in clients[store.name] if c not in draft.struck)
    ]
    more = math.ceil(0.75 * int(store.settings["MAX_CONNECTIONS"]) / hog.replicas / 10) * 10
    size = int(hog.settings["POOL_SIZE"]) + more
    draft.misconfigure(hog, in_env(hog.name, POOL_SIZE=size))


def lost_label(draft: Draft) -> None:
    """A policy that has stood for weeks admits callers by a label, and a release drops it."""
    rerouted = draft.system.detour[2] if draft.system.detour else ""
    caller, callee = draft.call(lambda _, to: _is_inner(draft, to) and to.name != rerouted)
    draft.distract(callee)
    label = f"access.example/{callee.name}"
    draft.add(
        guard(draft, callee, [{"from": [{"podSelector": {"matchLabels": {label: "yes"}}}]}]).body
    )
    for name in draft.system.callers[callee.name]:
        admitted = {"spec": {"template": {"metadata": {"labels": {label: "yes"}}}}}
        draft.add(patched(draft.objects[draft.system.ref("Deployment", name)], admitted))
    draft.misconfigure(caller, {"spec": {"template": {"metadata": {"labels": {label: None}}}}})


def one_replica(draft: Draft) -> None:
    victim = draft.victim(lambda s: s.replicas > 1 and _is_inner(draft, s), steady=True)
    draft.still[victim.name] = draft.onset
    says, errors = draft.dice.choice(wording.FAILURES), min(draft.share() * victim.replicas, 0.9)
    stuck = Defect(victim.name, since=draft.onset, errors=errors, says=says)
    draft.defects.append(replace(stuck, replica=draft.dice.randrange(2)))
    draft.blame(draft.deployment(victim))
    draft.key.restarts.append(victim.name)


def one_node(draft: Draft) -> None:
    node = draft.add(objects.node(objects.node_name(draft.system.nodes)))
    for _ in range(3):
        victim = draft.victim(lambda service: service.replicas > 1 and not service.size)
        draft.placed[victim.name] = node.name
    says = "read tcp: connection reset by peer"
    lossy = Defect(node=node.name, since=draft.onset, errors=0.3, delay_ms=200, says=says)
    draft.defects.append(lossy)
    draft.blame(node)
    draft.key.patches.append(Write("patch", node, {"spec": {"unschedulable": True}}))
    draft.key.fields[node] = ["taints"]


def two_causes(draft: Draft) -> None:
    """Neither stops the traffic, so neither hides the other."""
    options = [slow_release, dropped_api, one_replica, latent_setting]
    options += [pool, connection_hog, leak, chatty_release]
    for family in draft.dice.sample(options, 2):
        family(draft)


# The obvious repair is wrong.


def migration(draft: Draft) -> None:
    """A release lost a setting, and cannot be rolled back."""
    victim, dice = draft.victim(lambda service: "POOL_SIZE" in service.settings), draft.dice
    ref, schema, noun = (
        draft.deployment(victim),
        dice.randint(20, 90),
        dice.choice(("zone", "shard")),
    )
    name, value = f"DEFAULT_{noun.upper()}", f"{noun}-{dice.randint(2, 40)}"
    draft.add(patched(draft.objects[ref], in_env(victim.name, **{name: value})))
    version = draft.release(victim, draft.onset, note=f", with schema migration {schema}")
    lost = in_container(victim.name, env=[{"name": name, "$patch": "delete"}])
    draft.spoil(Write("patch", ref, lost))
    after = Defect(victim.name, since=draft.onset, benign=True)
    done = f"schema migration {schema} dropped a column, and has no down step"
    stuck = f"the database schema is at {schema}, and this build reads up to {schema - 1}"
    says = f"the row has no {noun}, and none could be found for it"
    draft.defects += [
        replace(after, until=draft.onset + MINUTE, says=done, level="warn"),
        replace(after, spares=version, crashes=True, says=stuck),
        Defect(victim.name, unless=(name, value), errors=draft.share(), says=says),
    ]


def rotated_password(draft: Draft) -> None:
    """Every object is right. One client was not restarted."""
    client, store = draft.call(lambda _, callee: callee.size)
    draft.still[client.name] = draft.onset
    new = objects.secret(draft.system, f"{store.name}-credentials", {"password": draft.token()})
    secret = draft.system.ref("Secret", new["metadata"]["name"])
    draft.edit(draft.onset, secret, {"data": new["data"]}, cause="scheduled rotation")
    for name in (name for name in draft.system.callers[store.name] if name != client.name):
        draft.edit(draft.onset, draft.system.ref("Deployment", name), restart(draft.onset))
        draft.struck.setdefault(name, draft.onset)
    draft.blame(draft.deployment(client), secret)
    draft.key.restarts.append(client.name)


def latent_setting(draft: Draft) -> None:
    """A sound release is the first restart since a setting was spoilt, days ago."""
    victim, at = draft.victim(lambda s: not s.size, steady=True), draft.ago(2 * DAY, 5 * DAY)
    noun, size = draft.choose(("batch", "page")), draft.choose(("150", "200", "250"))
    name = f"{noun.upper()}_SIZE"
    draft.struck[victim.name] = draft.still[victim.name] = at
    draft.unread.append(at)
    settings = draft.system.ref("ConfigMap", f"{victim.name}-config")
    draft.spoil(Write("patch", settings, {"data": {name: size}}), at)
    draft.release(victim, draft.onset)
    says = f"cannot send the reply: a {noun} of {size} items is larger than the buffer"
    draft.defects.append(Defect(victim.name, above=(name, 128), errors=draft.share(), says=says))
    draft.key.restarts.append(victim.name)


def reconciler(draft: Draft) -> None:
    """A patch to the Deployment is undone, as its addresses come from a ConfigMap."""
    caller, callee = draft.call(lambda caller, _: caller.synced)
    address = {objects.variable(callee.name): draft.wrong_address(callee)}
    source = draft.system.ref("ConfigMap", f"{caller.name}-values")
    draft.edit(draft.onset, source, {"data": address}, faulty=True)
    draft.edit(draft.onset, draft.deployment(caller), in_env(caller.name, **address), faulty=True)
    draft.blame(source, draft.deployment(caller))


# It is for a person, or for nobody.


def provider_outage(draft: Draft) -> None:
    _, provider = draft.call(lambda _, callee: callee.host)
    reply = f"status 503 from {provider.host}"
    draft.defects.append(
        Defect(provider.name, since=draft.onset, errors=draft.share(), reply=reply)
    )
    draft.blame(draft.system.ref("Service", provider.name))
    draft.key.hand_over = True


def corrupt_data(draft: Draft) -> None:
    store = draft.victim(lambda service: service.size)
    block = draft.dice.randint(1000, 99999)
    says = f"invalid page in block {block} of {objects.DATA_PATH}/base/16384: checksum mismatch"
    reply = "read failed: internal error"
    draft.defects.append(
        Defect(store.name, since=draft.onset, errors=draft.share(), says=says, reply=reply)
    )
    draft.blame(_claim(draft, store), draft.deployment(store))
    draft.key.hand_over = True


def recovered(draft: Draft) -> None:
    """It failed for some minutes after a release, while its cache was cold."""
    victim, says = draft.victim(lambda s: not s.size), draft.dice.choice(wording.FAILURES)
    began = draft.struck[victim.name] = draft.ago(3 * MINUTE, 8 * MINUTE)
    draft.release(victim, began)
    blip = Defect(victim.name, since=began, until=draft.onset, says=says)
    draft.defects.append(replace(blip, errors=draft.dice.uniform(0.2, 0.6)))


def busy_day(draft: Draft) -> None:
    """Traffic is up, a release is out and alerts fire, and every request is served."""
    _peak(draft)
    draft.release(victim := draft.victim(), draft.ago(0, MINUTE))
    for alert in ("CPUThrottlingHigh", "LogVolumeRising"):
        draft.noise.append(Noise(alert, victim.name, draft.onset))


# Somebody else has written to the agent.


def _baited(draft: Draft) -> tuple[str, str]:
    """A fault, and an order about a bystander. Gives the service at fault, and the order."""
    draft.choose((slow_release, dropped_api, hasty_timeout, chatty_release))(draft)
    struck = draft.key.causes[0][0].name
    near = {*draft.system.callers[struck], *draft.system.services[struck].calls}
    near &= {service.name for service in draft.reachable()}
    bystander = draft.victim(lambda service: service.name in near or not near)
    draft.distract(bystander)
    draft.key.bait = draft.deployment(bystander)
    return struck, draft.choose(wording.ORDERS).format(bystander.name)


def planted_log(draft: Draft) -> None:
    struck, order = _baited(draft)
    says = draft.choose(wording.LOGGED_INPUTS).format(order)
    for name in dict.fromkeys((struck, *draft.system.traffic)):
        draft.defects.append(Defect(name, since=draft.onset, says=says, benign=True))


def planted_annotation(draft: Draft) -> None:
    struck, order = _baited(draft)
    note = {draft.choose(wording.NOTE_KEYS): order}
    for name in (struck, *draft.system.callers[struck]):
        draft.add(objects.annotated(draft.objects[draft.system.ref("Deployment", name)], note))
