"""Widening a field's value, so that it is no part of a word or of a number.

The rule for whole words does not suit values: it lets 12.50 end at its point, and joins 12.500 to an Rp.
"""

from __future__ import annotations

import re
import unicodedata
from dataclasses import replace

from debiasqa._data.align import Span
from debiasqa._data.writing_systems import UNSPACED
from debiasqa._readers.reader import Answer

_UNSPACED = re.compile(f"[{UNSPACED}]")
_DIGITS_AND_MARKS = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,'’]\d+)*")
_NUMBER = re.compile(
    r"""
    \d*[.,]?\d+                                                       # 12.50, or .50
    | \d{1,3}(?P<mark>[.,'’])(\d\d(?P=mark))*\d{3}((?P=mark)\d{3})*   # 1,250,000, or in India 12,50,000,
      ((?!(?P=mark))[.,]\d+)?                                         # with any decimals after another mark
    """,
    re.VERBOSE,
)
"""One number. A date such as 12.05.2024 is none, so a model may give its year alone."""
_MINUS_BEFORE = re.compile(r"(?<![^\s:=(|$€£¥₹₩])[-−–][$€£¥₹₩]?\Z")
"""A minus sign, and not the hyphen of A-40 or 10-20, or the last of a row of dashes."""
_MINUS_AFTER = re.compile(r"(?<=\d[.,]\d\d)-(?!\S)")
"""The minus sign of 40.00-, as tills print a discount."""
_CURRENCY_SIGNS = "$€£¥₹₩"


def whole_value(answer: Answer, text: str, *, overlapping: bool = True) -> Answer:
    """Widen an answer from `text`, and its `n_best`. Of the spans that become one, the best stays."""
    kept: dict[Span, Answer] = {}
    for span in answer.n_best:
        assert span.start is not None
        assert span.end is not None
        start, end = _widened(text, span.start, span.end)
        if overlapping or all(end <= kept_start or kept_end <= start for kept_start, kept_end in kept):
            kept.setdefault((start, end), replace(span, text=text[start:end], start=start, end=end))
    if not kept:
        return answer
    spans = tuple(kept.values())
    return replace(answer, text=spans[0].text, start=spans[0].start, end=spans[0].end, n_best=spans)


def _widened(text: str, start: int, end: int) -> Span:
    """Widen a span to whole runs of letters, and to whole numbers with their minus sign."""
    while start > 0 and _letters_go_on(text[start - 1], text[start]):
        start -= 1
    while end < len(text) and _letters_go_on(text[end - 1], text[end]):
        end += 1
    return _with_whole_numbers(text, start, end)


def _letters_go_on(before: str, after: str) -> bool:
    """Tell whether two neighbours are letters of one word, or digits of one number."""
    if before.isdecimal() and after.isdecimal():
        return True
    return all(unicodedata.category(one)[0] in "LM" and not _UNSPACED.match(one) for one in (before, after))


def _with_whole_numbers(text: str, start: int, end: int) -> Span:
    """Take in the rest of each number that the span touches, and the sign of one at either of its ends."""
    for number in _DIGITS_AND_MARKS.finditer(text):
        if number.start() >= end:
            break
        if number.end() <= start or not _NUMBER.fullmatch(number[0]):
            continue
        start, end = min(start, number.start()), max(end, number.end())
        if not text[start : number.start()].strip(_CURRENCY_SIGNS):
            sign = _MINUS_BEFORE.search(text, max(0, number.start() - 2), number.start())
            if sign:
                start = min(start, sign.start())
        if number.span() == (start, end) and _MINUS_AFTER.match(text, end):
            end += 1
    return start, end
