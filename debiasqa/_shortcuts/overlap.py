"""The shortcut of answering from the sentence that shares most words with the question."""

from __future__ import annotations

import math
import random
import re
from collections import Counter
from dataclasses import replace

from debiasqa._data.example import Example
from debiasqa._data.writing_systems import UNSPACED
from debiasqa._shortcuts.base import Shortcut
from debiasqa._shortcuts.rotation import openings

_WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")
"""With its combining marks. Where a script sets no spaces, each character counts as a word."""
_NO_SPACE = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


class Overlap(Shortcut):
    """Answer from the sentence that shares most words with the question."""

    def scores(self, example: Example) -> list[float]:
        """A shared word that d of the passage's n sentences have counts log(1 + n/d)."""
        asked = set(_WORD.findall(example.question.lower()))
        shared = [asked.intersection(_WORD.findall(sentence.lower())) for sentence in example.sentences]
        spread = Counter(word for words in shared for word in words)
        return [math.fsum(math.log(1 + len(shared) / spread[word]) for word in words) for words in shared]

    def variants(self, example: Example) -> dict[str, Example] | str:
        """A sentence of the question's words is added. The control has as many other words, in that place."""
        answering = set(_WORD.findall(" ".join(example.answers).lower()))
        taken = answering | set(_WORD.findall(example.question.lower()))
        asked = [word for word in _WORD.findall(example.question) if word.lower() not in answering]
        others = [word for word in _WORD.findall(example.context) if word.lower() not in taken]
        if not (asked and others):
            return "too few words beside the answer's"
        rng = random.Random(example.id.encode(errors="replace"))
        before = rng.choice(openings(example))
        return {
            "other words added": _with_sentence(example, before, rng.choices(others, k=len(asked))),
            "question's words added": _with_sentence(example, before, asked),
        }


def _with_sentence(example: Example, before: int, words: list[str]) -> Example:
    text = _NO_SPACE.sub("", " ".join(words))
    text = f"{text[0].upper()}{text[1:]}. "
    starts, cut = example.sentence_starts, example.sentence_starts[before]
    return replace(
        example,
        context=example.context[:cut] + text + example.context[cut:],
        sentence_starts=(*starts[: before + 1], *(start + len(text) for start in starts[before:])),
        spans=tuple((a, b) if a < cut else (a + len(text), b + len(text)) for a, b in example.spans),
    )
