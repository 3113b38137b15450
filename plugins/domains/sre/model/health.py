"""How requests fare at one time: load flows down the calls, and errors and delays flow back."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from nfrspec.plugins.domains.sre.model.controllers import amount, takes_pods, wanted
from nfrspec.plugins.domains.sre.model.incident import DAY, Defect, Disk
from nfrspec.plugins.domains.sre.model.moment import Moment
from nfrspec.plugins.domains.sre.model.network import Leg
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.systems.objects import DATA_PATH, NODE_SIZE, TLS_PATH, variable
from nfrspec.plugins.domains.sre.systems.system import Service
from nfrspec.plugins.kubernetes.node.lifecycle import stamp
from nfrspec.plugins.support.json_tree import dig

RETRY_LOAD = 0.6  # what each retry without a pause adds to the load, once a storm has begun
NODE_CORES = amount(NODE_SIZE["cpu"])
THRASHING = 0.85  # of its memory limit, from which a program does little but collect garbage
ORDINARY = 0.03  # A smaller share of requests fails on any day.
TIMED_OUT = "context deadline exceeded"
_DIAL_TIMEOUT_MS, _HEALTHY_MS = 3000, 500
_STALLED = "request aborted: worker stalled for 2.1s"
_FILLING = 0.005 / DAY  # of a disk's final contents


class Outcome(NamedTuple):
    errors: float = 0  # the share that fails
    ms: float = 0
    error: str = ""  # what the caller is told
    culprit: str = ""  # the service that is at fault, if the call never arrives


class Call(NamedTuple):
    """One Pod's calls to one service."""

    outcome: Outcome
    legs: Sequence[tuple[Leg, Outcome]]


