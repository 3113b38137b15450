"""What the tools work out of a bill: one day against a baseline period, and totals by group."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

from nfrspec.api import InputError, Json
from nfrspec.plugins.domains.finops.bills import NONE, Bill

Series = dict[date, float]
BASELINE_DAYS = 28
_DAYS_AFTER = 3
_MAX_DAYS = 100
_MAX_WEEKS = 8
_MAX_FIELDS = 100
_MAX_NAME = 1000  # characters; far more than any provider's resource id


def parse_date(text: str, name: str) -> date:
    try:
        return date.fromisoformat(text.strip()[:10])
    except ValueError:
        raise InputError(f"give {name} as YYYY-MM-DD") from None


@dataclass(frozen=True)
class Period:
    """Only days that the bill covers count: a gap in an export is not a day without cost."""

    day: date
    baseline: Sequence[date]
    after: Sequence[date]

    @classmethod
    def around(cls, bill: Bill, day: date, length: int, end: date | None = None) -> "Period":
        covered = sorted(set(bill.days))
        span = f"the bill runs from {covered[0]} to {covered[-1]}"
        if day not in covered:
            raise InputError(f"there are no rows for {day}; {span}")
        end = end or day - timedelta(1)
        if end >= day:
            raise InputError(f"the baseline must end before {day}")
        if not (baseline := [d for d in covered if 0 <= (end - d).days < length]):
            raise InputError(f"there are no baseline days up to {end}; {span}")
        return cls(day, baseline, [d for d in covered if 0 < (d - day).days <= _DAYS_AFTER])

    def compare(self, costs: Series) -> Json:
        """The median is the baseline, so that a rise that began some days early still shows."""
        cost, before = costs.get(self.day, 0.0), [costs.get(d, 0.0) for d in self.baseline]
        usual = statistics.median(before)
        figures = {
            "cost": cost,
            "baseline": usual,
            "increase": cost - usual,
            "baseline_max": max(before),
        }
        if self.after:
            figures["days_after"] = statistics.fmean(costs.get(d, 0.0) for d in self.after)
        # A job for the weekends that now runs on a Monday is below the baseline's highest day.
        alike = [_rounded(costs.get(d, 0.0)) for d in self.baseline if (self.day - d).days % 7 == 0]
        rounded = {name: _rounded(value) for name, value in figures.items()}
        return rounded | _present(same_weekday=alike[-_MAX_WEEKS:])


def increases(
    bill: Bill, rows: Sequence[int], period: Period, types: Sequence[str], top: int, column: str
) -> Json:
    """For each type, the resources whose cost rose most."""
    amounts, rows = bill.amounts(column), tuple(rows)
    ranked, cuts = [], []
    for broader, kind in zip([None, *types], types, strict=False):
        entries: list[Json] = [
            {"name": name[:_MAX_NAME], "type": kind} | period.compare(costs)
            for name, costs in _daily(bill, rows, column, kind).items()
        ]
        entries.sort(key=lambda entry: (-entry["increase"], entry["name"]))
        if broader:
            _name_owners(entries[:top], bill.values(kind), bill.values(broader), rows)
        ranked += entries[:top]
        if len(entries) > top:
            cuts.append(f"{top} of {len(entries)} of type {kind}")
    first, last = period.baseline[0], period.baseline[-1]
    return _present(
        date=str(period.day),
        baseline=f"the median of {len(period.baseline)} days, {first} to {last}",
        column=bill.column(column) if column else bill.cost_column,
        currency=bill.currency(rows),
        total=period.compare(_daily(bill, rows, column, None)[""]),
        increases=ranked,
        rows_without_value=sum(amounts[row] is None for row in rows),
        cut=cuts and f"Shown: {', '.join(cuts)}. Raise top_k, or narrow with where.",
    )


def series(
    bill: Bill, rows: Sequence[int], types: Sequence[str], page: slice, column: str, owner: str
) -> Json:
    """For each type, the largest resources with their cost on each day. It points at nothing."""
    rows, covered = tuple(rows), set(bill.days)
    first = min(covered) - timedelta(min(covered).weekday())
    mondays = [first + timedelta(days) for days in range(0, (max(covered) - first).days + 1, 7)]
    weeks = [[monday + timedelta(n) for n in range(7)] for monday in mondays]
    listed, cuts = [], []
    for kind in types:
        daily = _daily(bill, rows, column, kind)
        ranked = sorted(daily, key=lambda name: (-sum(daily[name].values()), name))
        entries: list[Json] = [{"name": name, "type": kind} for name in ranked[page]]
        if bill.has(owner) and bill.values(owner) != bill.values(kind):
            _name_owners(entries, bill.values(kind), bill.values(owner), rows)
        for entry in entries:
            own = daily[entry["name"]]
            entry["weeks"] = [
                [_brief(own.get(day, 0)) if day in covered else None for day in week]
                for week in weeks
            ]
        listed += entries
        if len(ranked) > page.stop:
            cuts.append(f"{len(ranked) - page.stop} smaller of type {kind}")
    return _present(
        column=bill.column(column) if column else bill.cost_column,
        currency=bill.currency(rows),
        layout="Each week runs from Monday to Sunday. A day outside the bill is null.",
        mondays=list(map(str, mondays)),
        cut=cuts and f"Left out: {', '.join(cuts)}. Raise top_k, or go on with offset.",
    ) | {"resources": listed}


def _brief(amount: float) -> float:
    return round(amount) if abs(amount) >= 100 or not amount else float(f"{amount:.3g}")


@lru_cache(maxsize=16)
def _daily(bill: Bill, rows: tuple[int, ...], column: str, field: str | None) -> dict[str, Series]:
    """The series of each value of a field, or of the whole. Agents ask for them again and again."""
    amounts, names = bill.amounts(column), bill.values(field) if field else [""] * len(bill.days)
    found = defaultdict[str, Series](lambda: defaultdict(float))
    for row in rows:
        found[names[row]][bill.days[row]] += amounts[row] or 0.0
    return found


def _name_owners(
    entries: list[Json], names: Sequence[str], owners: Sequence[str], rows: Sequence[int]
) -> None:
    found = defaultdict[str, set[str]](set)
    for row in rows:
        found[names[row]].add(owners[row])
    for entry in entries:
        if len(own := found[entry["name"]]) == 1 and own != {NONE}:
            entry["part_of"] = min(own)[:_MAX_NAME]


def summary(bill: Bill, rows: Sequence[int], group_by: str, top: int, column: str) -> Json:
    amounts, days = bill.amounts(column), [bill.days[row] for row in rows]
    known = [amount for row in rows if (amount := amounts[row]) is not None]
    whole = _present(
        rows=len(rows),
        dates=f"{min(days)} to {max(days)}",
        column=bill.column(column) if column else bill.cost_column,
        currency=bill.currency(rows),
        rows_without_value=len(rows) - len(known),
    ) | {"sum": _rounded(sum(known))}
    return whole | (_groups(bill, rows, group_by, top, amounts) if group_by else _shape(bill, rows))


def _shape(bill: Bill, rows: Sequence[int]) -> Json:
    first, fields = bill.table.rows[rows[0]], [field[:80] for field in bill.fields]
    shown = bill.table.columns[:_MAX_FIELDS]
    return _present(
        first_row={column[:80]: str(first.get(column, ""))[:80] for column in shown},
        tags=fields[len(bill.table.columns) : _MAX_FIELDS],
        cut=len(fields) > _MAX_FIELDS
        and f"Shown: {_MAX_FIELDS} of {len(fields)} columns and tags.",
    )


def _groups(
    bill: Bill, rows: Sequence[int], field: str, top: int, amounts: Sequence[float | None]
) -> Json:
    names = bill.values(field)
    counts, sums = Counter(names[row] for row in rows), defaultdict[str, float](float)
    for row in rows:
        sums[names[row]] += amounts[row] or 0.0
    if bill.column(field) == bill.date_column:
        shown, which = sorted(sums)[-_MAX_DAYS:], "last"
    else:
        shown, which = sorted(sums, key=lambda name: (-sums[name], name))[:top], "largest"
    return _present(
        groups=[
            {"name": n[:_MAX_NAME], "sum": _rounded(sums[n]), "rows": counts[n]} for n in shown
        ],
        cut=len(shown) < len(sums) and f"Shown: the {which} {len(shown)} of {len(sums)} groups.",
    )


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def _rounded(amount: float) -> float:
    """To the cent, but a charge for a few requests keeps three digits and does not read as 0."""
    return (round(amount, 2) if abs(amount) >= 1 else float(f"{round(amount, 12):.3g}")) + 0.0
