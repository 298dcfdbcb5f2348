"""CSV in which text stays text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping, Sequence

from debiasqa._util.terminal import printable

_FORMULA = re.compile(r"\s*[=+\-@]")
_SIGNED_AMOUNT = re.compile(r"[+-]+|[+-] ?[$€£¥₹₩]?[\d.,][\d.,'’ ]*(%|[$€£¥₹₩]|(?<= )[A-Za-z]{2,3})?")
"""Such as -40.00, -$5 and -1.250,00 EUR, or dashes alone. A spreadsheet has nothing to compute in them."""


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """Format rows as CSV, with the first row's keys as the header."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow([_safe_cell(value) for value in row.values()])
    return text.getvalue()


def _safe_cell(value: object) -> object:
    """Put a text on one line, without control characters, and guard it."""
    if not isinstance(value, str):
        return value
    return guarded(printable(" ".join(value.split())))


def guarded(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{text}" if _is_formula(text) else text


def unguarded(text: str) -> str:
    """Take away the apostrophe that `guarded` put before a text."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_AMOUNT.fullmatch(text)
