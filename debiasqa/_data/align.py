"""Checking an answer against its passage, and repairing its offset where one reading is clear."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple
from unicodedata import category, normalize

from debiasqa._data import limits
from debiasqa._data.records import Answer, RowError
from debiasqa._data.retyped import MARKS_CAUSE, plain_marks, with_same_numbers, wordings

Span = tuple[int, int]

NEAR = 5
"""How far off an offset may be, in characters, and still choose among several occurrences."""
_NEAR_CAUSE = "offset off by a few characters"
_CASE_CAUSE = "answer's letter case spelled as in the passage"
_SPELLING_CAUSE = "answer's white space or accents spelled as in the passage"
_EXTRA_WORDING = "a further answer is not in the passage, and counts in scoring only"

# An offset that is further off chooses the nearest occurrence if that lies within _MAX_DRIFT characters,
# and the next one is both _DRIFT_RATIO times as far and _DRIFT_GAP characters further.
_MAX_DRIFT = 100
_DRIFT_RATIO = 5
_DRIFT_GAP = 50

# A word, a punctuation mark, or the "n't" that tokenizers split off.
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
    """The answer's text occurs nowhere in the passage."""

    def __init__(self) -> None:
        super().__init__("answer is not in the passage")


class Aligned(NamedTuple):
    """An answer as it was found in its passage."""

    text: str
    """The answer as the passage spells it, with no white space around it."""
    span: Span | None
    """None if there is no offset to choose among several occurrences."""
    repairs: tuple[str, ...] = ()


def align_all(
    answers: Sequence[Answer], context: str, *, trust_zero: bool = True, retyped: bool = True
) -> list[Aligned]:
    """Find a question's answers in its passage. If one is there, those that are not still count in scoring.

    With `retyped`, answers of which none is there are looked for again, as `align` does with that option.
    """
    attempts = [False, True] if retyped else [False]
    for as_retyped in attempts:
        aligned = []
        for answer in answers:
            try:
                found = align(answer, context, trust_zero=trust_zero, retyped=as_retyped)
            except NotInPassage:
                found = None
            if found is None or (retyped and _ends_at_decimal_point(found, context)):
                found = Aligned((answer.text or "").strip(), None, (_EXTRA_WORDING,))
            aligned.append(found)
        if not answers or any(_EXTRA_WORDING not in answer.repairs for answer in aligned):
            return aligned
    raise NotInPassage


def _ends_at_decimal_point(found: Aligned, context: str) -> bool:
    """Tell whether a search took an answer's full stop for a decimal point, as "12." in "12.50"."""
    if not (found.span and found.repairs):
        return False
    end = found.span[1]
    return bool(re.fullmatch(r"\d\.\d", context[end - 2 : end + 1]))


def align(answer: Answer, context: str, *, trust_zero: bool = True, retyped: bool = False) -> Aligned:
    """Find an answer in its passage, or raise `RowError`.

    With `trust_zero`, the offset 0 counts as right if the passage starts with the answer. With `retyped`, an
    answer may have other quotation marks or dashes than the passage, or a full stop of its own.
    """
    if answer.text and answer.start is not None and answer.end is not None:
        shift = _span_shift(answer.text, (answer.start, answer.end), context)
        if shift:
            shifted = align(Answer(None, answer.start - shift, answer.end - shift), context)
            return shifted._replace(repairs=("span counted before the passage was stripped",))

    text = _answer_text(answer, context)
    words = text.strip()
    if not words:
        raise RowError("blank answer")

    start = answer.start
    if start is not None:
        indent = len(text) - len(text.lstrip())
        span = (start + indent, start + indent + len(words))
        at_offset = context[start : start + len(text)]
        if at_offset == text and (start or trust_zero):
            return Aligned(words, span)
        if start and at_offset.lower() == text.lower():
            return Aligned(at_offset.strip(), span, (_CASE_CAUSE,))
    if retyped:
        spans, repairs = retyped_occurrences(words, context)
    else:
        spans, repairs = _search(words, context, has_offset=bool(start))
    if not spans:
        raise NotInPassage
    return _place(text, start, context, spans, repairs)


