"""The shapes in which files give gold answers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import zip_longest

from debiasqa._data import limits
from debiasqa._data.columns import fold
from debiasqa._data.records import Answer, RowError
from debiasqa._data.values import as_flag, as_list, as_offset, as_text, unpack

_USUAL_KEYS = {"text", "answer_start"}
_MARKER = re.compile(
    r"\W*(can ?not[ _]?answer|answer[ _]?not[ _]?found|no[ _-]?answer([ _](found|present))?|unanswerable)\W*",
    re.IGNORECASE,
)


def is_marker(text: str | None, context: str) -> bool:
    """Whether an answer means "no answer". Some data sets append such a word to each passage."""
    words = (text or "").strip()
    if len(words) > 40 or not _MARKER.fullmatch(words):
        return False
    is_prose = words.replace(" ", "").isalpha() and words[1:].islower()
    return words not in context or (not is_prose and context.rstrip().endswith(words))


def read_pair(value: object, context: str) -> object:
    """Two whole numbers are a span, unless the passage has both as words: they are then two answers."""
    match value:
        case [int(start), int(end)] if not all(
            re.search(rf"(?<!\d){n}(?!\d)", context) for n in (start, end)
        ):
            return [[start, end]]
    return value


def read_answers(value: object, start: object = None, depth: int = 0) -> list[Answer]:
    """Read a text, a `{text, answer_start}` object, a list of either, or an object of parallel lists."""
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(value, dict):
        return _read_object(value, start, depth)
    match value:
        case [int(first), int(end)] | [int(first), int(end), str()] if depth or len(value) == 3:
            return [Answer(None, as_offset(first), end)]  # The third is Doccano's label.
    starts = as_list(start)
    if not isinstance(value, list):
        return [Answer(as_text(value, "answer"), as_offset(offset)) for offset in starts or [None]]
    if len(starts) != len(value):
        if any(as_offset(offset) is not None for offset in starts):
            raise RowError("answers and offsets differ in number")
        starts = [None] * len(value)
    answers = []
    for item, offset in zip(value, starts, strict=True):
        answers += read_answers(item, offset, depth + 1)
    return answers


def _read_object(value: dict[str, object], start: object, depth: int) -> list[Answer]:
    if value.keys() == _USUAL_KEYS:
        return read_answers(value["text"], value["answer_start"], depth + 1)
    fields = fold(value)
    if any(as_flag(fields.get(name), name) for name in ("unanswerable", "isimpossible")):
        return []
    if {"value", "aliases"} <= fields.keys():  # TriviaQA.
        return read_answers([fields["value"], *as_list(fields["aliases"])], None, depth + 1)
    text = _first(fields, "text", "answer", "answertext")
    start = _first(fields | {"": start}, "answerstart", "start", "startoffset", "startchar", "begin", "")
    if text is not None:
        return read_answers(text, start, depth + 1)
    if (end := _first(fields, "answerend", "end", "endoffset", "endchar")) is not None:
        return [Answer(None, as_offset(start), as_offset(end))]
    if fields:
        raise RowError("answer has no text")
    return []


def _first(fields: dict[str, object], *names: str) -> object:
    return next((fields[name] for name in names if name in fields), None)


def read_mrqa_spans(detected: object) -> Iterator[Answer]:
    """Read `detected_answers`, whose spans are inclusive. The Hub's copy holds them as parallel lists."""
    for answer in as_list(unpack(detected)):
        if not isinstance(answer, dict):
            raise RowError("detected_answers is not a list of objects")
        fields = fold(answer)
        spans, texts = as_list(fields.get("charspans")), fields.get("text")
        texts = texts if isinstance(texts, list) and len(texts) == len(spans) else [texts] * len(spans)
        for span, text in zip(spans, texts, strict=True):
            match span:
                case [start, end] | {"start": start, "end": end}:
                    for first, last in zip_longest(as_list(start), as_list(end)):
                        if (stop := as_offset(last)) is None or (begin := as_offset(first)) is None:
                            raise RowError("span lies outside the passage")
                        yield Answer(text if isinstance(text, str) else None, begin, stop + 1)
                case _:
                    raise RowError("char_spans is not a list of [start, end] pairs")
