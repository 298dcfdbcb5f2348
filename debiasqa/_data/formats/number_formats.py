"""Showing a spreadsheet's cell as its number format does."""

from __future__ import annotations

import re
from decimal import Decimal

from debiasqa._data.records import Unreadable
from debiasqa._util.errors import clipped

# A quoted text, a part in brackets, an escaped or padding character, "General", digits, or any one character.
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|[0#?][0#?,]*(?:\.[0#?]*,*)?|\.[0#?]+|.', re.I | re.S)
_DIGITS = re.compile(r"(?P<whole>[#?,]*[0,]*?)(?P<point>\.(?P<places>0*[#?]*))?(?P<thousands>,*)")
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.I)
_CURRENCY = re.compile(r"\[\$(?P<symbol>[^-\]]*)(-([0-9a-f]{1,4}|[a-z]{2,3}(-[a-z]+)*))?\]", re.I)


class _Unshown(Exception):
    """The cell's text cannot be told. The message says why."""


def shown(value: str | float, code: str) -> str | Unreadable:
    """Return what a cell shows under a format such as `0.0 "km"`, without the padding that aligns it."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    try:
        return _text(value, sections) if isinstance(value, str) else _number(value, sections)
    except _Unshown as why:
        return Unreadable(
            f"the cell's number format {clipped(code, 40)} {why}; format the column as text and retype it"
        )


def _text(value: str, sections: list[list[str]]) -> str:
    """Apply the last section, if it is the one for text."""
    if len(sections) < 4 and "@" not in sections[-1]:
        return value
    parts = []
    for token in sections[-1]:
        stands_for_value = token == "@" or token.lower() == "general"
        parts.append(value if stands_for_value else _literal(token))
    return "".join(parts)


def _number(value: float, sections: list[list[str]]) -> str:
    """Apply the section for positive numbers, for negative ones or for zero."""
    if any(token.startswith(("[<", "[>", "[=")) for section in sections for token in section):
        raise _Unshown("has a condition, which is not supported")
    sections = [section for section in sections[:3] if "@" not in section] or [["General"]]
    if value < 0 and len(sections) > 1:
        tokens = sections[1]
    elif value == 0 and len(sections) > 2:
        tokens = sections[2]
    else:
        tokens = sections[0]
    sign = "-" if value < 0 and len(sections) == 1 else ""  # A section for negative numbers has its own sign.

    # A spreadsheet keeps 15 digits. Any further ones are the noise of binary fractions.
    number = Decimal(abs(value)) if isinstance(value, int) else Decimal(f"{abs(value):.15g}")
    number = number.scaleb(2 * tokens.count("%"))
    if sum(_stands_for_number(token) for token in tokens) > 1 or not number.is_finite():
        raise _Unshown("is not supported")
    parts = [_digits(number, token) if _stands_for_number(token) else _literal(token) for token in tokens]
    return sign + "".join(parts).strip()


def _stands_for_number(token: str) -> bool:
    return token.lower() == "general" or token.lstrip(".").startswith(("0", "#", "?"))


def _digits(number: Decimal, pattern: str) -> str:
    """Write a number that is not negative by a pattern such as `#,##0.00`."""
    if pattern.lower() == "general":
        return f"{number.normalize():f}"
    style = _DIGITS.fullmatch(pattern)
    if style is None:
        raise _Unshown("is not supported")
    # Each comma after the last digit divides by a thousand.
    trailing_commas = len(pattern) - len(pattern.rstrip(","))
    number = number.scaleb(-3 * trailing_commas)
    whole, _, fraction = f"{number.normalize():f}".partition(".")
    places = style["places"] or ""
    if len(fraction) > len(places):
        raise _Unshown("hides some of its digits, so either number could be meant")
    whole = whole.lstrip("0").zfill(style["whole"].count("0"))
    if "," in style["whole"].rstrip(","):
        whole = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", whole)
    if not style["point"]:
        return whole
    return f"{whole}.{fraction.ljust(places.count('0'), '0')}"


def _literal(token: str) -> str:
    """Return the text that a token other than the digits adds."""
    if token.startswith("_") or token == "* " or _COLOUR.fullmatch(token):
        return ""
    if token.startswith('"'):
        return token.strip('"')
    if token.startswith("\\"):
        return token[1:]
    if currency := _CURRENCY.fullmatch(token):
        return currency["symbol"]
    # Bare letters stand for exponents, eras and other numerals, and a slash for a fraction.
    if len(token) > 1 or token == "/" or (token.isascii() and token.isalpha()):
        raise _Unshown("is not supported")
    return token
