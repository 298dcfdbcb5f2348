"""Excel workbooks."""

from __future__ import annotations

import io
import logging
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from debiasqa._data import limits
from debiasqa._data.columns import Columns
from debiasqa._data.formats.table import HEADER_ROWS, likeliest_header, names, read_table
from debiasqa._data.records import Records, Unreadable
from debiasqa._errors import DebiasQAError, first_line, some

logger = logging.getLogger("debiasqa")

_SHEET_ROWS = 1 << 20
_SHEET_COLUMNS = 1024  # Formatting a whole row can leave 16,384 empty cells in it.
_NUMBER_FORMAT = re.compile(
    r'"?(?P<currency>[$€£¥]?)"?(?P<group>#,##)?(?P<digits>0+)(\.(?P<places>0+))?(?P<percent>%?)'
    r"(_.)?(?P<sections>;.*)?"
)
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


def read_xlsx(stream: IO[bytes], columns: Columns, name: str) -> Records:
    """Read every visible sheet that has a header."""
    unformatted: list[str] = []
    sheets, unread = _load(stream, unformatted)
    if unformatted:
        logger.warning(
            f"{name}: {len(unformatted):,} numbers are read as their plain values, which Excel may show "
            f"otherwise: {some(unformatted)}. If they are answers, format the column as text and retype them."
        )
    heads = {title: [cells for _, cells in islice(rows, HEADER_ROWS)] for title, rows in sheets.items()}
    tables = [title for title, head in heads.items() if any(columns.is_header(names(row)) for row in head)]
    if not tables and any(heads.values()):
        columns.require(likeliest_header((row for head in heads.values() for row in head), columns))
    if unread := [*unread, *(title for title in sheets if heads[title] and title not in tables)]:
        logger.warning(f"{name}: did not read sheets that are hidden or have no header: {', '.join(unread)}.")
    for title in tables:
        prefix = f"sheet {title}, " if len(sheets) > 1 else ""
        rows = sheets[title]
        width = max(len(cells) for _, cells in rows)  # A note beside the table is a column with no name.
        padded = ((f"{prefix}row {number}", cells + [None] * (width - len(cells))) for number, cells in rows)
        yield from read_table(padded, columns)


def _load(
    stream: IO[bytes], unformatted: list[str]
) -> tuple[dict[str, list[tuple[int, list[object]]]], list[str]]:
    """Return the numbered rows of each visible sheet, and the titles of the hidden ones."""
    import openpyxl

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        limits.check_expansion(stream.seek(0, io.SEEK_END), unpacked)
        limits.check_size(unpacked, limits.DOCUMENT_BYTES)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which do not matter here.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            visible = {
                s.title: list(_rows(s, unformatted)) for s in book.worksheets if s.sheet_state == "visible"
            }
        return visible, [sheet.title for sheet in book.worksheets if sheet.title not in visible]
    except DebiasQAError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        raise DebiasQAError(
            f"it is a zip archive, but not a readable xlsx workbook ({first_line(error)}). "
            "Unpack it, or save it again as xlsx or CSV."
        ) from error


def _rows(sheet: Any, unformatted: list[str]) -> Iterator[tuple[int, list[object]]]:
    sheet.reset_dimensions()  # Some programs write wrong ones, and rows past them would be lost.
    # openpyxl fills each row up to its last cell, however far out. Past the header, no column has a name.
    head = sheet.iter_rows(max_row=HEADER_ROWS, max_col=_SHEET_COLUMNS, values_only=True)
    width = max((n for row in head for n, value in enumerate(row, 1) if value is not None), default=1)
    for number, row in enumerate(sheet.iter_rows(max_col=width), 1):
        if number > _SHEET_ROWS:
            raise ValueError(f"a sheet has more than {_SHEET_ROWS:,} rows")
        cells = [_shown(cell, unformatted) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield number, cells


def _shown(cell: Any, unformatted: list[str]) -> object:
    """A cell as it was typed. Typing 007, 3.50 or 45% stores a number and a format.

    Where the format would round the number, or place a sign or other text, the cell joins `unformatted`.
    """
    value = cell.value
    if value is None or isinstance(value, bool):
        return value
    if cell.data_type == "e":
        return Unreadable("the cell holds a spreadsheet error")
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    if not isinstance(value, int | float):
        return Unreadable("the spreadsheet made it a date or time; format the column as text and retype it")
    if cell.number_format in (None, "General", "@"):
        return value
    if (style := _NUMBER_FORMAT.fullmatch(cell.number_format)) and (value > 0 or not style["sections"]):
        places = len(style["places"] or "")
        is_exact = math.isclose(round(value, places + 2 * bool(style["percent"])), value, rel_tol=1e-14)
        if is_exact and not (value < 0 and (style["currency"] or len(style["digits"]) > 1)):
            spec = f"0{len(style['digits'])}{',' if style['group'] else ''}.{places}"
            return style["currency"] + format(value, spec + (style["percent"] or "f"))
    unformatted.append(cell.coordinate)
    return value
