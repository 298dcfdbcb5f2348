"""The three ways to name an answer's place, by which a group of questions is judged."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from debiasqa._audit.skew import LONG_PASSAGE
from debiasqa._data.example import Example
from debiasqa._evaluation.intervals import Floats

PLACES = {
    "sentence": ("sentence 1", "sentence 2", "sentence 3", "sentence 4", "sentence 5 or later"),
    "sentence_from_end": (
        "the last sentence",
        "the second-last sentence",
        "the third-last sentence",
        "the fourth-last sentence",
        "the sentences before the last four",
    ),
    "fifth": (
        "the first fifth",
        "the second fifth",
        "the middle fifth",
        "the fourth fifth",
        "the last fifth",
    ),
}
"""The names of the five places, by measure."""

_PARTS = 5
_EDGES = np.linspace(0, 1, _PARTS + 1)


class Places(NamedTuple):
    """Where some answers lie, by one measure. Each array has a row for each question."""

    observed: Floats
    """[questions, places]: the share of the answer in each place."""
    expected: Floats
    """[questions, places]: the share of the passage's characters in each place."""
    judged: NDArray[np.bool_]
    """Whether the answer could lie in another place."""


def places(examples: Sequence[Example]) -> dict[str, Places]:
    """Place the training target of each example, by each measure. Each must have a span."""
    rows = [_place(example) for example in examples]
    observed, expected, judged = (np.array(column) for column in zip(*rows, strict=True))
    return {name: Places(observed[:, n], expected[:, n], judged[:, n]) for n, name in enumerate(PLACES)}


def tenths(examples: Sequence[Example]) -> list[float]:
    """Return the percentage of the answers that start in each tenth of their passage's characters."""
    parts = [10 * example.spans[0][0] // len(example.context) for example in examples]
    shares: list[float] = (100 * np.bincount(parts, minlength=10) / len(parts)).tolist()
    return shares


def _place(example: Example) -> tuple[Floats, Floats, list[bool]]:
    """Return one row of each of the three arrays of `Places`, for each measure."""
    starts = example.sentence_starts
    length = len(example.context)
    start, end = example.spans[0]
    by_sentence = _sentence_places(len(starts))
    observed = by_sentence[:, bisect_right(starts, start) - 1].copy()
    expected = np.diff([*starts, length]) @ by_sentence / length
    has_sentences = len(starts) > 1

    # Text with few sentence marks or none is cut into fifths by its characters.
    is_run_on = length >= LONG_PASSAGE * len(starts)
    if is_run_on:
        observed[-1] = np.diff(np.clip(_EDGES * length, start, end)) / (end - start)
        expected[-1] = 1 / _PARTS
    return observed, expected, [has_sentences, has_sentences, has_sentences or is_run_on]


@lru_cache(maxsize=256)
def _sentence_places(count: int) -> Floats:
    """Return the share of each sentence in each place, as [measures, sentences, places].

    A fifth is a fifth of the sentences. By characters, a form's short lines would crowd at both ends of its
    one long line, even if they came in a random order.
    """
    numbers = np.arange(count)
    from_start = np.eye(_PARTS)[np.minimum(numbers, _PARTS - 1)]
    fifths = np.diff(np.clip(_EDGES * count, numbers[:, None], numbers[:, None] + 1))
    return np.stack([from_start, from_start[::-1], fifths])
