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
_CAUSES: Mapping[str, Callable[[int, float], float]] = {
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
class _Family:
    provider: str
    service: str
    application: str
    name: str
    price: float  # of an instance for an hour
    instances: Sequence[int]  # for each of `_DAYS`


@dataclass(frozen=True)
class Generated:
    day: date
    account: str
    families: Sequence[_Family]
    causes: Sequence[Resource]

    @property
    def alert(self) -> Json:
        return {"date": str(self.day), "account_id": self.account}

    def as_lite(self) -> str:
        header = "date,account_id,csp,cloud_service,application,instance_family,price,"
        return f"{header}num_instances,unblended_cost\n" + "".join(
            f"{day.month}/{day.day}/{day.year},{self.account},{f.provider},{f.service},"
            f"{f.application},{f.name},{f.price},{count},{cost}\n"
            for day, f, count, cost in self._charges()
        )

    def as_focus(self) -> str:
        """The FOCUS columns that hold the same facts. It has none for an instance family."""
        header = "BilledCost,BillingCurrency,ChargePeriodStart,ProviderName,ServiceName,"
        tags = {f.name: json.dumps({"application": f.application}) for f in self.families}
        quoted = {name: text.replace('"', '""') for name, text in tags.items()}
        return f"{header}SubAccountId,Tags,x_InstanceFamily\n" + "".join(
            f"{cost},USD,{day}T00:00:00Z,{f.provider},{f.service},{self.account},"
            f'"{quoted[f.name]}",{f.name}\n'
            for day, f, _, cost in self._charges()
        )

    def _charges(self) -> Iterator[tuple[date, _Family, int, float]]:
        for index, offset in enumerate(_DAYS):
            day = self.day + timedelta(offset)
            for family in self.families:
                if count := family.instances[index]:
                    yield day, family, count, round(family.price * count * 24, 4)


def generate(recipe: Json, seed: int) -> Generated:
    """Each cause and decoy has an application to itself, so that the label is the only reading."""
    dice = random.Random(f"bill {seed}")
    names = _names(dice)
    causes, decoys = recipe.get("causes", []), recipe.get("decoys", [])
    quiet = max(recipe.get("applications", 8) - len(causes) - len(decoys), 0)
    plots: list[Json] = [*causes, *({"decoy": decoy} for decoy in decoys), *[{}] * quiet]
    dice.shuffle(plots)
    services = [(provider, next(names)) for provider in ("AWS", "Azure", "GCP")]
    families, planted = [], []
    for plot in plots:
        place, application = dice.choice(services), next(names)
        members = [next(names) for _ in range(dice.randint(3, 5))]
        whole, chosen = plot.get("type") == APPLICATION, dice.choice(members)
        for name in members:
            own = plot if whole or name == chosen else {}
            price = _DECOY_PRICE if "decoy" in own else 0.25
            price = round(price * dice.uniform(0.3, 1), 4)
            families.append(_Family(*place, application, name, price, _instances(own, dice)))
        if "shape" in plot:
            planted.append(
                Resource(application, APPLICATION) if whole else Resource(chosen, FAMILY)
            )
    day = date(2025, 3, 1) + timedelta(dice.randrange(270))
    return Generated(day, next(names), families, planted)


def _instances(plot: Json, dice: random.Random) -> list[int]:
    usual = dice.randint(10, 20)

    def multiple(day: int) -> float:
        if "shape" in plot:
            return _CAUSES[plot["shape"]](day, plot.get("factor", 2.5))
        return _DECOYS[plot["decoy"]](day, dice) if "decoy" in plot else 1

    sizes = [round(usual * multiple(day)) for day in _DAYS]
    return [size and size + dice.randint(-1, 1) for size in sizes]


def _names(dice: random.Random) -> Iterator[str]:
    """They start with a letter, so that none reads as a number."""
    while True:
        yield dice.choice(string.ascii_letters) + "".join(
            dice.choices(string.ascii_letters + string.digits, k=7)
        )
