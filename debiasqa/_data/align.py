"""Checking an answer against its passage, and repairing its offset where one reading is clear."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple
from unicodedata import normalize

from debiasqa._data import limits
from debiasqa._data.records import Answer, RowError

Span = tuple[int, int]

NEAR = 5
"""How far off an offset may be, in characters, and still choose among several occurrences."""
_NEAR_CAUSE = "offset off by a few characters"
_CASE_CAUSE = "answer's letter case spelled as in the passage"
_DRIFT_RATIO, _DRIFT_GAP = 5, 50
"""A further drift chooses the nearest occurrence if the next is this many times, and this much, further."""

_PIECE = re.compile(r"\bn't|[^\W_]+|\S")

# The length of the text before an answer, as other programs count it.
_COUNTS: dict[str, Callable[[str], int]] = {
    "offset counted with CRLF line ends": lambda text: len(text) + text.count("\n") - text.count("\r\n"),
    "offset counted with LF line ends": lambda text: len(text) - text.count("\r\n"),
    "offset counted in UTF-16 units": lambda text: len(text.encode("utf-16-le")) // 2,
    "offset counted in UTF-8 bytes": lambda text: len(text.encode()),
    "offset counted with composed accents": lambda text: len(normalize("NFC", text)),
    "offset counted with decomposed accents": lambda text: len(normalize("NFD", text)),
}


class NotInPassage(RowError):
    pass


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
    if start is not None and answer.end is not None and text and (shift := _shift(answer, context)):
        shifted = align(Answer(None, start - shift, answer.end - shift), context)
        return shifted._replace(repairs=("span counted before the passage was stripped",))
    if text is None or answer.end is not None:
        if start is None or answer.end is None or not start <= answer.end <= len(context):
            raise RowError("span lies outside the passage")
        text = context[start : answer.end]
    words = text.strip()
    if not words:
        raise RowError("blank answer")
    indent = len(text) - len(text.lstrip())
    if start is not None and (start or trust_zero) and context.startswith(text, start):
        return Aligned(words, (start + indent, start + indent + len(words)))

    if start and (held := context[start : start + len(text)]).lower() == text.lower():
        return Aligned(held.strip(), (start + indent, start + indent + len(words)), (_CASE_CAUSE,))

    repairs: tuple[str, ...] = ()
    spans = list(_occurrences(words, context)) if start else _likeliest(words, context)
    if not spans:
        spans = _loose_occurrences(words, context, re.NOFLAG)
        repairs = ("answer's white space or accents spelled as in the passage",)
    if not spans:
        spans = [s for s in _loose_occurrences(words, context, re.IGNORECASE) if not cuts_a_word(s, context)]
        repairs = (_CASE_CAUSE,)
    if not spans:
        raise NotInPassage("answer is not in the passage")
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


def first_mention(words: str, text: str) -> Span | None:
    """Where a text first has these whole words, in any letter case, spacing or form of accents."""
    # The first test is far quicker, and rules out most documents.
    if not (pieces := _PIECE.findall(normalize("NFC", words))) or (
        pieces[0].isascii() and pieces[0].lower() not in text.lower()
    ):
        return None
    return next((s for s in _loose_occurrences(words, text, re.IGNORECASE) if not cuts_a_word(s, text)), None)


def _shift(answer: Answer, context: str) -> int:
    """How far a span lies to the right of its text, as it does once a passage has lost its indent.

    MRQA's spans match their texts only up to letter case, punctuation and articles.
    """
    text, start, end = answer.text or "", answer.start or 0, answer.end or 0

    def fit(shift: int) -> tuple[bool, bool]:
        held = context[start - shift : end - shift]
        whole = end - shift <= len(context) and held == held.strip()
        return whole and held.lower() == text.lower(), whole and _bare_words(held) == _bare_words(text)

    return max(range(min(start, NEAR) + 1), key=fit)


def _bare_words(text: str) -> list[str]:
    return [word for word in re.sub(r"[^\w\s]", "", text.lower()).split() if word not in ("a", "an", "the")]


def cuts_a_word(span: Span, context: str) -> bool:
    """Only in the scripts that have letter case, and in digits. Others join particles, or have no spaces."""

    def is_inside(offset: int) -> bool:
        pair = context[max(0, offset - 1) : offset + 1]
        return len(pair) == 2 and all(c.isdigit() or c.lower() != c.upper() for c in pair)

    return any(map(is_inside, span))


def _likeliest(words: str, context: str) -> list[Span]:
    """Up to two occurrences, which is enough to tell that the place is unknown. Whole words go first."""
    spans = list(islice(_occurrences(words, context), 2))
    if len(spans) > 1:
        with suppress(RowError):
            return (
                list(islice((s for s in _occurrences(words, context) if not cuts_a_word(s, context)), 2))
                or spans
            )
    return spans


def _occurrences(words: str, context: str) -> Iterator[Span]:
    start, steps = context.find(words), 0
    while start >= 0:
        yield start, start + len(words)
        _check_steps(steps := steps + len(words))
        start = context.find(words, start + 1)


def _check_steps(steps: int) -> None:
    if steps > limits.SEARCH_STEPS:
        raise RowError(f"finding the answer takes more than the limit of {limits.SEARCH_STEPS:,} steps")


def _loose_occurrences(words: str, context: str, flags: re.RegexFlag) -> list[Span]:
    """Search with any white space between words or around punctuation, and accents composed or decomposed."""
    # A search can run the answer's length from each place where its first word stands.
    _check_steps(len(words) * max(len(words), context.lower().count(_PIECE.findall(words)[0].lower())))
    # Label Studio writes a line break within an answer as a backslash and an n.
    spellings = (words, normalize("NFC", words), normalize("NFD", words), words.replace("\\n", "\n"))
    patterns = [_pattern(pieces) for s in dict.fromkeys(spellings) if (pieces := _PIECE.findall(s))]
    return [match.span() for match in re.finditer("|".join(patterns), context, flags)]


def _pattern(pieces: list[str]) -> str:
    """Words need white space between them, except where a tokenizer has split "don't"."""
    gaps = [
        r"\s+" if a[-1].isalnum() and b[0].isalnum() and b != "n't" else r"\s*" for a, b in pairwise(pieces)
    ]
    return "".join(gap + re.escape(piece) for gap, piece in zip(["", *gaps], pieces, strict=True))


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
    (near, span), (far, _) = sorted((abs(span[0] - offset), span) for span in spans)[:2]
    if not readings and near <= _DRIFT_GAP * 2 and far >= max(_DRIFT_RATIO * near, near + _DRIFT_GAP):
        return span, "offset drifted, moved to the nearest occurrence"
    raise RowError("offset is wrong, and the answer occurs more than once")
