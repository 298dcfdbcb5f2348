"""The table that `predict` writes: each document's row as it was read, and columns for each field."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from debiasqa._data.columns import fold_name
from debiasqa._data.field_table import BLANK, DocumentRow
from debiasqa._data.formats.xlsx import UnshownCell
from debiasqa._data.records import Unreadable
from debiasqa._data.values import is_missing
from debiasqa._readers.reader import Answer
from debiasqa._store.folder import output_path
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import expanded
from debiasqa._util.table_files import SUFFIXES, check_fits, write_table

_log = logging.getLogger("debiasqa")

_DETAILS = ("start", "end", "score", "confidence")
"""The attributes of an answer that each get a column beside its text, such as total_start."""
_DECIMALS = 4


def table_path(given: str | os.PathLike[str], source: str | None, *, replace: bool) -> Path:
    """Return the path that `table` names, checked before the long work. It is never the input's."""
    path = output_path(given, "table")
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise DebiasQAError(f"`table` cannot be {path}. Name a file that ends in .csv, .xlsx or .jsonl.")
    if not path.exists():
        return path
    if source and os.path.exists(expanded(source)) and path.samefile(expanded(source)):  # noqa: PTH110
        raise DebiasQAError(f"`table` and `input` are the same file, {path}. Choose another `table`.")
    if not replace:
        raise DebiasQAError(f"{path} exists. Choose another `table`, or pass `replace=True` to overwrite it.")
    return path


class ValueTable:
    """A table of documents that is waiting for their values. What it cannot hold is refused at once."""

    def __init__(self, path: Path, rows: Sequence[DocumentRow], fields: Sequence[str]) -> None:
        self._path = path
        self.rows = [_with_plain_cells(row) for row in rows]
        """The documents, each with a fault too if one of its other cells cannot be read."""
        own_names = list(dict.fromkeys(name for row in rows for name in row.cells))

        # The fields keep their names, so that the table reads back. The other columns give way to them.
        self._header = list(fields)
        self._details = {field: [self._claim(f"{field}_{detail}") for detail in _DETAILS] for field in fields}
        self._fault = self._claim("fault")
        self._kept = self._keep(own_names)
        check_fits(path, [self._kept_cells(row) for row in self.rows])

    def write(self, found: Sequence[Mapping[str, Answer]]) -> None:
        """Write the file, given each document's answers by field."""
        records = []
        for row, values in zip(self.rows, found, strict=True):
            record = self._kept_cells(row)
            record |= {field: answer.text for field, answer in values.items()}
            for field, answer in values.items():
                record |= dict(zip(self._details[field], _details(answer), strict=True))
            record[self._fault] = _faults(row, values)
            records.append(record)
        write_table(self._path, records)

    def _claim(self, wanted: str, avoided: Iterable[str] = ()) -> str:
        """Take a column's name, with a number after it if a reader could mistake it for another's."""
        taken = {fold_name(name) for name in (*self._header, *avoided)}
        names = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
        name = next(name for name in names if fold_name(name) not in taken)
        self._header.append(name)
        return name

    def _keep(self, own_names: Sequence[str]) -> dict[str, str]:
        """Map each column of the input to its name in the table. An empty one makes way for a new one."""
        new_names = {fold_name(name) for name in self._header}
        kept = {}
        for name in own_names:
            if fold_name(name) not in new_names:
                kept[name] = name
            elif not all(is_missing(row.cells.get(name)) for row in self.rows):
                kept[name] = self._claim(f"{name}_input", avoided=own_names)
        renamed = [f"{name} as {new_name}" for name, new_name in kept.items() if name != new_name]
        if renamed:
            _log.warning(
                "The model's values take names that the input has too, so the input's columns are kept "
                "under others: %s.",
                ", ".join(renamed),
            )
        return kept

    def _kept_cells(self, row: DocumentRow) -> dict[str, object]:
        return {new_name: row.cells.get(name) for name, new_name in self._kept.items()}


def _with_plain_cells(row: DocumentRow) -> DocumentRow:
    """Put values in the place of a row's stand-ins. One that hides no value becomes the row's fault."""
    cells = dict(row.cells)
    fault = row.fault
    for name, cell in row.cells.items():
        if isinstance(cell, UnshownCell):
            cells[name] = cell.stored
        elif isinstance(cell, Unreadable):
            cells[name] = None
            fault = cell.cause if fault in (None, BLANK) else fault
    return row._replace(cells=cells, fault=fault)


def _details(answer: Answer) -> list[float | None]:
    values = [getattr(answer, detail) for detail in _DETAILS]
    return [None if value is None else round(value, _DECIMALS) for value in values]


def _faults(row: DocumentRow, values: Mapping[str, Answer]) -> str:
    """Say what went wrong in a row, so that a failure is not taken for an absent field."""
    faults = [row.fault] if row.fault else []
    for field, answer in values.items():
        if answer.fault:
            faults.append(f"{field}: {answer.fault}")
        elif answer.text and answer.start is None:
            faults.append(f"{field}: not in the document")
    return "; ".join(faults)
