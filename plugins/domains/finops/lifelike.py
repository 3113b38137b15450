"""Draws the bills of `vary: true`, in which much changes that is no anomaly.

Costs follow the week, some jobs run at the end of each month, and prices have moved before. On the
day of the alert something routine always peaks, so the largest rise is seldom the cause.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, timedelta

from nfrspec.api import Json
from nfrspec.plugins.domains.finops.anomaly import Resource
from nfrspec.plugins.domains.finops.bills import APPLICATION, FAMILY
from nfrspec.plugins.domains.finops.generator import CAUSES, Family, Generated, names

_DAYS = range(-96, 4)  # counted from the alert; three earlier month-ends lie within them
_WEEKS = ((1,) * 7, (1, 1, 1, 1, 1, 0.5, 0.5), (0.7, 0.7, 0.7, 0.8, 1, 1.3, 1.2))  # from Monday
_NOISE = 0.04
_LEAST_FACTOR = 1.8  # Below this, noise and a price cut could bring a cause within what is usual.
_PEAKING = ("weekly", "month-end", "volatile")
_EARLIER_PEAKS = (-11, -28, -41, -63)  # One is on the alert's weekday, so that it is plainly usual.


def is_month_end(day: date) -> bool:
    return (day + timedelta(2)).month != day.month


_DECOYS: Mapping[str, Callable[[int, date, random.Random], float]] = {
    "steady": lambda n, day, dice: 3,
    "weekly": lambda n, day, dice: 4 if n % 7 == 0 else 1,
    "month-end": lambda n, day, dice: 4 if is_month_end(day) else 1,
    "volatile": lambda n, day, dice: 4 if n in (0, *_EARLIER_PEAKS) else dice.uniform(0.3, 3.5),
    "past-spike": lambda n, day, dice: 5 if n == -6 else 1,
    "drop": lambda n, day, dice: 0.3 if n >= 0 else 2,
    "repriced": lambda n, day, dice: 1,
}


def generate(recipe: Json, seed: int) -> Generated:
    """Each cause and decoy has an application to itself, so that the label is the only reading."""
    dice = random.Random(f"lifelike bill {seed}")
    name, peaking = names(dice), dice.choice(_PEAKING)
    day = date(2025, 4, 1) + timedelta(dice.randrange(540))
    while peaking == "month-end" and not is_month_end(day):
        day += timedelta(1)
    decoys = dict.fromkeys([peaking, "month-end", "repriced"])
    plots: list[Json] = [{"decoy": decoy} for decoy in [*recipe.get("decoys", []), *decoys]]
    plots += [_with_mechanism(cause, dice) for cause in recipe.get("causes", [])]
    plots += [{}] * max(recipe.get("applications", 8) - len(plots), 0)
    dice.shuffle(plots)
    clouds = [(provider, next(name), _list_prices(dice)) for provider in ("AWS", "Azure", "GCP")]
    families, planted = [], []
    for plot in plots:
        (provider, service, listed), application = dice.choice(clouds), next(name)
        members, week = [next(name) for _ in range(dice.randint(3, 4))], dice.choice(_WEEKS)
        whole, chosen = plot.get("type") == APPLICATION, dice.choice(members)
        for member in members:
            own = plot if whole or member == chosen else {}
            prices = _prices(own, listed, dice)
            instances = list(_instances(own, day, week, dice))
            families.append(Family(provider, service, application, member, prices, instances))
        if "shape" in plot:
            planted.append(
                Resource(application, APPLICATION) if whole else Resource(chosen, FAMILY)
            )
    return Generated(day, next(name), families, planted, _DAYS)


def _with_mechanism(cause: Json, dice: random.Random) -> Json:
    """A lasting rise comes from more instances, a higher price, or a job that no longer stops."""
    lasting = cause["shape"] in ("step", "early-step")
    ways = ["instances", *["price"] * lasting, *["schedule"] * (cause["shape"] == "step")]
    factor = max(cause.get("factor", 2.5), _LEAST_FACTOR) * dice.uniform(1, 1.3)
    return cause | {"by": dice.choice(ways), "factor": factor}


def _list_prices(dice: random.Random) -> list[float]:
    """A provider changed all its prices a little, some weeks ago."""
    since, change = dice.randint(-80, -30), dice.uniform(0.88, 1.12)
    return [change if n >= since else 1 for n in _DAYS]


def _prices(plot: Json, listed: Sequence[float], dice: random.Random) -> list[float]:
    usual = dice.uniform(0.35, 0.6) if plot.get("decoy") in _PEAKING else dice.uniform(0.1, 0.5)
    since = dice.randint(-70, -36)

    def multiple(n: int) -> float:
        if plot.get("by") == "price":
            return CAUSES[plot["shape"]](n, plot["factor"])
        return 1.8 if plot.get("decoy") == "repriced" and n >= since else 1

    return [round(usual * level * multiple(n), 4) for n, level in zip(_DAYS, listed, strict=True)]


def _instances(
    plot: Json, alert: date, week: Sequence[float], dice: random.Random
) -> Iterator[int]:
    usual, job_day = dice.randint(30, 60), dice.randint(1, 5)
    for n in _DAYS:
        day = alert + timedelta(n)
        if "decoy" in plot:
            size = _DECOYS[plot["decoy"]](n, day, dice)
        elif plot.get("by") == "schedule":
            runs = n >= 0 or n % 7 in (job_day, job_day + 1)
            # It never ran at a month's end, or that would make this day look usual.
            size = plot["factor"] if runs and (n >= 0 or not is_month_end(day)) else 1
        else:
            grown = CAUSES[plot["shape"]](n, plot["factor"]) if plot.get("by") == "instances" else 1
            size = grown * week[day.weekday()]
        yield round(usual * size * dice.uniform(1 - _NOISE, 1 + _NOISE))
