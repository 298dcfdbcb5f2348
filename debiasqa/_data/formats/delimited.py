"""CSV and TSV."""

from __future__ import annotations

import csv
import logging
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

from debiasqa._data import limits
from debiasqa._data.formats.table import HEADER_ROWS, Header, likeliest_header, read_table
from debiasqa._data.formats.text import lines
from debiasqa._data.records import Records
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.global_settings import shared_override

logger = logging.getLogger("debiasqa")

_DELIMITERS = ",\t;|"


def read_delimited(text: IO[str], columns: Header, name: str, count_first: bool) -> Records:
    """Yield the rows of a CSV or TSV file. With `count_first`, check their number before reading them."""
    with _long_cells():
        header = _find_header(text, columns)
        if header is None:
            return
        skip, dialect = header
        if dialect["delimiter"] == "\t" and _is_unquoted(text, skip):
            logger.warning(
                f"{name} does not quote its cells as CSV does, so quotation marks were read as text."
            )
            dialect["quoting"] = csv.QUOTE_NONE
        if count_first:
            _check_row_count(text, skip, dialect)
        yield from read_table(_rows(text, skip, **dialect), columns)


def _check_row_count(text: IO[str], skip: int, dialect: dict[str, Any]) -> None:
    text.seek(0)
    with suppress(csv.Error):  # Reading the rows will say where the fault is.
        rows = csv.reader(islice(text, skip + 1, None), **dialect)
        limits.check_count(sum(any(cells) for cells in rows), limits.QUESTIONS, "questions")


@shared_override
def _long_cells() -> Iterator[None]:
    """Lift the process's limit on a cell, so that a text over our own is refused by its row's id."""
    before = csv.field_size_limit(limits.DOCUMENT_BYTES)
    yield
    csv.field_size_limit(before)


def _find_header(text: IO[str], columns: Header) -> tuple[int, dict[str, Any]] | None:
    """Return the number of lines above the header, and the dialect under which that line is a header."""
    candidates = []
    for number, line in enumerate(islice(lines(text), HEADER_ROWS)):
        for delimiter in _DELIMITERS:
            spaced = line.count(f"{delimiter} ") == line.count(delimiter)
            dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": spaced}
            cells = next(csv.reader([line[: limits.MIB]], **dialect), [])
            if columns.is_header(cells):
                return number, dialect
            if line.strip():
                candidates.append(cells[:1000])
    if candidates:
        columns.require(likeliest_header(candidates, columns))
    return None


def _rows(text: IO[str], skip: int, **dialect: Any) -> Iterator[tuple[str, list[str]]]:
    """Yield each row after the first `skip` lines, with the line on which it starts."""
    reader = csv.reader(islice(lines(text), skip, None), strict=True, **dialect)
    line = skip + 1
    try:
        for cells in reader:
            if cells:
                yield f"line {line}", cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise DebiasQAError(
            f"the row at line {line} has a stray quotation mark or is cut short ({error}). "
            'Close each quoted cell, and write a quotation mark within one as "".'
        ) from error


def _is_unquoted(text: IO[str], skip: int) -> bool:
    """Tell whether a TSV file has rows of one width only if quotation marks are read as text."""
    with suppress(DebiasQAError):
        if _is_even(text, skip, csv.QUOTE_MINIMAL):
            return False
    return _is_even(text, skip, csv.QUOTE_NONE)


def _is_even(text: IO[str], skip: int, quoting: int) -> bool:
    """Tell whether all rows of a TSV file have the same number of cells."""
    widths = {len(cells) for _, cells in _rows(text, skip, delimiter="\t", quoting=quoting)}
    return len(widths) == 1
