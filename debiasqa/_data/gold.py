"""The shapes in which files give gold answers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import zip_longest

from debiasqa._data import limits
from debiasqa._data.columns import first_present, fold
from debiasqa._data.records import Answer, RowError
from debiasqa._data.values import as_flag, as_list, as_offset, as_text, is_missing, is_negative, unpack

LISTED_POSITIONS = "start and end are lists"

_USUAL_KEYS = {"text", "answer_start"}
# The names of an answer's parts, as `fold` spells them. The first one present counts.
_TEXT_KEYS = ("text", "answer", "answertext")
_START_KEYS = ("answerstart", "start", "startoffset", "startchar", "begin")
_END_KEYS = ("answerend", "end", "endoffset", "endchar")
_MARKER = re.compile(
    r"\W*(can ?not[ _]?answer|answer[ _]?not[ _]?found|no[ _-]?answer([ _](found|present))?|unanswerable)\W*",
    re.IGNORECASE,
)


def is_marker(text: str | None, context: str) -> bool:
    """Tell whether an answer, such as CANNOTANSWER, means "no answer"."""
    words = (text or "").strip()
    if len(words) > 40 or not _MARKER.fullmatch(words):
        return False
    if words not in context:
        return True
    # Some data sets append the marker to each passage. Ordinary words, such as "no answer", are an answer.
    is_prose = words.replace(" ", "").isalpha() and words[1:].islower()
    return not is_prose and context.rstrip().endswith(words)


def read_pair(value: object, context: str) -> object:
    """Turn two whole numbers into a list of one span, and return any other value as it is.

    If the passage has both numbers in its text, they are two answers, and are left alone.
    """
    match value:
        case [int(start), int(end)]:
            are_answers = all(re.search(rf"(?<!\d){number}(?!\d)", context) for number in (start, end))
            if not are_answers:
                return [[start, end]]
    return value


def read_answers(value: object, start: object = None, depth: int = 0) -> list[Answer]:
    """Read a text, a `{text, answer_start}` object, a list of either, or an object of parallel lists."""
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(value, dict):
        return _read_object(value, start, depth)
    match value:
        case [int(first), int(end)] if depth:  # At the top, `read_pair` has told a span from two answers.
            return [_span(first, end)]
        case [int(first), int(end), str()]:  # Doccano's span has a label.
            return [_span(first, end)]
    starts = as_list(start)
    if not isinstance(value, list):
        return [_text_at(as_text(value, "answer"), offset) for offset in starts or [None]]
    if len(starts) != len(value):
        if any(as_offset(offset) is not None for offset in starts):
            raise RowError("answers and offsets differ in number")
        starts = [None] * len(value)
    answers = []
    for item, offset in zip(value, starts, strict=True):
        answers += read_answers(item, offset, depth + 1)
    return answers


def _text_at(text: str, start: object) -> Answer:
    return Answer(text, as_offset(start), absent=is_missing(text) and is_negative(start))


def _span(start: object, end: object) -> Answer:
    if isinstance(start, list) and isinstance(end, list):
        raise RowError(LISTED_POSITIONS)
    return Answer(None, as_offset(start), as_offset(end), absent=is_negative(start) and not as_offset(end))


def _read_object(value: dict[str, object], start: object, depth: int) -> list[Answer]:
    """Read an answer that is given as an object. `start` is the offset to use if it has none of its own."""
    if value.keys() == _USUAL_KEYS:
        return read_answers(value["text"], value["answer_start"], depth + 1)
    fields = fold(value)
    if any(as_flag(fields.get(name), name) for name in ("unanswerable", "isimpossible")):
        return []
    if {"value", "aliases"} <= fields.keys():  # TriviaQA.
        return read_answers([fields["value"], *as_list(fields["aliases"])], None, depth + 1)
    text = first_present(fields, _TEXT_KEYS)
    start = first_present(fields, _START_KEYS, default=start)
    end = first_present(fields, _END_KEYS)
    if is_missing(text) and fields.get("answerable") is False:
        return [Answer("", absent=True)]
    if text is not None:
        return read_answers(text, start, depth + 1)
    if end is not None or (isinstance(start, int | float) and is_negative(start)):
        return [_span(start, end)]
    if fields:
        raise RowError("answer has no text")
    return []


def read_mrqa_spans(detected: object) -> Iterator[Answer]:
    """Read `detected_answers`, whose spans are inclusive. The Hub's copy holds them as parallel lists."""
    for answer in as_list(unpack(detected)):
        if not isinstance(answer, dict):
            raise RowError("detected_answers is not a list of objects")
        fields = fold(answer)
        spans = as_list(fields.get("charspans"))
        texts = fields.get("text")
        if not isinstance(texts, list) or len(texts) != len(spans):
            texts = [texts] * len(spans)
        for span, text in zip(spans, texts, strict=True):
            yield from _read_mrqa_span(span, text if isinstance(text, str) else None)


def _read_mrqa_span(span: object, text: str | None) -> Iterator[Answer]:
    """Read one item of `char_spans`, whose start and end may each be a list."""
    match span:
        case [starts, ends] | {"start": starts, "end": ends}:
            for given_start, given_end in zip_longest(as_list(starts), as_list(ends)):
                start = as_offset(given_start)
                last = as_offset(given_end)
                if start is None or last is None:
                    raise RowError("span lies outside the passage")
                yield Answer(text, start, last + 1)
        case _:
            raise RowError("char_spans is not a list of [start, end] pairs")
