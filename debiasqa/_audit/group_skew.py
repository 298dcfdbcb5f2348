"""The skew within groups of questions, measured so that chance in small groups adds up to nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from debiasqa._audit.groups import Group
from debiasqa._audit.places import PLACES, Places, places
from debiasqa._data.sampling import passage_numbers
from debiasqa._evaluation.intervals import Floats, Interval

_SPLITS = 200
"""How often a group's passages are split in two at random."""
_LARGEST_DEVIATION = 50.0
"""The standard deviation, in points, of a toss between 0 and 100. No share of answers varies more."""
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Skew:
    """The skew by one measure, of one group or within all of them."""

    measure: str
    skew: Interval
    judged: int
    """How many answers it covers. The others have no other place to be in."""
    ceiling: float
    """The skew that they would have if all lay in the measure's first place."""


@dataclass(frozen=True, slots=True)
class GroupSkew(Skew):
    """One group's skew by one measure, and the place with its largest excess of answers."""

    place: str
    observed: float
    expected: float


def group_skews(groups: Sequence[Group]) -> tuple[list[list[GroupSkew]], list[Skew]]:
    """Return each group's skews, and their means over all questions. A measure that covers none is left out.

    Every question must have a span.
    """
    tests = len(groups) * len(PLACES)
    by_group = []
    scores: dict[str, list[float]] = {measure: [] for measure in PLACES}
    contexts: dict[str, list[str]] = {measure: [] for measure in PLACES}
    for group in groups:
        skews = []
        for measure, placed in places(group.examples).items():
            judged = [group.examples[number] for number in np.flatnonzero(placed.judged)]
            if not judged:
                continue
            passages = passage_numbers(judged)
            score = held_out_skew(100 * (placed.observed - placed.expected)[placed.judged], passages)
            skews.append(_describe(measure, placed, score, margin(passages, tests)))
            scores[measure].append(score)
            contexts[measure] += [example.context for example in judged]
        by_group.append(skews)

    means = []
    for measure in PLACES:
        skews = [skew for skews in by_group for skew in skews if skew.measure == measure]
        if skews:
            means.append(_mean(skews, scores[measure], contexts[measure]))
    return by_group, means


def held_out_skew(excess: Floats, passages: Sequence[int]) -> float:
    """Estimate the skew from a table of [questions, places], with each answer's share less the expected one.

    The skew is the total excess of the places that have one. A few answers always have an excess somewhere,
    so one half of the passages chooses those places, and the other half measures their excess. Where answers
    lie at random, the result is then 0 on average, however small the group is. It can be negative.
    """
    totals = np.stack([np.bincount(passages, weights=column) for column in excess.T], axis=1)
    first_half = _halves(len(totals)) @ totals  # [splits, places]
    second_half = totals.sum(axis=0) - first_half
    measured = second_half * (first_half > _ROUNDING) + first_half * (second_half > _ROUNDING)
    return float(measured.sum(axis=1).mean() / len(excess))


def margin(passages: Sequence[int], tests: int) -> float:
    """Return half the width of a skew's 95% interval, corrected for being one of so many tests.

    `passages` numbers each question's passage. The margin assumes the largest variance that a share can have,
    as a small group tells too little about its own.
    """
    sizes = np.bincount(passages)
    count = float(sizes.sum() ** 2 / (sizes**2).sum())  # Kish's effective count.
    deviations = NormalDist().inv_cdf(1 - 0.025 / tests)
    # The rule of three: what none of n passages shows may still be true of 3 in n.
    return max(deviations * _LARGEST_DEVIATION / math.sqrt(count), 300 / count)


@lru_cache(maxsize=16)
def _halves(passages: int) -> Floats:
    """Return a table of [splits, passages] in which each row marks a random half with ones."""
    is_in_half = np.arange(passages) < passages // 2
    rows = np.tile(is_in_half.astype(np.float64), (_SPLITS, 1))
    return np.random.default_rng(0).permuted(rows, axis=1)


def _describe(measure: str, placed: Places, score: float, error: float) -> GroupSkew:
    """Give a group's held-out skew its interval and its place."""
    observed = 100 * placed.observed[placed.judged].mean(axis=0)
    expected = 100 * placed.expected[placed.judged].mean(axis=0)
    favoured = int(np.argmax(observed - expected))
    # The held-out skew errs low and the plain one errs high, so each gives one end of the interval.
    plain = float(np.abs(observed - expected).sum() / 2)
    return GroupSkew(
        measure=measure,
        skew=_interval(score, score - error, plain + error),
        judged=int(placed.judged.sum()),
        ceiling=100 - float(expected[0]),
        place=PLACES[measure][favoured],
        observed=float(observed[favoured]),
        expected=float(expected[favoured]),
    )


def _mean(skews: Sequence[GroupSkew], scores: Sequence[float], contexts: Sequence[str]) -> Skew:
    """Average the groups' held-out skews over their questions. Negative ones count, to cancel the lucky."""
    sizes = [skew.judged for skew in skews]
    score = float(np.average(scores, weights=sizes))
    numbers: dict[str, int] = {}
    error = margin([numbers.setdefault(context, len(numbers)) for context in contexts], len(PLACES))
    ceiling = float(np.average([skew.ceiling for skew in skews], weights=sizes))
    return Skew(skews[0].measure, _interval(score, score - error, score + error), sum(sizes), ceiling)


def _interval(*bounds: float) -> Interval:
    return Interval(*(min(max(bound, 0.0), 100.0) for bound in bounds))
