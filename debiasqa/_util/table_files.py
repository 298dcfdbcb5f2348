"""Writing users' rows as CSV, JSON Lines or a workbook, with every cell whole and none run as a formula."""

from __future__ import annotations

import csv
import datetime
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from debiasqa._util.errors import DebiasQAError, clipped
from debiasqa._util.files import atomic, write_text
from debiasqa._util.spreadsheet import guarded

SUFFIXES = (".csv", ".jsonl", ".xlsx")

Rows = Sequence[Mapping[str, object]]

_SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767
_NUMBER_DIGITS = 15
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
"""A workbook spells these out as _x000D_ and the like. XML would turn a carriage return into a line feed."""


def check_fits(path: Path, rows: Rows) -> None:
    """Refuse rows that a workbook would cut short, if the path is a workbook's."""
    if path.suffix.lower() != ".xlsx":
        return
    remedy = "Name a file that ends in .csv or .jsonl."
    if len(rows) > _SHEET_ROWS:
        raise DebiasQAError(f"{path} cannot hold more than {_SHEET_ROWS:,} rows. {remedy}")
    for number, row in enumerate(rows, 1):
        for name, value in row.items():
            if len(_sheet_text(value)) > _CELL_CHARACTERS:
                raise DebiasQAError(
                    f"A cell of {path} holds at most {_CELL_CHARACTERS:,} characters, and '{clipped(name)}' "
                    f"in row {number:,} has more. {remedy}"
                )


def write_table(path: Path, rows: Rows) -> None:
    """Write rows that have the same keys, in the format that the path's suffix names."""
    check_fits(path, rows)
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        lines = [_as_json({name: _plain(value) for name, value in row.items()}) + "\n" for row in rows]
        write_text(path, "".join(lines))
        return
    cells: list[Sequence[object]] = [list(rows[0]), *(list(row.values()) for row in rows)]
    with atomic(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(draft, cells)
        else:
            _write_csv(draft, cells)


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> None:
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        for row in rows:
            writer.writerow([guarded(cell) if isinstance(cell, str) else _text(cell) for cell in row])


def _write_workbook(path: Path, rows: Sequence[Sequence[object]]) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Values")
    for row in rows:
        sheet.append([_sheet_cell(sheet, _plain(value)) for value in row])
    book.save(path)


def _sheet_cell(sheet: Any, value: object) -> object:
    """Keep a number or a date that a workbook holds exactly, and make anything else a cell of text."""
    from openpyxl.cell import WriteOnlyCell

    if value is None or value == "":
        return None
    if isinstance(value, int | float) and abs(value) < 10**_NUMBER_DIGITS:
        return value
    if isinstance(value, datetime.date | datetime.time) and getattr(value, "tzinfo", None) is None:
        return value
    cell = WriteOnlyCell(sheet, _sheet_text(value))
    cell.data_type = "s"  # openpyxl takes a text that starts with = for a formula.
    return cell


def _sheet_text(value: object) -> str:
    return _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", _text(value))


def _plain(value: object) -> object:
    """Turn pandas' missing value into None, and a workbook's date, which is a midnight, into a date."""
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo is None and value.time() == datetime.time():
        return value.date()
    return value


def _text(value: object) -> str:
    value = _plain(value)
    if isinstance(value, list | dict):
        return _as_json(value)
    return "" if value is None else str(value)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