class Health:
    def __init__(self, moment: Moment, at: float) -> None:
        self.moment, self.at = moment, at
        self._incident, self._system = moment.incident, moment.system
        self.rate: dict[str, float] = {}  # requests a second that lead to further calls
        self.load: dict[str, float] = {}  # and with retries and other repeats
        self.sent: dict[tuple[str, str], float] = {}  # the load, by caller and callee
        self.storms: set[tuple[str, str]] = set()  # callers and callees
        self.troubles: dict[str, list[Defect]] = {}  # by Pod, or by provider
        self.calls: dict[tuple[str, str], Call] = {}  # by Pod and callee, as the moment's routes
        self.pods: dict[str, Outcome] = {}
        self.services: dict[str, Outcome] = {}  # that run
        self._alike: dict[tuple[object, ...], Call] = {}
        # Nodes on which one Pod takes all the CPU.
        self.crowded = {pod.node for pod in moment.pods.values() if pod.ready and self._hogs(pod)}
        for name in reversed(self._system.callees_first):
            self._offer(self._system.services[name])
        for name in self._system.callees_first:
            self._serve(self._system.services[name])
        for entry in self._system.traffic:
            self.calls["", entry] = self._call(None, self._system.services[entry])

    def cores(self, pod: Pod) -> float:
        """What a ready Pod would use if it could."""
        assert pod.service
        if pod.node in self.crowded and self._hogs(pod):
            return min(pod.limit("cpu"), 0.97 * NODE_CORES)
        return amount(pod.service.cpu, 0.5) * self._share(pod.service, self.load)

    def connections(self, pod: Pod) -> float:
        """How many of its pool's connections a ready Pod would use."""
        assert pod.service
        return float(pod.service.settings.get("POOL_SIZE", 0)) * self._share(pod.service, self.rate)

    def held(self, store: str) -> Mapping[str, float]:
        """The connections that each client's pools keep open."""
        clients = {by: self.moment.serving.get(by, ()) for by in self._system.callers[store]}
        return {by: sum(p.number("POOL_SIZE", 0) for p in pods) for by, pods in clients.items()}

    def disk(self, claim: str, at: float) -> tuple[float, float]:
        """The bytes that are used, and that there are."""
        obj = self.moment.state.get(self._system.ref("PersistentVolumeClaim", claim))
        size = amount(dig(obj, "spec", "resources", "requests", "storage"), 2**30)
        disk = self._incident.disks.get(claim, Disk(2**28))
        return min(size, disk.used * (1 - _FILLING * max(disk.since - at, 0))), size

    @cached_property
    def origins(self) -> Sequence[str]:
        """Where trouble starts, or will start again. A healthy system has no such place."""
        moment = self.moment
        found = self._system.deployed.keys() - moment.serving.keys()
        for deployment, pods in moment.deployments:
            if len(pods) < wanted(deployment) or not all(pod.ready for pod in pods):
                found.add(deployment["metadata"]["name"])
        for name, troubles in self.troubles.items():
            pod = moment.pods.get(name)
            if (pod and pod.leak) or not all(trouble.benign for trouble in troubles):
                found.add(pod.service.name if pod and pod.service else name)
        for defect in (d for d in self._incident.defects if d.node and self._active(d)):
            if (node := moment.state.get(self._system.ref("Node", defect.node))) and takes_pods(
                node
            ):
                found.add(defect.node)
        found |= {leg.culprit for call in self.calls.values() for _, leg in call.legs}
        return sorted(found - {"", *self._incident.strays})

    @cached_property
    def failing_calls(self) -> Mapping[tuple[str, str], Outcome]:
        """By the services at both ends, where more fail than on an ordinary day."""
        found = defaultdict[tuple[str, str], list[Outcome]](list)
        for (name, callee), call in self.calls.items():
            if name and (caller := self.moment.pods[name].service):
                found[caller.name, callee].append(call.outcome)
        means = {ends: _mean(outcomes) for ends, outcomes in found.items()}
        return {ends: outcome for ends, outcome in means.items() if outcome.errors > ORDINARY}

    def _hogs(self, pod: Pod) -> bool:
        greedy = any(defect.greedy and self._active(defect) for defect in pod.defects)
        return greedy and pod.limit("cpu") > NODE_CORES / 2

    def _active(self, defect: Defect) -> bool:
        return defect.since <= self.at < defect.until

    def _share(self, service: Service, rates: Mapping[str, float]) -> float:
        """How much of one healthy replica's capacity each present one needs."""
        crowding = service.replicas / len(self.moment.serving[service.name])
        return service.busy * crowding * rates[service.name] / self._system.usual[service.name]

    def _offer(self, service: Service) -> None:
        name, surge, serving = service.name, self._incident.surge, self.moment.serving
        rate = self._system.sources.get(name, 0)
        if name in self._system.traffic and surge.since <= self.at < surge.until:
            rate *= surge.factor
        direct, retries = rate, {}
        for caller in (by for by in self._system.callers[name] if by in serving):
            each, sent, retries[caller] = self.rate[caller] / len(serving[caller]), 0.0, 0.0
            for pod in serving[caller]:
                rate += (arriving := each * self.moment.routes[pod.name, name].open)
                floods = (d.times for d in pod.defects if d.floods == name and self._active(d))
                sent += arriving * max(floods, default=1)
                if self.at >= surge.since and not pod.number("RETRY_BACKOFF_MS", 0):
                    retries[caller] += arriving * RETRY_LOAD * pod.number("RETRY_MAX", 0)
            self.sent[caller, name] = sent
        self.rate[name] = rate
        calm = direct + sum(self.sent[caller, name] for caller in retries)
        self.load[name] = calm + sum(retries.values())
        # Retries only go on while they keep the callee from recovering.
        if any(retries.values()) and any(map(self._starved, serving.get(name, ()))):
            for caller in (caller for caller in retries if retries[caller]):
                self.storms.add((caller, name))
                self.sent[caller, name] += retries[caller]
        else:
            self.load[name] = calm

    def _starved(self, pod: Pod) -> bool:
        return bool(pod.service and pod.service.cpu) and self.cores(pod) > pod.limit("cpu")

    def _serve(self, service: Service) -> None:
        if service.host:
            defects = self._incident.defects_of(service.name)
            self.troubles[service.name] = [d for d in defects if d.service and self._active(d)]
            self.services[service.name] = _served(service, self.troubles[service.name], ())
            return
        pods = self.moment.serving.get(service.name, ())
        for pod in pods:
            troubles = [*filter(self._active, pod.defects), *self._shortages(pod, service)]
            self.troubles[pod.name], outcomes = troubles, []
            for callee in service.calls:
                self.calls[pod.name, callee] = call = self._call(pod, self._system.services[callee])
                outcomes.append(call.outcome)
            self.pods[pod.name] = _served(service, troubles, outcomes)
        if pods:
            self.services[service.name] = _mean([self.pods[pod.name] for pod in pods])

    def _shortages(self, pod: Pod, service: Service) -> Iterator[Defect]:
        if self._starved(pod):
            shed = min(0.75, 1.1 - pod.limit("cpu") / self.cores(pod))
            says = "request queue is full, shedding load"
            yield Defect(errors=shed, delay_ms=350, says=says, level="warn", reply="status 503")
        if pod.node in self.crowded:
            yield Defect() if self._hogs(pod) else Defect(errors=0.12, delay_ms=250, says=_STALLED)
        if pod.leak and pod.memory(self.at) > THRASHING * pod.limit("memory"):
            yield Defect(errors=0.2, delay_ms=400, says=_STALLED)
        size = pod.number("POOL_SIZE", math.inf)
        if "POOL_SIZE" in service.settings and (needed := self.connections(pod)) > size:
            says = "timed out after 300ms waiting for a database connection"
            yield Defect(errors=min(1, 1.1 - size / needed), delay_ms=300, says=says)
        if claim := service.size and dig(
            pod.mounted(DATA_PATH), "persistentVolumeClaim", "claimName"
        ):
            used, room = self.disk(claim, self.at)
            if used >= room:
                says = f"could not extend file {DATA_PATH}/base/16384: no space left on device"
                yield Defect(errors=0.4, says=says, reply="write failed: internal error")

    def _call(self, source: Pod | None, callee: Service) -> Call:
        route = self.moment.routes[source.name if source else "", callee.name]
        caller = source.service.name if source and source.service else ""
        patience = source.number("TIMEOUT_MS", math.inf) if source else math.inf
        password = source and callee.size and source.settings.get(variable(callee.name, "PASSWORD"))
        if (key := (route, caller, patience, password)) in self._alike:
            return self._alike[key]
        legs = []
        for leg in route.legs:
            if leg.error:
                ms = min(_DIAL_TIMEOUT_MS, patience) if "timeout" in leg.error else 1
                outcome = Outcome(1, ms, leg.error, caller if route.misdirected else callee.name)
            elif leg.pod:
                outcome = self._refusal(source, caller, leg.pod, callee) or self.pods[leg.pod.name]
            else:
                outcome = self.services[callee.name]
            if outcome.ms > patience:
                hasty = caller if outcome.ms < _HEALTHY_MS else ""
                errors = max(outcome.errors, 0.6)
                outcome = Outcome(errors, patience, TIMED_OUT, hasty)
            legs.append((leg, outcome))
        return self._alike.setdefault(key, Call(_mean([outcome for _, outcome in legs]), legs))

    def _refusal(
        self, source: Pod | None, caller: str, pod: Pod, callee: Service
    ) -> Outcome | None:
        """Why a Pod turns this caller away, before it looks at the request."""
        if callee.tls and (flaw := self._certificate_flaw(pod, callee)):
            return Outcome(1, 2, f"tls: failed to verify certificate: x509: {flaw}", callee.name)
        for defect in self.troubles[pod.name]:
            if caller and defect.caller == caller:
                return Outcome(defect.errors, 2, defect.reply, callee.name)
        if not (source and callee.size and self._system.passwords):
            return None
        credentials = self.moment.state.get(
            self._system.ref("Secret", f"{callee.name}-credentials")
        )
        password = source.settings.get(variable(callee.name, "PASSWORD"))
        if password != dig(credentials, "data", "password"):
            return Outcome(1, 2, 'authentication failed for user "app"', caller)
        held = self.held(callee.name)
        if sum(held.values()) > pod.number("MAX_CONNECTIONS", math.inf):
            greediest = max(held, key=lambda client: held[client])
            if caller != greediest or len(held) == 1:
                return Outcome(0.5, 2, "too many clients already", greediest)
        return None

    def _certificate_flaw(self, pod: Pod, service: Service) -> str:
        name = dig(pod.mounted(TLS_PATH), "secret", "secretName") or ""
        text = dig(self.moment.state.get(self._system.ref("Secret", name)), "data", "tls.crt")
        if not (certificate := self._incident.certificates.get(text)):
            return "certificate signed by unknown authority"
        if certificate.service != service.name:
            return f"certificate is valid for {certificate.service}, not {service.name}"
        if certificate.expires <= self.at:
            return f"certificate has expired: current time is after {stamp(certificate.expires)}"
        return ""


def _served(service: Service, troubles: Sequence[Defect], calls: Sequence[Outcome]) -> Outcome:
    """A service makes its calls side by side, and fails if any of them does."""
    own = [trouble for trouble in troubles if not trouble.caller]
    succeeding = math.prod([1 - one.errors for one in own] + [1 - call.errors for call in calls])
    ms = service.latency_ms + sum(trouble.delay_ms for trouble in own)
    reply = max(own, key=lambda trouble: trouble.errors).reply if own else Defect.reply
    return Outcome(1 - succeeding, ms + max((call.ms for call in calls), default=0), reply)


def _mean(outcomes: Sequence[Outcome]) -> Outcome:
    worst, count = max(outcomes), len(outcomes)
    if worst == min(outcomes):
        return worst
    errors, ms = sum(one.errors for one in outcomes), sum(one.ms for one in outcomes)
    return Outcome(errors / count, ms / count, worst.error, worst.culprit)
