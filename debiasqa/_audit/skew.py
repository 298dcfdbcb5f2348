"""Where a data set's answers lie, against where the passages' lengths alone would put them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from debiasqa._data.example import POSITIONS, Example
from debiasqa._evaluation.intervals import Bootstrap, Floats, Interval

FIFTHS = ("0-20%", "20-40%", "40-60%", "60-80%", "80-100%")

LONG_PASSAGE = 400
"""The length, in characters, from which a passage is unlikely to be a single sentence."""


@dataclass(frozen=True, slots=True)
class Spread:
    """How answers spread over the parts of their passages. Shares are in percent."""

    observed: dict[str, float]
    expected: dict[str, float]
    """The shares if every character of a passage were as likely as another to hold the answer."""
    judged: int
    """How many questions `skew` covers. The others' passages are too short to lean anywhere."""
    skew: Interval | None
    """The share of answers that would have to move to match `expected`: the total variation distance."""

    @property
    def favoured(self) -> str:
        """The part with the largest excess of answers."""
        return max(self.observed, key=lambda part: self.observed[part] - self.expected[part])


def by_sentence(examples: Sequence[Example]) -> Spread:
    """Spread the training targets by the sentence in which they start. Every example must have a span."""
    observed = np.array([[e.training_position == position for position in POSITIONS] for e in examples])
    expected = np.array([_length_shares(example) for example in examples])
    judged = [len(example.sentence_starts) > 1 for example in examples]
    return _spread(examples, POSITIONS, observed.astype(np.float64), expected, judged)


def by_relative_position(examples: Sequence[Example]) -> Spread:
    """Spread the training targets by fifth of the passage, which needs no sentence marks.

    An answer that crosses into another fifth is shared between them, so long answers do not look early.
    """
    spans = np.array([(*e.spans[0], len(e.context)) for e in examples], dtype=np.float64)
    start, end, length = np.hsplit(spans, 3)
    edges = np.linspace(0, 1, len(FIFTHS) + 1) * length
    observed = np.diff(np.clip(edges, start, end)) / (end - start)
    judged = [len(example.context) >= LONG_PASSAGE for example in examples]
    return _spread(examples, FIFTHS, observed, np.full_like(observed, 1 / len(FIFTHS)), judged)


def is_unsegmented(example: Example) -> bool:
    """Tell a long passage in which no sentence end was found."""
    return len(example.sentence_starts) == 1 and len(example.context) >= LONG_PASSAGE


def _length_shares(example: Example) -> list[float]:
    lengths = [0] * len(POSITIONS)
    for sentence, (start, end) in enumerate(pairwise((*example.sentence_starts, len(example.context)))):
        lengths[min(example._rank(sentence), len(POSITIONS) - 1)] += end - start
    return [length / len(example.context) for length in lengths]


def _spread(
    examples: Sequence[Example], parts: Sequence[str], observed: Floats, expected: Floats, judged: list[bool]
) -> Spread:
    def shares(rows: Floats) -> dict[str, float]:
        return dict(zip(parts, (100 * rows.mean(axis=0)).tolist(), strict=True))

    skew = None
    if passages := [example.context for example, counts in zip(examples, judged, strict=True) if counts]:
        excess = Bootstrap(100 * (observed - expected)[judged], passages)
        skew = excess.interval(lambda means: np.abs(means).sum(axis=-1) / 2)
    return Spread(shares(observed), shares(expected), len(passages), skew)
