"""Rows of cells under a header, from a delimited file or a worksheet."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Protocol

from debiasqa._data.records import Records, Unreadable, record_from
from debiasqa._data.values import is_missing

HEADER_ROWS = 100
"""How far down the header may lie, under a title or notes."""


class Header(Protocol):
    """The columns that are looked for: those of a file of questions, or of a table of documents."""

    def match(self, names: Iterable[str]) -> Mapping[str, Sequence[str]]:
        """Map each part that is looked for to the columns that hold it, where there are any."""

    def is_header(self, names: Iterable[str]) -> bool:
        """Tell whether a row with these cells is the header."""

    def require(self, names: Collection[str]) -> None:
        """Refuse a table that has only these columns, and say what it lacks."""


def names(cells: Sequence[object]) -> list[str]:
    """Read a row's cells as column names. A cell that is not text names nothing."""
    return [cell if isinstance(cell, str) else "" for cell in cells]


def likeliest_header(rows: Iterable[Sequence[object]], columns: Header) -> list[str]:
    """Pick the row that an error should quote when none is a header."""

    def likelihood(row: list[str]) -> tuple[int, bool]:
        filled = [name for name in row if name]
        return len(columns.match(row)), len(filled) > 1

    return max((names(row) for row in rows), key=likelihood, default=[])


def read_table(rows: Iterable[tuple[str, Sequence[object]]], columns: Header) -> Records:
    """Yield the rows under the header, less empty ones and repeats of the header.

    In a table of one column, an empty cell is a row: a blank document.
    """
    header: list[str] = []
    labels: list[str] = []
    for place, cells in rows:
        if not header:
            if columns.is_header(names(cells)):
                header = names(cells)
                labels = [_label(cell, index) for index, cell in enumerate(cells)]
        elif (len(header) > 1 and all(map(is_missing, cells))) or names(cells) == header:
            continue
        elif not all(map(is_missing, cells[len(header) :])):
            yield place, Unreadable("more cells than the header has; is a separator not quoted?")
        else:
            in_header = zip_longest(header, labels, cells[: len(header)])
            pairs = [(label, cell) for name, label, cell in in_header if name or not is_missing(cell)]
            yield place, record_from(pairs)


def _label(cell: object, index: int) -> str:
    """Name a column after its header's cell. One without a name is called as pandas calls it."""
    if type(cell) in (str, int, float) and cell != "":
        return str(cell)
    return f"Unnamed: {index}"