def _answer_text(answer: Answer, context: str) -> str:
    """Return the text within the answer's span, or its own text if it has no span."""
    if answer.text is not None and answer.end is None:
        return answer.text
    if answer.start is None or answer.end is None or not answer.start <= answer.end <= len(context):
        raise RowError("span lies outside the passage")
    return context[answer.start : answer.end]


def _place(text: str, start: int | None, context: str, spans: list[Span], repairs: list[str]) -> Aligned:
    """Choose among the occurrences of an answer whose offset is missing, or does not point at its text."""
    first_start, first_end = spans[0]
    if not start and len(spans) > 1:
        return Aligned(context[first_start:first_end], None, tuple(repairs))

    indent = len(text) - len(text.lstrip())
    by_start = {span[0]: span for span in spans}
    if start is None or (start == 0 and first_start > 0):
        span = spans[0]
        repairs.append("offset missing, found from the text")
    elif start + indent in by_start:
        span = by_start[start + indent]
    elif start in by_start:  # The offset skips white space that the text includes.
        span = by_start[start]
        repairs.append(_NEAR_CAUSE)
    else:
        span, cause = _choose(spans, start + indent, context)
        repairs.append(cause)
    return Aligned(context[span[0] : span[1]], span, tuple(repairs))


def _search(words: str, context: str, *, has_offset: bool) -> tuple[list[Span], list[str]]:
    """Return the answer's occurrences, and the repair to its spelling that was needed to find them."""
    spans = list(_occurrences(words, context)) if has_offset else _first_two_occurrences(words, context)
    if spans:
        return spans, []
    spans = _loose_occurrences(words, context, re.NOFLAG)
    if spans:
        return spans, [_SPELLING_CAUSE]
    return list(_mentions(words, context)), [_CASE_CAUSE]


def retyped_occurrences(words: str, context: str) -> tuple[list[Span], list[str]]:
    """Return where the passage has an answer that was typed again, and the repairs needed to find it.

    Only whole words count, and no number or sign may differ.
    """
    plain_context = plain_marks(context)
    for wording, repairs in wordings(plain_marks(words)):
        for flags, case_repairs in ((re.NOFLAG, []), (re.IGNORECASE, [_CASE_CAUSE])):
            found = _loose_occurrences(wording, plain_context, flags)
            whole = [span for span in found if not cuts_a_word(span, context)]
            spans = with_same_numbers(wording, whole, plain_context)
            if not spans:
                continue
            causes = [*repairs, *case_repairs]
            spelling = context[spans[0][0] : spans[0][1]]
            if not _marks(spelling) <= _marks(words):
                causes.append(MARKS_CAUSE)
            return spans, list(dict.fromkeys(causes)) or [MARKS_CAUSE]
    return [], []


def _marks(text: str) -> set[str]:
    """Return the punctuation marks that a text uses."""
    return {char for char in text if category(char)[0] in "PS"}


def first_mention(words: str, text: str) -> Span | None:
    """Find where a text first has these whole words, in any letter case, spacing or form of accents."""
    pieces = _PIECE.findall(normalize("NFC", words))
    if not pieces:
        return None
    # This test is far quicker than the search, and rules out most documents.
    if pieces[0].isascii() and pieces[0].lower() not in text.lower():
        return None
    return next(_mentions(words, text), None)


def _mentions(words: str, text: str) -> Iterator[Span]:
    """Yield the occurrences of these whole words, in any letter case, spacing or form of accents."""
    for span in _loose_occurrences(words, text, re.IGNORECASE):
        if not cuts_a_word(span, text):
            yield span


def _span_shift(text: str, span: Span, context: str) -> int:
    """Return how far a span lies to the right of its text, as it does once a passage has lost its indent.

    MRQA's spans match their texts only up to letter case, punctuation and articles.
    """
    start, end = span

    def fit(shift: int) -> tuple[bool, bool]:
        found = context[start - shift : end - shift]
        if end - shift > len(context) or found != found.strip():
            return False, False
        return found.lower() == text.lower(), _bare_words(found) == _bare_words(text)

    return max(range(min(start, NEAR) + 1), key=fit)


