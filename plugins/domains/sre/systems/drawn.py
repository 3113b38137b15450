"""Draws a system from a seed, and furnishes any system as years of running it would."""

import math
from dataclasses import replace
from itertools import pairwise
from random import Random

from nfrspec.plugins.domains.sre.systems.system import Alerting, Configuration, Service, System
from nfrspec.plugins.kubernetes.model.quantities import quantity

_BUSINESSES = ("travel", "market", "tickets", "lending", "media", "freight", "rides", "grocer")
_ENTRIES = ("gateway", "edge", "storefront", "mobile-api", "partner-api", "portal")
_NOUNS = """account address audit auction badge basket billing booking calendar campaign carrier
    catalog claim comment consent content contract coupon credit currency customer delivery device
    discount dispatch document driver email estimate export feed fleet forecast fraud gift identity
    image insurance inventory invoice label ledger listing locale location loyalty member message
    notice offer order parcel payment payout pickup policy price profile promotion quote ranking
    rating receipt refund report return review reward risk route schedule seller session shipment
    stock supplier survey tariff tax ticket token tracking upload vendor voucher wallet"""
_ROLES = ("", "", "", "-api", "-engine", "-service")
_PROVIDERS = ("card-network", "maps-provider", "text-carrier", "credit-bureau", "mail-relay")
_QUOTAS = ("memory", "compute", "team-budget", "capacity", "tenant-limits", "allowance", "ceiling")
FEATURES = (
    "NEW_PRICING",
    "ASYNC_WRITES",
    "RESULT_CACHE",
    "STRICT_PARSER",
    "BULK_READS",
    "PREFETCH",
)


def draw_system(dice: Random, size: int) -> System:
    """Layers of services, with enough of every sort that each family of faults fits."""
    nouns, few = dice.sample(_NOUNS.split(), size), 1 + size // 30
    entries = dice.sample(_ENTRIES, min(few, 2))
    providers, workers = dice.sample(_PROVIDERS, few), [f"{nouns.pop()}-worker" for _ in range(few)]
    stores = [f"{nouns.pop()}-db" for _ in range(max(size // 7, 1))]
    count = size - len([*entries, *providers, *workers, *stores])
    inner = [noun + dice.choice(_ROLES) for noun in nouns[:count]]
    depth = 3 + (size > 20) + (size > 40)
    layers = [entries, *(inner[n::depth] for n in range(depth))]
    calls: dict[str, list[str]] = {name: [] for name in [*entries, *inner, *workers]}
    for above, layer in pairwise(layers):
        for number, name in enumerate(layer):
            first = above[number] if number < len(above) else dice.choice(above)
            for caller in {first: 0, dice.choice(above) if dice.random() < 0.4 else first: 0}:
                calls[caller].append(name)
    below = [name for layer in layers[2:] for name in layer]
    for name in [*stores, *providers]:
        for caller in dice.sample(below, dice.randint(2, 3) if name in stores else 1):
            calls[caller].append(name)
    for worker in workers:
        calls[worker] += [dice.choice(stores), dice.choice(below)]
    with_tls = dice.sample(inner, max(len(inner) // 3, 2))
    callers = [name for name in inner if calls[name]]
    synced = dice.sample(callers, max(len(callers) // 4, 1))
    services = [
        Service(
            name,
            callees,
            replicas=dice.choice((2, 2, 3)),
            port=dice.choice((8080, 8080, 8000, 9090, 3000)),
            memory=dice.choice(("256Mi", "512Mi", "1024Mi")),
            tls=name in with_tls,
            synced=name in synced,
        )
        for name, callees in calls.items()
    ]
    sizes = ("10Gi", "20Gi", "50Gi")
    services += [Service(n, replicas=1, port=5432, size=dice.choice(sizes)) for n in stores]
    services += [Service(n, port=443, host=f"api.{n}.example") for n in providers]
    name = dice.choice(_BUSINESSES)
    return System(
        name,
        name,
        {service.name: service for service in services},
        {entry: dice.randint(20, 80) for entry in entries},
        alerts=Alerting(services=[*entries, *layers[1]]),
        memory_quota=f"{3 * size}Gi",
        nodes=3 + size // 12,
    )


def _with_room(system: System) -> str:
    """A quota that also admits what a history adds: a replica of each, and some small Pods."""
    requests = ((s.replicas + 1) * (quantity(s.memory) or 0) / 2 for s in system.deployed.values())
    roomy = f"{math.ceil(sum(requests) / 2**30) + 1}Gi"
    return max(system.memory_quota, roomy, key=lambda size: quantity(size) or 0)


def furnished(system: System, dice: Random) -> System:
    """With versions, limits, timeouts, retries, pools, passwords and settings of its own."""
    services, heights = dict(system.services), dict[str, int]()
    configuration = dict(system.configuration)
    for name in system.callees_first:
        service = system.services[name]
        heights[name] = 1 + max((heights[callee] for callee in service.calls), default=-1)
        settings = {}
        if service.calls:
            settings["TIMEOUT_MS"] = str(600 + 500 * heights[name])
            retries, pause = dice.choice(((0, 0), (1, 25), (2, 100), (3, 50), (10, 250)))
            settings |= {"RETRY_MAX": str(retries), "RETRY_BACKOFF_MS": str(pause)}
        if any(system.services[callee].size for callee in service.calls):
            settings["POOL_SIZE"] = str(dice.choice((40, 50, 60, 80)))
        if not (service.size or service.host):
            data = dict.fromkeys(dice.sample(FEATURES, 3), "off")
            data |= {key: str(dice.choice((20, 50, 100))) for key in ("BATCH_SIZE", "PAGE_SIZE")}
            configuration.setdefault(f"{name}-config", Configuration([name], data))
        services[name] = replace(
            service,
            cpu=service.cpu or dice.choice(("500m", "750m", "1", "2")),
            version=f"{dice.randint(1, 4)}.{dice.randint(0, 19)}.0",
            latency_ms=dice.uniform(4, 30),
            busy=dice.uniform(0.18, 0.33),
            settings=settings,
        )
    for store in (service for service in services.values() if service.size):
        clients = (services[name] for name in system.callers[store.name])
        pooled = sum(client.replicas * int(client.settings["POOL_SIZE"]) for client in clients)
        services[store.name] = replace(store, settings={"MAX_CONNECTIONS": str(2 * pooled)})
    return replace(
        system,
        services=services,
        configuration=configuration,
        memory_quota=system.memory_quota and _with_room(system),
        quota_name=dice.choice(_QUOTAS),
        passwords=True,
    )
