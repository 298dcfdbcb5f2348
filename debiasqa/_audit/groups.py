"""Grouping the questions that ask for the same kind of thing."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from debiasqa._data.example import Example
from debiasqa._data.writing_systems import KHMER, LAO, MYANMAR, THAI
from debiasqa._shortcuts.overlap import WORD

Kind = Literal["text", "opening", "ending", "rest"]

_REPEATS = 3
"""A question repeats if it is asked of this many passages."""
_SMALLEST = 10
"""The fewest questions that share an opening or an ending, if that is to make a group."""
_MOST_WORDS = 12
"""The longest opening or ending. In a script without spaces, each character counts as a word."""
_MERE_LETTERS = re.compile(f"[{THAI}{LAO}{MYANMAR}{KHMER}]{{1,2}}")
"""Too little to be a word, in the scripts whose characters are letters."""


class Group(NamedTuple):
    """Some questions with the same text, or with the same words at one end."""

    text: str
    grouped_by: Kind
    examples: list[Example]


class _Question(NamedTuple):
    """An example, with the words of its question."""

    example: Example
    matches: list[re.Match[str]]
    words: tuple[str, ...]


def group_questions(examples: Sequence[Example]) -> list[Group]:
    """Put each question in one group, and return the largest groups first.

    A question that repeats is a group of its own. The others go by their opening words. Any that are left go
    by their last words, which is where Chinese, Japanese and Thai often have the question word.
    """
    by_text = defaultdict(list)
    for example in examples:
        by_text[" ".join(example.question.casefold().split())].append(example)

    groups = []
    left: list[_Question] = []
    for same in by_text.values():
        if len({example.context for example in same}) >= _REPEATS:
            groups.append(Group(" ".join(same[0].question.split()), "text", same))
        else:
            left += map(_with_words, same)

    # The square root lets both the groups and their number grow with the data.
    smallest = max(_SMALLEST, math.isqrt(len(left)))
    by_opening, left = _by_shared_words(left, "opening", smallest)
    by_ending, left = _by_shared_words(left, "ending", smallest)
    groups += by_opening + by_ending
    groups.sort(key=lambda group: -len(group.examples))
    if left:
        text = "(other questions)" if groups else "(all questions)"
        groups.append(Group(text, "rest", [question.example for question in left]))
    return groups


def _with_words(example: Example) -> _Question:
    matches = list(WORD.finditer(example.question))
    return _Question(example, matches, tuple(match[0].casefold() for match in matches))


def _by_shared_words(
    questions: list[_Question], kind: Kind, smallest: int
) -> tuple[list[Group], list[_Question]]:
    """Group each question by the longest opening or ending that enough others share. Return the rest too."""
    groups = []
    for count in range(_MOST_WORDS, 0, -1):
        part = slice(count) if kind == "opening" else slice(-count, None)
        by_words = defaultdict(list)
        left = []
        for question in questions:
            if len(question.words) >= count:
                by_words[question.words[part]].append(question)
            else:
                left.append(question)
        for words, same in by_words.items():
            if len(same) >= smallest and not _MERE_LETTERS.fullmatch("".join(words)):
                examples = [question.example for question in same]
                groups.append(Group(_label(same[0].matches[part], kind), kind, examples))
            else:
                left += same
        questions = left
    return groups, questions


def _label(matches: list[re.Match[str]], kind: Kind) -> str:
    """Quote the shared words as one of the questions has them."""
    words = " ".join(matches[0].string[matches[0].start() : matches[-1].end()].split())
    return f"{words} …" if kind == "opening" else f"… {words}"
