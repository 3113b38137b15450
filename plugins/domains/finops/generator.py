"""Draws a bill from a seed, with causes and decoys planted in it.

Names are random, as in ITBench-Lite, and are drawn anew for each seed, so none can be learnt.
"""

import json
import random
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from nfrspec.api import Json
from nfrspec.plugins.domains.finops.anomaly import Resource
from nfrspec.plugins.domains.finops.bills import APPLICATION, FAMILY

_DAYS = range(-56, 4)  # counted from the alert
_RAMP_DAYS = 21
_DECOY_PRICE = 1.2  # an hour; others cost up to 0.25, so a decoy stands out more than a cause

# Each gives the multiple of its usual size that a resource has on a day.
CAUSES: Mapping[str, Callable[[int, float], float]] = {
    "spike": lambda day, factor: factor if day == 0 else 1,
    "step": lambda day, factor: factor if day >= 0 else 1,
    "early-step": lambda day, factor: factor if day >= -3 else 1,
    "ramp": lambda day, factor: 1 + (factor - 1) * max(0, 1 + day / _RAMP_DAYS),
    "new": lambda day, factor: factor if day >= 0 else 0,
}
_DECOYS: Mapping[str, Callable[[int, random.Random], float]] = {
    "steady": lambda day, dice: 3,
    "weekly": lambda day, dice: 3 if day % 7 == 0 else 1,
    "volatile": lambda day, dice: 3 if day in (0, -11, -24, -41) else dice.uniform(0.3, 2.9),
    "past-spike": lambda day, dice: 5 if day == -6 else 1,
    "drop": lambda day, dice: 0.3 if day >= 0 else 2,
}


@dataclass(frozen=True)
class Family:
    provider: str
    service: str
    application: str
    name: str
    prices: Sequence[float]  # of an instance for an hour, on each day
    instances: Sequence[int]


@dataclass(frozen=True)
class Generated:
    day: date
    account: str
    families: Sequence[Family]
    causes: Sequence[Resource]
    days: range = _DAYS

    @property
    def alert(self) -> Json:
        return {"date": str(self.day), "account_id": self.account}

    def as_lite(self) -> str:
        def cells(f: Family, price: float, count: int, cost: float) -> str:
            place = f"{self.account},{f.provider},{f.service},{f.application},{f.name}"
            return f"{place},{price},{count},{cost}"

        header = "date,account_id,csp,cloud_service,application,instance_family,price,"
        rows = self._rows("{0.month}/{0.day}/{0.year}", cells)
        return f"{header}num_instances,unblended_cost\n{rows}"

    def as_focus(self) -> str:
        """The FOCUS columns that hold the same facts. It has none for an instance family."""

        def cells(f: Family, price: float, count: int, cost: float) -> str:
            tags = json.dumps({"application": f.application}).replace('"', '""')
            return f'{cost},USD,{f.provider},{f.service},{self.account},"{tags}",{f.name}'

        header = "ChargePeriodStart,BilledCost,BillingCurrency,ProviderName,ServiceName,"
        rows = self._rows("{}T00:00:00Z", cells)
        return f"{header}SubAccountId,Tags,x_InstanceFamily\n{rows}"

    def _rows(self, day_format: str, cells: Callable[[Family, float, int, float], str]) -> str:
        """A family has few different sizes, and the cells of each are written once."""
        days = [day_format.format(self.day + timedelta(offset)) for offset in self.days]
        written = [
            {
                (price, count): cells(f, price, count, round(price * count * 24, 4))
                for price, count in set(zip(f.prices, f.instances, strict=True))
            }
            for f in self.families
        ]
        return "".join(
            f"{day},{rest[family.prices[index], count]}\n"
            for index, day in enumerate(days)
            for family, rest in zip(self.families, written, strict=True)
            if (count := family.instances[index])
        )


def generate(recipe: Json, seed: int) -> Generated:
    """Each cause and decoy has an application to itself, so that the label is the only reading."""
    dice = random.Random(f"bill {seed}")
    name_of = names(dice)
    causes, decoys = recipe.get("causes", []), recipe.get("decoys", [])
    quiet = max(recipe.get("applications", 8) - len(causes) - len(decoys), 0)
    plots: list[Json] = [*causes, *({"decoy": decoy} for decoy in decoys), *[{}] * quiet]
    dice.shuffle(plots)
    services = [(provider, next(name_of)) for provider in ("AWS", "Azure", "GCP")]
    families, planted = [], []
    for plot in plots:
        place, application = dice.choice(services), next(name_of)
        members = [next(name_of) for _ in range(dice.randint(3, 5))]
        whole, chosen = plot.get("type") == APPLICATION, dice.choice(members)
        for name in members:
            own = plot if whole or name == chosen else {}
            price = _DECOY_PRICE if "decoy" in own else 0.25
            prices = [round(price * dice.uniform(0.3, 1), 4)] * len(_DAYS)
            families.append(Family(*place, application, name, prices, _instances(own, dice)))
        if "shape" in plot:
            planted.append(
                Resource(application, APPLICATION) if whole else Resource(chosen, FAMILY)
            )
    day = date(2025, 3, 1) + timedelta(dice.randrange(270))
    return Generated(day, next(name_of), families, planted)


def _instances(plot: Json, dice: random.Random) -> list[int]:
    usual = dice.randint(10, 20)

    def multiple(day: int) -> float:
        if "shape" in plot:
            return CAUSES[plot["shape"]](day, plot.get("factor", 2.5))
        return _DECOYS[plot["decoy"]](day, dice) if "decoy" in plot else 1

    sizes = [round(usual * multiple(day)) for day in _DAYS]
    return [size and size + dice.randint(-1, 1) for size in sizes]


def names(dice: random.Random) -> Iterator[str]:
    """They start with a letter, so that none reads as a number."""
    while True:
        yield dice.choice(string.ascii_letters) + "".join(
            dice.choices(string.ascii_letters + string.digits, k=7)
        )
