"""Turns rows into a table that stays small, at about a tenth of the size of its cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nfrspec.record.events import Missing

Piece = NDArray[Any]  # of a column. One with a single cell stands for any number of that value.


def pieces_of(rows: Sequence[Sequence[Any]]) -> list[Piece]:
    return list(map(_piece, zip(*rows, strict=True)))


def _piece(cells: Sequence[Any]) -> Piece:
    kinds = set(map(type, cells))
    if kinds == {float}:
        return np.array(cells)
    if len(kinds) == 1 and cells.count(cells[0]) == len(cells):
        return np.fromiter(cells[:1], object)
    if any(issubclass(kind, Missing) for kind in kinds):
        gaps: dict[Missing, Missing] = {}  # One for each reason.
        cells = [gaps.setdefault(v, v) if isinstance(v, Missing) else v for v in cells]
    return np.fromiter(cells, object)


def packed(parts: Sequence[tuple[int, Sequence[Piece]]], names: Sequence[str]) -> pd.DataFrame:
    """From each part's number of rows and its pieces.

    A column of floats holds no objects, and one with a single value holds that once. So the
    columns come in any order, and may be replaced but not written to.
    """
    sizes = [size for size, _ in parts if size]
    columns = {name: [own[at] for size, own in parts if size] for at, name in enumerate(names)}
    constant = {name: own[0][0] for name, own in columns.items() if _is_constant(own)}
    floats = [name for name, own in columns.items() if {p.dtype.kind for p in own} == {"f"}]
    others = [name for name in names if name not in floats and name not in constant]

    def block(chosen: list[str], kind: type) -> pd.DataFrame:
        values: Piece = np.empty((len(chosen), sum(sizes)), kind)
        for column, name in zip(values, chosen if sizes else (), strict=False):
            column[:] = np.concatenate(list(map(np.broadcast_to, columns[name], sizes)))
        return pd.DataFrame(values.T, columns=chosen, dtype=kind, copy=False)

    same = np.broadcast_to(np.fromiter(constant.values(), object), (sum(sizes), len(constant)))
    shared = pd.DataFrame(same, columns=list(constant), dtype=object, copy=False)
    return pd.concat([block(others, object), block(floats, float), shared], axis=1)


def _is_constant(pieces: Sequence[Piece]) -> bool:
    cells = [(type(p[0]), p[0]) for p in pieces if len(p) == 1 and p.dtype == object]
    return bool(cells) and cells.count(cells[0]) == len(pieces)
