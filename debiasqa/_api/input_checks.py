"""Checking the questions and passages of one call."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import TypeVar

import numpy as np

from debiasqa._data import limits
from debiasqa._data.example import Example
from debiasqa._data.sentences import sentence_starts
from debiasqa._errors import BadInput

T = TypeVar("T")

_LONGEST = {"question": limits.QUESTION_CHARACTERS, "context": limits.PASSAGE_CHARACTERS}


def examples(items: Iterable[tuple[int, object, object]], language: str) -> list[Example]:
    """`items` are a number, a question and a context."""
    made = []
    starts: dict[str, tuple[int, ...]] = {}
    for number, question, context in items:
        question, context = checked(question, "question", number), checked(context, "context", number)
        if context not in starts:
            starts[context] = sentence_starts(context, language)
        made.append(Example(str(number), question, context, starts[context]))
    return made


def checked(text: object, kind: str, number: int) -> str:
    subject = f"The {kind} of item {number}"
    if not (isinstance(text, str) and text.strip()):
        raise BadInput(f"{subject} must be some text, not {reprlib.repr(text)}.")
    if len(text) > _LONGEST[kind]:
        raise BadInput(f"{subject} is longer than the limit of {_LONGEST[kind]:,} characters.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadInput(
            f"{subject} has half of a surrogate pair, such as half an emoji, at character {error.start}."
        ) from None
    return str(text)


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise BadInput(f"`{name}` must be a whole number from {low} to {high}, not {reprlib.repr(value)}.")
    return int(value)


def truth(name: str, value: object) -> bool:
    """The text "False" would otherwise count as true."""
    if not isinstance(value, Integral | np.bool_):
        raise BadInput(f"`{name}` must be True or False, not {reprlib.repr(value)}.")
    return bool(value)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
