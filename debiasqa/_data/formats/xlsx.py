"""Excel workbooks."""

from __future__ import annotations

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from debiasqa._data import limits
from debiasqa._data.formats.number_formats import shown
from debiasqa._data.formats.table import HEADER_ROWS, Header, likeliest_header, names, read_table
from debiasqa._data.records import Records, Unreadable
from debiasqa._util.errors import DebiasQAError, first_line

logger = logging.getLogger("debiasqa")

_SHEET_ROWS = 1 << 20
_SHEET_COLUMNS = 1024  # Formatting a whole row can leave 16,384 empty cells in it.
_RETYPE = "format the column as text and retype it"
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")


@dataclass(frozen=True, slots=True)
class UnshownCell(Unreadable):
    """A cell whose text on screen is not known."""

    stored: object
    """What the workbook holds."""


def read_xlsx(stream: IO[bytes], columns: Header, name: str) -> Records:
    """Read every visible sheet that has a header."""
    sheets, hidden = _load(stream)
    heads = {title: [cells for _, cells in islice(rows, HEADER_ROWS)] for title, rows in sheets.items()}
    tables = [title for title, head in heads.items() if any(columns.is_header(names(row)) for row in head)]
    if not tables and any(heads.values()):
        columns.require(likeliest_header((row for head in heads.values() for row in head), columns))
    for title, head in heads.items():
        if title not in tables and any(_has_question(cells, columns) for cells in head):
            raise DebiasQAError(
                f"the sheet {title} seems to hold questions, but has no header that names a question and a "
                "passage column. Give it one, or hide the sheet to leave it out."
            )

    unread = hidden + [title for title in sheets if heads[title] and title not in tables]
    if unread:
        logger.warning(f"{name}: did not read sheets that are hidden or have no header: {', '.join(unread)}.")
    for title in tables:
        prefix = f"sheet {title}, " if len(sheets) > 1 else ""
        rows = sheets[title]
        width = max(len(cells) for _, cells in rows)  # A note beside the table is a column with no name.
        padded = ((f"{prefix}row {number}", cells + [None] * (width - len(cells))) for number, cells in rows)
        yield from read_table(padded, columns)


def _has_question(cells: list[object], columns: Header) -> bool:
    """Tell a row of a table of questions, or a faulty header of one, from a note."""
    texts = [text.strip() for text in names(cells) if text.strip()]
    asks = any(text.endswith(("?", "？", "؟")) for text in texts)
    return len(texts) > 1 and (asks or "question" in columns.match(texts))


def _load(stream: IO[bytes]) -> tuple[dict[str, list[tuple[int, list[object]]]], list[str]]:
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
                sheet.title: list(_rows(sheet)) for sheet in book.worksheets if sheet.sheet_state == "visible"
            }
        return visible, [sheet.title for sheet in book.worksheets if sheet.title not in visible]
    except DebiasQAError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        raise DebiasQAError(
            f"it is a zip archive, but not a readable xlsx workbook ({first_line(error)}). "
            "Unpack it, or save it again as xlsx or CSV."
        ) from error


def _rows(sheet: Any) -> Iterator[tuple[int, list[object]]]:
    """Yield the number and the cells of each row that is not empty."""
    sheet.reset_dimensions()  # Some programs write wrong ones, and rows past them would be lost.
    # openpyxl fills each row up to its last cell, however far out. Past the header, no column has a name.
    head = sheet.iter_rows(max_row=HEADER_ROWS, max_col=_SHEET_COLUMNS, values_only=True)
    used_columns = (column for row in head for column, value in enumerate(row, 1) if value is not None)
    width = max(used_columns, default=1)
    for number, row in enumerate(sheet.iter_rows(max_col=width), 1):
        if number > _SHEET_ROWS:
            raise ValueError(f"a sheet has more than {_SHEET_ROWS:,} rows")
        cells = [_shown(cell) for cell in row]
        while cells and cells[-1] is None:
            cells.pop()
        if cells:
            yield number, cells


def _shown(cell: Any) -> object:
    """Read a cell as it is shown. Typing 007, 3.50 or 45% stores a number and a format."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE

    value = cell.value
    if value is None or isinstance(value, bool):
        return value
    if cell.data_type == "e":
        return UnshownCell("the cell holds a spreadsheet error", value)
    code = cell.number_format or "General"
    if isinstance(value, str):
        text = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
        return text if code == "General" else shown(text, code)
    if not isinstance(value, int | float):
        return UnshownCell(f"the spreadsheet made it a date or time; {_RETYPE}", value)
    # openpyxl calls the built-in formats that it does not know "General". Most are East Asian and Thai dates.
    format_id = cell.style_array.numFmtId
    if format_id < BUILTIN_FORMATS_MAX_SIZE and format_id not in BUILTIN_FORMATS:
        return UnshownCell(f"the cell has a regional number format; {_RETYPE}", value)
    if code == "General":
        return value if isinstance(value, int) else float(f"{value:.15g}")  # The digits that Excel keeps.
    number = shown(value, code)
    return UnshownCell(number.cause, value) if isinstance(number, Unreadable) else number
