"""Reads a cost table: ITBench-Lite's data.csv, or a FOCUS billing export."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date
from functools import cached_property
from itertools import chain
from pathlib import Path

from nfrspec.api import InputError, Json, Problem, unknown
from nfrspec.plugins.support.tables.read import parse_table, spelling
from nfrspec.plugins.support.tables.values import CURRENCY, is_empty, same_currency

APPLICATION, FAMILY = "Application", "Instance Family"
# The columns that a plain name stands for: Lite's first, then FOCUS's.
_COLUMNS = {
    "date": ("date", "ChargePeriodStart"),
    "cost": ("unblended_cost", "BilledCost", "EffectiveCost"),
    "account": ("account_id", "SubAccountId", "BillingAccountId"),
    "currency": (
        "BillingCurrency",
        "currency_code",
        "lineItem/CurrencyCode",
        "BillingCurrencyCode",
    ),
    "service": ("cloud_service", "ServiceName"),
    "resource": ("ResourceId", "ResourceName"),
}
COLUMN_NAMES = tuple(chain(*_COLUMNS.values()))
_ACCOUNTS = (*_COLUMNS["account"], "SubAccountName", "BillingAccountName")
_UNIT = re.compile(r"\s*[(\[].*[)\]]$")
NONE = "(none)"


class Bill:
    """A field is a column in any spelling, a plain name from `_COLUMNS`, or the key of a tag."""

    def __init__(self, text: str, path: Path, day_first: bool | None = None) -> None:
        self.text = text
        self.table = table = parse_table(text, path, COLUMN_NAMES)
        self._columns = {spelling(_UNIT.sub("", name)): name for name in table.columns}
        self._columns |= {spelling(name): name for name in table.columns}
        self._values: dict[str, list[str]] = {}
        self.date_column, self.cost_column = self._required("date"), self._required("cost")
        if not table.rows:
            raise InputError(Problem("the bill has a header and no rows", table.path))
        self.days: list[date] = []
        for row, time in enumerate(table.times(self.date_column, day_first)):
            if time is None:
                message = f"this row has no {self.date_column}; remove it if it is a total"
                raise InputError(table.problem(row, message))
            self.days.append(time.astimezone(UTC).date())
        self._costs = table.numbers(self.cost_column)
        self._currencies = [word.upper() for word in table.words(self.column("currency"))]
        self._check_signs()

    def _check_signs(self) -> None:
        """A sign in a cost must agree with the row's currency, or else with the header's."""
        heading = "".join(CURRENCY.findall(self.cost_column)[:1])
        for row, cost in enumerate(self.table.texts(self.cost_column)):
            named = self._currencies[row] or heading
            if named and (sign := CURRENCY.search(cost)) and not same_currency(sign[0], named):
                message = f"the cost '{cost}' is in {sign[0]}, and its column is in {named}"
                raise InputError(self.table.problem(row, message))

    @cached_property
    def types(self) -> list[str]:
        """The kinds of resource to which a cost is traced, from the broadest to the narrowest."""
        if self.has(FAMILY):
            return [name for name in (APPLICATION, FAMILY) if self.has(name)]
        return [name for name in ("Service", APPLICATION, "Resource") if self.has(name)]

    @property
    def fields(self) -> list[str]:
        keys = {key for tags in self._tags.values() for key in tags}
        return [*self.table.columns, *sorted(f"Tags.{key}" for key in keys)]

    def column(self, field: str) -> str | None:
        names = map(spelling, (*_COLUMNS.get(spelling(field), ()), field))
        return next((self._columns[name] for name in names if name in self._columns), None)

    def has(self, field: str) -> bool:
        key = _tag_key(field)
        return bool(self.column(field)) or any(key in tags for tags in self._tags.values())

    def values(self, field: str) -> list[str]:
        """Each row's value, as text."""
        if field not in self._values:
            self._values[field] = self._read(field)
        return self._values[field]

    def amounts(self, field: str = "") -> Sequence[float | None]:
        """Each row's number in a column, which by default is its cost."""
        if field and not self.column(field):
            raise InputError(unknown("column", field, self.table.columns))
        return self.table.numbers(self.column(field)) if field else self._costs

    def rows(self, where: Json, account: str = "") -> list[int]:
        """The rows that have all these values, in another case if none has the same."""
        rows = list(range(len(self.days)))
        if account and (present := [name for name in _ACCOUNTS if self.column(name)]):
            rows = self._having(rows, present, account)
        for field, value in where.items():
            rows = self._having(rows, [field], str(value))
        return rows

    def currency(self, rows: Sequence[int]) -> str | None:
        """The one currency of these rows, if the bill names it."""
        named = {self._currencies[row] for row in rows} - {""}
        # A sign beside its own code, such as $ beside USD, is no second currency.
        twins = {a for a in named for b in named if len(a) < len(b) and same_currency(a, b)}
        found = sorted(named - twins)
        if len(found) > 1:
            choice = json.dumps({self.column("currency"): found[0]})
            raise InputError(f"costs in {' and '.join(found)} cannot be added; set where: {choice}")
        return found[0] if found else None

    def _having(self, rows: list[int], fields: list[str], value: str) -> list[int]:
        columns, wanted = list(map(self.values, fields)), value.strip().casefold()
        for values in columns:
            known = set(values)
            fitting = {value} & known or {text for text in known if text.casefold() == wanted}
            if kept := [row for row in rows if values[row] in fitting]:
                return kept
        raise InputError(unknown(fields[0], value, {columns[0][row] for row in rows}))

    def _required(self, field: str) -> str:
        if column := self.column(field):
            return column
        message = f"found no {field} column; expected one of {', '.join(_COLUMNS[field])}"
        raise InputError(Problem(message, self.table.path, 1))

    def _read(self, field: str) -> list[str]:
        if not self.has(field):
            raise InputError(unknown("column", field, self.fields))
        column = self.column(field)
        if column == self.date_column:
            return [day.isoformat() for day in self.days]
        if column:
            texts = self.table.texts(column)
            if column in map(self.column, _COLUMNS["account"]):  # pandas makes numbers of ids.
                texts = [text.removesuffix(".0") for text in texts]
        else:
            key = _tag_key(field)
            texts = [self._tags[cell].get(key, "") for cell in self._tag_cells]
        empty = {text for text in set(texts) if is_empty(text)} - {"NA"}  # which may be a region
        return [NONE if text in empty else text for text in texts]

    @cached_property
    def _tag_cells(self) -> list[str]:
        column = self.column("Tags") or ""
        cells = (row.get(column, "") for row in self.table.rows)
        return [cell if isinstance(cell, str) else json.dumps(cell) for cell in cells]

    @cached_property
    def _tags(self) -> dict[str, dict[str, str]]:
        return {cell: _parse_tags(cell) for cell in set(self._tag_cells)}


def _tag_key(field: str) -> str:
    return field.strip().casefold().removeprefix("tags.")


def _parse_tags(cell: str) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        if isinstance(tags := json.loads(cell), dict):
            return {_tag_key(k): str(v).strip() for k, v in tags.items() if v is not None}
    return {}
