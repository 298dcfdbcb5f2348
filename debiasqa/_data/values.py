"""Single values, as JSON, spreadsheets and pandas spell them."""

from __future__ import annotations

import ast
import json
import math
import re
import warnings
from contextlib import suppress

from debiasqa._data.records import RowError, Unreadable

_NOTHING = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "\\n"}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,.'’\s]\d{3}){1,4}")
# NumPy prints arrays without commas, and Python would join ['a' 'b'] into one string.
_ITEM_AND_GAP = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[\d.}\])])(\s+(?=['"{\[\d-]))?""")


def is_missing(value: object) -> bool:
    """Tell whether a value is None, NaN or blank."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def says_nothing(text: str) -> bool:
    """Tell whether a text is blank, or is what programs write into an empty cell, such as N/A or null."""
    return text.strip().lower() in _NOTHING


def as_text(value: object, what: str) -> str:
    """Read text, or a number that was meant as text. A missing value is the empty string."""
    if isinstance(value, str):
        return value
    if isinstance(value, Unreadable):
        raise RowError(f"{what}: {value.cause}")
    if is_missing(value):
        return ""
    if type(value) in (int, float):
        return str(value).removesuffix(".0")
    raise RowError(f"{what} is not text")


def whole_text(value: object, what: str) -> str:
    """Read text as `as_text` does, and refuse a lone surrogate, which could not be encoded again."""
    text = as_text(value, what)
    if not text.isascii() and _SURROGATE.search(text):
        raise RowError(f"{what} holds half of a Unicode surrogate pair")
    return text


def as_offset(value: object) -> int | None:
    """Read an offset such as 29, 29.0 or 1,029. A missing or negative offset is None."""
    offset = _signed_offset(value)
    return offset if offset is not None and offset >= 0 else None


def is_negative(offset: object) -> bool:
    """Tell whether an offset is given and is below 0."""
    return (_signed_offset(offset) or 0) < 0


def _signed_offset(value: object) -> int | None:
    if type(value) is int:
        return value
    text = as_text(value, "offset").strip()
    return None if says_nothing(text) else _whole_number(text)


def _whole_number(text: str) -> int:
    if _GROUPED.fullmatch(text) and not text.endswith(".000"):
        return int(re.sub(r"\D", "", text))
    if _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        if number.is_integer():
            return int(number)
    raise RowError("offset is not a whole number")


def as_flag(value: object, what: str) -> bool | None:
    """Read true or false, also when spelled as yes, no, 1 or 0. A missing value is None."""
    if value is None or isinstance(value, bool):
        return value
    text = as_text(value, what).strip().lower().removesuffix(".0")
    if text not in _FLAGS and text not in _NOTHING:
        raise RowError(f"{what} is neither true nor false")
    return _FLAGS.get(text)


def as_list(value: object) -> list[object]:
    """Read a list, or a lone value in place of one."""
    if isinstance(value, list):
        return value
    return [] if is_missing(value) else [value]


def unpack(value: object) -> object:
    """Read a list or an object that was saved into one cell, as JSON or as a Python repr.

    Any other value is returned as it is. Nothing is evaluated.
    """
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{", "(", "array(["))):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    source = _ITEM_AND_GAP.sub(_with_comma, value.strip())
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About backslashes that escape nothing.
        return _literal(ast.parse(source, mode="eval").body)
    return value


def _with_comma(match: re.Match[str]) -> str:
    """Put a comma after an item that only white space parts from the next one."""
    item, gap = match.groups()
    return f"{item}," if gap else item


def _literal(node: ast.expr | None) -> object:
    """Return the value of a Python literal, which may hold NumPy's arrays and `nan`."""
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.Name("nan"):
            return None
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Dict(keys, items):
            return {str(_literal(key)): _literal(item) for key, item in zip(keys, items, strict=True)}
        case ast.Call(ast.Name("array") | ast.Attribute(ast.Name("np" | "numpy")), [wrapped]):
            return _literal(wrapped)
    raise ValueError("not a literal")
