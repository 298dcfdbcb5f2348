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

WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")
"""A word with its combining marks. In a script without spaces, each character counts as a word."""
_NO_SPACE = re.compile(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


class Overlap(Shortcut):
    """Answer from the sentence that shares most words with the question."""

    def scores(self, example: Example) -> list[float]:
        """Score each sentence by the words that it shares with the question.

        A word that d of the passage's n sentences have counts log(1 + n/d).
        """
        question_words = set(WORD.findall(example.question.lower()))
        shared = [question_words & set(WORD.findall(sentence.lower())) for sentence in example.sentences]
        frequency = Counter(word for words in shared for word in words)
        weights = {word: math.log(1 + len(shared) / count) for word, count in frequency.items()}
        return [math.fsum(weights[word] for word in words) for words in shared]

    def variants(self, example: Example) -> dict[str, Example] | str:
        """Add a sentence made of the question's words. The control adds as many other words in that place."""
        answer_words = set(WORD.findall(" ".join(example.answers).lower()))
        taken = answer_words | set(WORD.findall(example.question.lower()))
        question_words = [word for word in WORD.findall(example.question) if word.lower() not in answer_words]
        other_words = [word for word in WORD.findall(example.context) if word.lower() not in taken]
        if not question_words or not other_words:
            return "too few words beside the answer's"
        rng = random.Random(example.id.encode(errors="replace"))
        before = rng.choice(openings(example))
        control_words = rng.choices(other_words, k=len(question_words))
        return {
            "other words added": _with_sentence(example, before, control_words),
            "question's words added": _with_sentence(example, before, question_words),
        }


def _with_sentence(example: Example, before: int, words: list[str]) -> Example:
    """Insert a sentence of these words before the sentence with the number `before`."""
    text = _NO_SPACE.sub("", " ".join(words))
    text = f"{text[0].upper()}{text[1:]}. "
    cut = example.sentence_starts[before]
    kept_starts = example.sentence_starts[: before + 1]
    moved_starts = tuple(start + len(text) for start in example.sentence_starts[before:])
    spans = []
    for start, end in example.spans:
        shift = 0 if start < cut else len(text)
        spans.append((start + shift, end + shift))
    return replace(
        example,
        context=example.context[:cut] + text + example.context[cut:],
        sentence_starts=kept_starts + moved_starts,
        spans=tuple(spans),
    )
