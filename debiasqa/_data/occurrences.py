"""Where a value stands whole in a document, and which of several such places is trained on."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import takewhile

from debiasqa._data.align import Span, cuts_a_word

REPEATED = "value occurs more than once, and one place was chosen to train on"

_NUMBER = re.compile(r"\d[\d.,]*")
_DECIMAL_MARKS = ".,'’"
_JOINERS = "-/:"
_MINUS_SIGNS = ("-", "−", "–")
_LONGEST_UNIT = 3
_COMMON_WORDS = {"the", "what", "which", "who", "when", "where", "how", "much", "many", "was", "are", "for"}


def target_first(spans: Sequence[Span], context: str, question: str) -> tuple[Span, ...]:
    """Put the occurrence to train on before the others. `spans` are in the order of the document."""
    target = _nearest_after_label(spans, context, question)
    return (target, *(span for span in spans if span != target))


def _nearest_after_label(spans: Sequence[Span], context: str, question: str) -> Span:
    """Return the occurrence that follows a word of the question most closely, or else the last."""
    words = set(re.findall(r"\w{3,}", question.lower())) - _COMMON_WORDS
    ends = [word.end() for word in re.finditer(r"[^\W\d]+", context) if word[0].lower() in words]

    def distance(span: Span) -> int:
        before = bisect_right(ends, span[0])
        return span[0] - ends[before - 1] if before else len(context)

    return min(reversed(spans), key=distance)


def occurrences(text: str, context: str) -> list[Span]:
    """List the places where the document has this very text, and not as a part of a longer one."""
    return whole((match.span() for match in re.finditer(re.escape(text), context)), context)


def whole(spans: Iterable[Span], context: str) -> list[Span]:
    """Keep the spans that stand alone. If none does, keep those that only a sign or a unit is joined to."""
    usable = [span for span in spans if not _is_part(span, context)]
    return [span for span in usable if not _is_joined(span, context)] or usable


def _is_part(span: Span, context: str) -> bool:
    """Tell whether a span is a part of a longer word or number, as 5.00 is of 15.00, and 12 of 12.50."""
    start, end = span
    is_number = _NUMBER.fullmatch(context, start, end) is not None
    marks = _DECIMAL_MARKS + _JOINERS if is_number else _DECIMAL_MARKS
    if any(_is_between_digits(offset, marks, context) for offset in (start - 1, start, end - 1, end)):
        return True
    if not cuts_a_word(span, context):
        return False
    return not (is_number and _has_unit(span, context))


def _is_between_digits(offset: int, marks: str, context: str) -> bool:
    if not 0 < offset < len(context) - 1:
        return False
    return context[offset] in marks and context[offset - 1].isdigit() and context[offset + 1].isdigit()


def _has_unit(span: Span, context: str) -> bool:
    """Tell whether a number has only a few letters joined to it, on one side, as in RM12.50 or 5kg."""
    start, end = span
    before = context[max(0, start - _LONGEST_UNIT - 1) : start]
    after = context[end : end + _LONGEST_UNIT + 1]
    joined = ["".join(takewhile(str.isalnum, side)) for side in (before[::-1], after)]
    unit = "".join(joined)
    return not all(joined) and unit.isalpha() and len(unit) <= _LONGEST_UNIT


def _is_joined(span: Span, context: str) -> bool:
    """Tell whether a span has a unit, a minus sign, or a hyphen and a further word directly beside it."""
    start, end = span
    after = context[end : end + 2]
    has_hyphen_after = after.startswith("-") and after[1:].isalnum()
    return cuts_a_word(span, context) or context.endswith(_MINUS_SIGNS, 0, start) or has_hyphen_after
