"""Where a data set's answers lie, against where the passages' lengths alone would put them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from debiasqa._data.example import POSITIONS, Example
from debiasqa._evaluation.intervals import Bootstrap, Floats, Interval
from debiasqa._shortcuts.registry import LoadedShortcut, load_shortcut

FIFTHS = ("0-20%", "20-40%", "40-60%", "60-80%", "80-100%")

LONG_PASSAGE = 400
"""The length, in characters, from which a passage is unlikely to be a single sentence."""
LONG_DOCUMENT = 4000
"""The length, in characters, from which a passage is a document that takes many windows."""


@dataclass(frozen=True, slots=True)
class Spread:
    """How answers spread over the parts of their passages. Shares are in percent."""

    observed: dict[str, float]
    """The share of the answers in each part."""
    expected: dict[str, float]
    """The shares if every character of a passage were as likely as another to hold the answer."""
    judged: int
    """How many questions `skew` covers. The others' passages are too short, or all their sentences tie."""
    skew: Interval | None
    """The share of answers that would have to move to match `expected`: the total variation distance."""
    tied: float = 0.0
    """The share of answers whose sentence has the same score as another."""

    @property
    def favoured(self) -> str:
        """Return the part with the largest excess of answers."""
        return max(self.observed, key=lambda part: self.observed[part] - self.expected[part])


def by_sentence(examples: Sequence[Example], shortcut: LoadedShortcut | None = None) -> Spread:
    """Spread the training targets by the rank of the sentence in which they start. Each must have a span.

    Sentences that the shortcut ties share their ranks equally, for answers and for length alike.
    """
    shortcut = shortcut or load_shortcut()
    observed = []
    expected = []
    judged = []
    tied = 0
    for example in examples:
        tiers = shortcut.tiers(example)
        shares = np.array([_shares(tier) for tier in tiers])  # [sentences, positions]
        lengths = np.diff([*example.sentence_starts, len(example.context)])
        sentence = bisect_right(example.sentence_starts, example.spans[0][0]) - 1
        observed.append(shares[sentence])
        expected.append(lengths @ shares / len(example.context))
        judged.append(len(set(tiers)) > 1)
        if len(tiers[sentence]) > 1:
            tied += 1
    spread = _spread(examples, POSITIONS, np.array(observed), np.array(expected), judged)
    return replace(spread, tied=100 * tied / len(examples))


def by_relative_position(examples: Sequence[Example]) -> Spread:
    """Spread the training targets by fifth of the passage, which needs no sentence marks.

    An answer that crosses into another fifth is shared between them, so long answers do not look early.
    """
    spans = np.array([(*example.spans[0], len(example.context)) for example in examples], dtype=np.float64)
    start, end, length = np.hsplit(spans, 3)
    edges = np.linspace(0, 1, len(FIFTHS) + 1) * length
    observed = np.diff(np.clip(edges, start, end)) / (end - start)
    judged = [len(example.context) >= LONG_PASSAGE for example in examples]
    return _spread(examples, FIFTHS, observed, np.full_like(observed, 1 / len(FIFTHS)), judged)


def is_unsegmented(example: Example) -> bool:
    """Tell whether a passage is long, and yet has no sentence end."""
    return len(example.sentence_starts) == 1 and len(example.context) >= LONG_PASSAGE


@lru_cache(maxsize=1024)
def _shares(tier: range) -> Floats:
    """Return the share of a range of ranks that falls in each position."""
    return np.bincount(np.minimum(tier, len(POSITIONS) - 1), minlength=len(POSITIONS)) / len(tier)


def _spread(
    examples: Sequence[Example], parts: Sequence[str], observed: Floats, expected: Floats, judged: list[bool]
) -> Spread:
    """Sum up two tables of [questions, parts]. The skew covers only the questions that `judged` marks."""

    def shares(rows: Floats) -> dict[str, float]:
        return dict(zip(parts, (100 * rows.mean(axis=0)).tolist(), strict=True))

    passages = [example.context for example, is_judged in zip(examples, judged, strict=True) if is_judged]
    skew = None
    if passages:
        excess = Bootstrap(100 * (observed - expected)[judged], passages)
        skew = excess.interval(lambda means: np.abs(means).sum(axis=-1) / 2)
    return Spread(shares(observed), shares(expected), len(passages), skew)
