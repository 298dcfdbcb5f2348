"""CSV in which text stays text."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence

from debiasqa._util.terminal import printable


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """Format rows as CSV, with the first row's keys as the header."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow([_safe_cell(value) for value in row.values()])
    return text.getvalue()


def _safe_cell(value: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(" ".join(value.split()))
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
