"""Everything that nfrspec prints: data to standard output, notes to standard error."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from nfrspec.base.secrets import redact, redact_name

if TYPE_CHECKING:
    from rich.console import RenderableType

_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Text without secrets, and without the codes that would steer a terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], redact_name(text))


def say(note: str) -> None:
    click.echo(printable(redact(note)), err=True)


def show(data: "str | RenderableType") -> None:
    """Print data. Cells of a table must be `rich.text.Text` made of `printable` text."""
    if isinstance(data, str):
        click.echo(printable(data))
        return
    from rich.console import Console

    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, 140)
    console.print(data)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    show(table)
