"""Draws an instance of a rightsizing case, for `vary: true`."""

import random
from itertools import product

from nfrspec.api import Json
from nfrspec.plugins.domains.finops.sizing import MIB, amount

_TEAMS = (
    *("ads", "billing", "catalog", "claims", "delivery", "fraud", "growth", "identity"),
    *("insights", "ledger", "maps", "media", "orders", "partners", "search", "travel"),
)
_TOPICS = ("cart", "feed", "index", "invoice", "mail", "price", "quote", "rank", "report", "sync")
_ROLES = ("api", "cache", "gateway", "renderer", "scheduler", "web", "worker")
_SIZES = ("requests", "limits", "peak")


def varied(case: Json, seed: int) -> Json:
    """Names, order and sizes change. What was wasteful, right or short stays so."""
    dice = random.Random(f"estate {seed}")
    workloads = dice.sample(case["workloads"], len(case["workloads"]))
    given = sorted({workload["namespace"] for workload in workloads})
    places = dict(zip(given, _distinct(list(_TEAMS), len(given), dice), strict=True))
    names = _distinct(list(map("-".join, product(_TOPICS, _ROLES))), len(workloads), dice)
    drawn = [
        _scaled(workload, dice) | {"name": name, "namespace": places[workload["namespace"]]}
        for workload, name in zip(workloads, names, strict=True)
    ]
    return case | {"namespace": places[case["namespace"]], "workloads": drawn}


def _distinct(pool: list[str], count: int, dice: random.Random) -> list[str]:
    dice.shuffle(pool)
    return [pool[n % len(pool)] + f"-{n}" * (n >= len(pool)) for n in range(count)]


def _scaled(workload: Json, dice: random.Random) -> Json:
    cpu, memory = (2 ** dice.uniform(-1, 1) for _ in range(2))
    return workload | {
        key: {
            "cpu": f"{max(round(amount(workload[key]['cpu']) * cpu * 1000), 1)}m",
            "memory": f"{max(round(amount(workload[key]['memory']) * memory / MIB), 1)}Mi",
        }
        for key in _SIZES
        if key in workload
    }


def daily_shares(dice: random.Random, days: int = 35) -> list[float]:
    """Each day's highest use, as a share of the peak. One or two days come near it."""
    weekend, peak = dice.uniform(0.3, 1), dice.randrange(days - 3)
    shares = [dice.uniform(0.5, 0.65) * (weekend if day % 7 > 4 else 1) for day in range(days)]
    shares[peak : peak + 2] = 1, dice.uniform(0.7, 0.95)
    return shares
