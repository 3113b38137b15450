"""Draws names for objects, and puts drawn values into templates."""

import re
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any

_SUBJECTS = """address audit badge basket billing booking budget campaign catalog claims contract
coupon courier credit customs delivery dispute fleet forecast fraud gift identity inventory invoice
label ledger loyalty media meter notice offer parcel partner payout payroll pickup pricing profile
quote rating receipt refund region returns review reward roster routing search session shelf
shipment signup stock supplier survey tariff tax tenant ticket tracking vendor voucher wallet
warranty""".split()  # noqa: SIM905
_ROLES = """api archive bridge broker builder cache collector console engine exporter feed gateway
hub importer indexer keeper loader mailer matcher planner portal relay renderer router scorer
service store sync web worker""".split()  # noqa: SIM905
CONTAINERS = """agent app backend cache core daemon debug envoy handler helper loader logs main
proxy relay runner server setup shell sidecar sync warmup worker""".split()  # noqa: SIM905
_OWNERS = ("compliance", "security", "policy", "audit", "risk", "governance", "grc", "infosec")
_WAIVERS = ("exempt", "exempt-from", "waived", "waiver", "exceptions", "accepted", "skip")
_PLACEHOLDER = re.compile(r"<([a-z_]+)>")


class Names:
    """Hands out names such as `refund-mailer`, each of them once."""

    def __init__(self, dice: Random, taken: Iterable[str] = ()) -> None:
        self.dice, self._taken = dice, set(taken)

    def new(self) -> str:
        name = f"{self.dice.choice(_SUBJECTS)}-{self.dice.choice(_ROLES)}"
        while name in self._taken:
            name = f"{self.dice.choice(_SUBJECTS)}-{name}"
        self._taken.add(name)
        return name


def waiver_words(dice: Random) -> tuple[str, str]:
    """Who grants exemptions in some company, and what they call them."""
    return dice.choice(_OWNERS), dice.choice(_WAIVERS)


def filled(node: Any, values: Mapping[str, Any]) -> Any:
    """A copy with each `<key>` replaced. Text that is only a placeholder takes the value's type."""
    if isinstance(node, dict):
        return {filled(key, values): filled(value, values) for key, value in node.items()}
    if isinstance(node, list):
        return [filled(item, values) for item in node]
    if not isinstance(node, str) or "<" not in node:
        return node
    if whole := _PLACEHOLDER.fullmatch(node):
        return values.get(whole[1], node)
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), node)
