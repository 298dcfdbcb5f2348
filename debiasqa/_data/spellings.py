"""The ways in which a document may write a number or a date that a spreadsheet has stored without its form.

Each way is a regular expression. Its name tells it from the others, so that a column can show its usual one.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from unicodedata import normalize

_WITH_POINT = re.compile(r"-?(0|[1-9]\d{0,29}|[1-9]\d{0,2}([,' ]\d{3}){1,9})(\.\d{1,30})?(E[-+]\d\d?)?")
_WITH_COMMA = re.compile(r"-?(0|[1-9]\d{0,29}|[1-9]\d{0,2}([. ]\d{3}){1,9}),\d\d?")
_MOST_DIGITS = 30
_GROUP_AND_POINT = ((",", r"\."), (r"\.", ","), ("['’ \u00a0\u202f]", "[.,]"))
"""The marks that go together: the one between thousands, and the decimal one."""

_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)([ T]00:00(:00(\.0+)?)?Z?)?")
_YEAR_LAST = re.compile(r"(\d\d?)[/.](\d\d?)[/.](\d{4}|\d\d)")
_NAMED_MONTH = re.compile(r"(\d\d?)[- ]([A-Za-z]{3,9})[- ](\d{4}|\d\d)")
_MONTHS = (
    "jan(?:uary)?",
    "feb(?:ruary)?",
    "mar(?:ch)?",
    "apr(?:il)?",
    "may",
    "june?",
    "july?",
    "aug(?:ust)?",
    "sep(?:t|tember)?",
    "oct(?:ober)?",
    "nov(?:ember)?",
    "dec(?:ember)?",
)
DAY_FIRST, MONTH_FIRST = "day first", "month first"


def as_number(cell: object) -> Decimal | None:
    """Read a number, or a text that a spreadsheet may have written for one. Return None for any other."""
    if isinstance(cell, str):
        text = normalize("NFKC", cell)
        if _WITH_POINT.fullmatch(text):
            return Decimal(re.sub("[,' ]", "", text))
        return Decimal(re.sub("[. ]", "", text).replace(",", ".")) if _WITH_COMMA.fullmatch(text) else None
    if isinstance(cell, bool) or not isinstance(cell, int | float | Decimal):
        return None
    # A spreadsheet keeps 15 digits. Any further ones are the noise of binary fractions.
    number = Decimal(f"{cell:.15g}") if isinstance(cell, float) else Decimal(cell)
    return number if number.is_finite() and abs(number.adjusted()) < _MOST_DIGITS else None


def number_pattern(number: Decimal) -> str:
    """Match a number with any marks between its thousands, any padding with zeros, or as a percentage."""
    size = number.copy_abs()
    unsigned = rf"(?:{_digits_pattern(size)})(?!\d)"
    if size < 1:
        unsigned = rf"(?:{_digits_pattern(size * 100)}) ?%|{unsigned}"
    if number >= 0:
        return rf"(?<!\d)(?:{unsigned})"
    currency = r"(?:[^\w\s]|[A-Z][A-Za-z]{0,2})? ?"
    return rf"[-−–] ?{currency}(?:{unsigned})|\({currency}(?:{unsigned})\)|(?<!\d)(?:{unsigned})-"


def _digits_pattern(number: Decimal) -> str:
    digits, _, fraction = f"{number:f}".partition(".")
    fraction = fraction.rstrip("0")

    def decimals(point: str) -> str:
        return f"{point}{fraction}0*" if fraction else f"(?:{point}0+)?"

    ways = []
    if len(digits) > 3:
        for group, point in _GROUP_AND_POINT:
            ways.append(f"{int(digits):,}".replace(",", group) + decimals(point))
    if len(digits) > 5:  # India groups the digits above the thousands in twos.
        ways.append(re.sub(r"(?<=\d)(?=(\d\d)*\d{3}$)", ",", digits) + decimals(r"\."))
    # A comma before three digits is taken to mark thousands: 12,000 is not 12.
    ways.append(f"0*{digits}" + decimals(r"(?:\.|,(?!\d{3}(?!\d)))"))
    return "|".join(ways)


def number_form(text: str) -> str:
    """Name the way in which a number is written, by the digits after its last point or comma."""
    last_group = re.search(r"[.,](\d+)\D*$", text)
    return f"{len(last_group[1]) if last_group else 0} places"


def as_dates(cell: object) -> list[date]:
    """Read a date, or a text that a spreadsheet may have written for one. 3/5/2024 has two readings."""
    if isinstance(cell, datetime):
        return [cell.date()] if cell.time() == time() else []
    if isinstance(cell, date):
        return [cell]
    dates = []
    for year, month, day in _readings(cell) if isinstance(cell, str) else ():
        with suppress(ValueError):  # There is no such day.
            dates.append(date(int(year if len(year) == 4 else f"20{year}"), int(month), int(day)))
    return dates


def _readings(text: str) -> list[tuple[str, str, str]]:
    """List the year, the month and the day that a text could stand for."""
    if found := _YEAR_FIRST.fullmatch(text):
        return [(found[1], found[2], found[3])]
    if found := _YEAR_LAST.fullmatch(text):
        return [(found[3], found[2], found[1]), (found[3], found[1], found[2])]
    if found := _NAMED_MONTH.fullmatch(text):
        months = [number for number, name in enumerate(_MONTHS, 1) if re.fullmatch(name, found[2].lower())]
        return [(found[3], str(month), found[1]) for month in months]
    return []


def date_patterns(when: date) -> dict[str, str]:
    """Match a date in figures, or with its month's English name. Return a pattern for each order."""
    day, month = f"0?{when.day}", f"0?{when.month}"
    year = f"(?:{when.year}|{when.year % 100:02})"
    named_day, name = f"{day}(?:st|nd|rd|th)?", rf"{_MONTHS[when.month - 1]}\.?"
    day_of = rf"{named_day}(?:\s+day)?(?:\s+of)?"
    mark, gap = r" ?[-/.] ?", r"[-/.,\s]{0,3}"
    patterns = {
        DAY_FIRST: f"{day}{mark}{month}{mark}{year}",
        MONTH_FIRST: f"{month}{mark}{day}{mark}{year}",
        "year first": f"{when.year}(?:{mark}{month}{mark}{day}|{when:%m%d}|年{month}月{day}日)",
        "named month": f"(?:{day_of}{gap}{name}|{name}{gap}{named_day}){gap}{year}",
    }
    return {form: rf"(?i)(?<!\d)(?:{pattern})(?!\d)" for form, pattern in patterns.items()}