def _bare_words(text: str) -> list[str]:
    """Return a text's words in lower case, without punctuation or articles."""
    words = re.sub(r"[^\w\s]", "", text.lower()).split()
    return [word for word in words if word not in ("a", "an", "the")]


def cuts_a_word(span: Span, context: str) -> bool:
    """Tell whether a span starts or ends inside a word or a number.

    Only scripts with letter case count. The others join particles to their words, or have no spaces.
    """

    def is_inside(offset: int) -> bool:
        pair = context[max(0, offset - 1) : offset + 1]
        return len(pair) == 2 and all(char.isdigit() or char.lower() != char.upper() for char in pair)

    start, end = span
    return is_inside(start) or is_inside(end)


def _first_two_occurrences(words: str, context: str) -> list[Span]:
    """Return up to two occurrences, preferring whole words. Two show that the answer's place is unknown."""
    spans = list(islice(_occurrences(words, context), 2))
    if len(spans) < 2:
        return spans
    whole_words = (span for span in _occurrences(words, context) if not cuts_a_word(span, context))
    try:
        return list(islice(whole_words, 2)) or spans
    except RowError:  # The search ran into its limit.
        return spans


def _occurrences(words: str, context: str) -> Iterator[Span]:
    """Yield the exact occurrences, overlapping ones included."""
    steps = 0
    start = context.find(words)
    while start >= 0:
        yield start, start + len(words)
        steps += len(words)
        _check_steps(steps)
        start = context.find(words, start + 1)


def _check_steps(steps: int) -> None:
    if steps > limits.SEARCH_STEPS:
        raise RowError(f"finding the answer takes more than the limit of {limits.SEARCH_STEPS:,} steps")


def _loose_occurrences(words: str, context: str, flags: re.RegexFlag) -> list[Span]:
    """Search with any white space between words or around punctuation, and accents composed or decomposed."""
    # A search can run the answer's length from each place where its first word stands.
    first_word = _PIECE.findall(words)[0].lower()
    _check_steps(len(words) * max(len(words), context.lower().count(first_word)))
    return [match.span() for match in re.finditer(_loose_pattern(words), context, flags)]


@lru_cache(maxsize=64)  # One answer is looked for in many documents.
def _loose_pattern(words: str) -> str:
    """Build a regular expression for every spelling of an answer."""
    # Label Studio writes a line break within an answer as a backslash and an n.
    spellings = (words, normalize("NFC", words), normalize("NFD", words), words.replace("\\n", "\n"))
    split_spellings = [_PIECE.findall(spelling) for spelling in dict.fromkeys(spellings)]
    return "|".join(_join_pieces(pieces) for pieces in split_spellings if pieces)


def _join_pieces(pieces: list[str]) -> str:
    """Join pieces into a pattern. Words need white space between them, except in a split "don't"."""
    parts = [re.escape(pieces[0])]
    for before, piece in pairwise(pieces):
        needs_space = before[-1].isalnum() and piece[0].isalnum() and piece != "n't"
        parts.append(r"\s+" if needs_space else r"\s*")
        parts.append(re.escape(piece))
    return "".join(parts)


def _choose(spans: list[Span], offset: int, context: str) -> tuple[Span, str]:
    """Return the occurrence that a wrong offset means, and why the offset was wrong."""
    readings: dict[Span, str] = {}  # The occurrences that the offset could mean, each with the cause.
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

    nearest, second = sorted(spans, key=lambda span: abs(span[0] - offset))[:2]
    near = abs(nearest[0] - offset)
    far = abs(second[0] - offset)
    if not readings and near <= _MAX_DRIFT and far >= max(_DRIFT_RATIO * near, near + _DRIFT_GAP):
        return nearest, "offset drifted, moved to the nearest occurrence"
    raise RowError("offset is wrong, and the answer occurs more than once")
