"""The strict match, which ignores only letter case, white space and punctuation round the answer."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from debiasqa._data.writing_systems import UNSPACED

_SIGNS = frozenset("%‰‱٪％#＃&@§′″")
"""Unicode files these under punctuation, but they are part of a value, as in 5% or C#."""
_ONE_SPELLING = str.maketrans("−﹣－（）", "---()")
_DASHES = ("-", "‐", "‑", "‒", "–")
_QUOTES = frozenset("\"'“‘„«")

_UNIT = r"(?:[^\W\d]{1,3}\b|[^\W\d]{1,3}(?=\d))?"  # Such as "Rp" or "USD".
_STARTS_AS_NUMBER = re.compile(rf"{_UNIT}\W*\d")
_ENDS_AS_NUMBER = re.compile(r"\d\W*[^\W\d]{0,3}$")
_ENDS_AS_GRADE = re.compile(r"\b[a-z]{1,3}$")  # Such as the blood group AB or the rating BBB.
_AMOUNT = re.compile(rf"{_UNIT}\W*\d(?:[\d.,'’ ]*\d)?(?:\W*[^\W\d]+|\W*)")
_GAP = re.compile(r"[\W_]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def strict_match(prediction: str, golds: Sequence[str]) -> bool:
    """Tell whether a prediction is one of the gold answers. Without any, only an empty text is right."""
    return strict_form(prediction) in {strict_form(gold) for gold in golds or [""]}


def strict_form(text: str) -> str:
    """Return a text that two answers share exactly if they match strictly."""
    text = unicodedata.normalize("NFC", text.casefold()).translate(_ONE_SPELLING)
    text = " ".join(text.split())
    inside = [number for number, char in enumerate(text) if not _is_outer(char)]
    if not inside:
        return text.replace(" ", "")  # A lone dash is not "no answer".
    start, end = inside[0], inside[-1] + 1
    before, core, after = text[:start], text[start:end], text[end:]

    value = _leading_sign(before, core) + _GAP.sub(_gap_form, core) + _trailing_sign(before, core, after)
    if "(" in before and ")" in after and _AMOUNT.fullmatch(core):  # Accounts write a loss in brackets.
        return f"({value})"
    return value


def figures(text: str) -> list[str]:
    """List the words of a text that hold a digit or a sign, each in its strict form."""
    words = [strict_form(word) for word in _UNSPACED.sub(_keep_digit, text).split()]
    return [word for word in words if word.endswith(("-", "*")) or any(map(_is_digit_or_sign, word))]


def _is_outer(char: str) -> bool:
    """Tell whether a character is ignored at either end of an answer, unless it serves as a sign."""
    return char in " `" or (unicodedata.category(char).startswith("P") and char not in _SIGNS)


def _is_digit_or_sign(char: str) -> bool:
    return unicodedata.category(char)[0] in "NS" or char in _SIGNS


def _keep_digit(letter: re.Match[str]) -> str:
    return letter[0] if letter[0].isdigit() else " "


def _leading_sign(before: str, core: str) -> str:
    """Return what counts of the punctuation before an answer: a minus, and a point as in .50 or .NET."""
    point = ""
    is_decimal_mark = before.endswith((",", "٫", "．")) and core[0].isdigit()
    if is_decimal_mark or (before.endswith(".") and not before.endswith("..")):
        before, point = before[:-1], before[-1]
    has_minus = before.rstrip(" (").endswith((*_DASHES, "—")) and _STARTS_AS_NUMBER.match(core)
    return f"-{point}" if has_minus else point


def _trailing_sign(before: str, core: str, after: str) -> str:
    """Return what counts of the punctuation after an answer, as in 40.00-, AB-, A* or 12"."""
    if after.lstrip(" )").startswith(_DASHES) and _ENDS_AS_NUMBER.search(core):
        return "-"
    if _ENDS_AS_GRADE.search(core):
        if after.startswith(_DASHES):
            return "-"
        if after.startswith("*") and "*" not in before:
            return "*"
    is_measure = core[0].isdigit() and core[-1].isdigit() and _QUOTES.isdisjoint(before)
    return after[0] if is_measure and after.startswith(("'", '"')) else ""


def _gap_form(gap: re.Match[str]) -> str:
    """Drop the white space between two letters or digits, unless it parts two words or lies in a number."""
    left = gap.string[max(gap.start() - 1, 0) : gap.start()]
    right = gap.string[gap.end() : gap.end() + 1]
    if left.isdigit() and right.isdigit():
        return gap[0]
    has_punctuation = any(unicodedata.category(char)[0] in "PS" for char in gap[0])
    if not has_punctuation and not _UNSPACED.search(left + right):
        return gap[0]
    return gap[0].replace(" ", "")
