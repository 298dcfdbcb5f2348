"""Checking an answer against its passage, and repairing its offset where one reading is clear."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple
from unicodedata import normalize

from debiasqa._data.records import Answer, RowError

Span = tuple[int, int]

NEAR = 5
"""How far off an offset may be, in characters, and still choose among several occurrences."""
_NEAR_CAUSE = "offset off by a few characters"

# The length of the text before an answer, as other programs count it.
_COUNTS: dict[str, Callable[[str], int]] = {
    "offset counted with CRLF line ends": lambda text: len(text) + text.count("\n") - text.count("\r\n"),
    "offset counted with LF line ends": lambda text: len(text) - text.count("\r\n"),
    "offset counted in UTF-16 units": lambda text: len(text.encode("utf-16-le")) // 2,
    "offset counted in UTF-8 bytes": lambda text: len(text.encode()),
    "offset counted with composed accents": lambda text: len(normalize("NFC", text)),
    "offset counted with decomposed accents": lambda text: len(normalize("NFD", text)),
}


class Aligned(NamedTuple):
    text: str
    """As the passage spells it, with no white space around it."""
    span: Span | None
    """None if there is no offset to choose among several occurrences."""
    repairs: tuple[str, ...] = ()


def align(answer: Answer, context: str, *, trust_zero: bool = True) -> Aligned:
    """Find an answer in its passage, or raise `RowError`.

    With `trust_zero`, the offset 0 is taken at its word where the passage does open with the answer.
    """
    text, start = answer.text, answer.start
    if text is None:
        if start is None or answer.end is None or not start <= answer.end <= len(context):
            raise RowError("span lies outside the passage")
        text = context[start : answer.end]
    words = text.strip()
    if not words:
        raise RowError("blank answer")
    indent = len(text) - len(text.lstrip())
    if start is not None and (start or trust_zero) and context.startswith(text, start):
        return Aligned(words, (start + indent, start + indent + len(words)))

    repairs: tuple[str, ...] = ()
    spans = _occurrences(words, context)
    if not spans:
        spans = _loose_occurrences(words, context)
        repairs = ("answer's white space or accents spelled as in the passage",)
    if not spans:
        raise RowError("answer is not in the passage")
    if not start and len(spans) > 1:
        return Aligned(context[slice(*spans[0])], None)
    if start is None or (start == 0 and spans[0][0] > 0):
        span, repairs = spans[0], (*repairs, "offset missing, found from the text")
    elif exact := [span for span in spans if span[0] == start + indent]:
        span = exact[0]
    elif exact := [span for span in spans if span[0] == start]:
        span, repairs = exact[0], (*repairs, _NEAR_CAUSE)  # It skips white space that the text includes.
    else:
        span, cause = _choose(spans, start + indent, context)
        repairs = (*repairs, cause)
    return Aligned(context[slice(*span)], span, repairs)


def _occurrences(words: str, context: str) -> list[Span]:
    spans = []
    start = context.find(words)
    while start >= 0:
        spans.append((start, start + len(words)))
        start = context.find(words, start + 1)
    return spans


def _loose_occurrences(words: str, context: str) -> list[Span]:
    """Search with any white space between the words, and with accents composed or decomposed."""
    # Label Studio writes a line break within an answer as a backslash and an n.
    spellings = (normalize("NFC", words), normalize("NFD", words), words.replace("\\n", "\n"))
    patterns = [
        r"\s+".join(map(re.escape, parts))
        for spelling in dict.fromkeys((words, *spellings))
        if (parts := spelling.split()) and all(part in context for part in parts)
    ]
    return [match.span() for match in re.finditer("|".join(patterns), context)] if patterns else []


def _choose(spans: list[Span], offset: int, context: str) -> tuple[Span, str]:
    """Return the occurrence that a wrong offset means, and why the offset was wrong."""
    readings: dict[Span, str] = {}
    for cause, count in _COUNTS.items():
        index = bisect_left(spans, offset, key=lambda span: count(context[: span[0]]))
        if index < len(spans) and count(context[: spans[index][0]]) == offset:
            readings.setdefault(spans[index], cause)
    if not readings:
        readings = {span: _NEAR_CAUSE for span in spans if abs(span[0] - offset) <= NEAR}
    if len(readings) == 1:
        return readings.popitem()
    if len(spans) == 1:
        return spans[0], "offset wrong, found from the text"
    raise RowError("offset is wrong, and the answer occurs more than once")
