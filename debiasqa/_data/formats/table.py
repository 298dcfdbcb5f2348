"""Rows of cells under a header, from a delimited file or a worksheet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from debiasqa._data.columns import Columns
from debiasqa._data.records import Records, Unreadable, record_from
from debiasqa._data.values import is_missing

HEADER_ROWS = 100
"""How far down the header may lie, under a title or notes."""


def names(cells: Sequence[object]) -> list[str]:
    """Read a row's cells as column names. A cell that is not text names nothing."""
    return [cell if isinstance(cell, str) else "" for cell in cells]


def likeliest_header(rows: Iterable[Sequence[object]], columns: Columns) -> list[str]:
    """Pick the row that an error should quote when none is a header."""

    def likelihood(row: list[str]) -> tuple[int, bool]:
        filled = [name for name in row if name]
        return len(columns.match(row)), len(filled) > 1

    return max((names(row) for row in rows), key=likelihood, default=[])


def read_table(rows: Iterable[tuple[str, Sequence[object]]], columns: Columns) -> Records:
    """Yield the rows under the header, less empty ones and repeats of the header."""
    header: list[str] = []
    for place, cells in rows:
        if not header:
            if columns.is_header(names(cells)):
                header = names(cells)
        elif all(map(is_missing, cells)) or names(cells) == header:
            continue
        elif not all(map(is_missing, cells[len(header) :])):
            yield place, Unreadable("more cells than the header has; is a separator not quoted?")
        else:
            yield place, record_from([(name, cell) for name, cell in zip_longest(header, cells) if name])
