"""95% intervals that resample passages, as the questions on one passage are not independent."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_CONFIDENCE = 0.95
_RESAMPLES = 1000


@dataclass(frozen=True, slots=True)
class Interval:
    """An estimate and its bounds, from 0 to 100. A difference of scores may go down to -100."""

    value: float
    low: float
    high: float


class Bootstrap:
    """The column means of a table with one row for each question, and their sampling error."""

    def __init__(self, rows: Floats, passages: Sequence[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        groups = np.array([numbers.setdefault(passage, len(numbers)) for passage in passages])
        sizes = np.bincount(groups).astype(np.float64)
        totals = np.stack([np.bincount(groups, weights=column) for column in rows.T], axis=1)
        self.means: Floats = rows.mean(axis=0)

        # One row for each resample: how far its means lie from the real ones.
        self._errors = np.empty((_RESAMPLES, rows.shape[1]))
        generator = np.random.default_rng(0)
        for resample in range(_RESAMPLES):
            drawn = generator.integers(len(sizes), size=len(sizes))
            times_drawn = np.bincount(drawn, minlength=len(sizes))
            self._errors[resample] = times_drawn @ totals / (times_drawn @ sizes) - self.means

        # Kish's effective count: a few passages that hold most questions weigh as few passages.
        self._passages = float(sizes.sum() ** 2 / (sizes**2).sum())

    def interval(self, statistic: Callable[[Floats], Floats]) -> Interval:
        """Return a 95% interval for a statistic of the column means, such as best minus worst.

        The statistic must be a seminorm over the last axis, with values up to 100. By the triangle
        inequality, it is then off by at most the same statistic of the means' errors. So the interval holds
        even though the statistic picks its own columns.
        """
        value = float(statistic(self.means))
        margin = self._margin(statistic(self._errors))
        return Interval(value, max(value - margin, 0.0), min(value + margin, 100.0))

    def column(self, index: int) -> Interval:
        """Return a 95% interval for the mean of one column."""
        return self.interval(lambda means: np.abs(means[..., index]))

    def margin(self, index: int) -> float:
        """Return half the width of one column's interval. The column may be a difference, and so negative."""
        return self._margin(np.abs(self._errors[:, index]))

    def differences(self) -> list[Interval]:
        """Return an interval for each column of score differences, corrected for being tested together."""
        margin = self._margin(np.abs(self._errors).max(axis=1))
        if self._passages < 2:
            margin = math.inf
        return [
            Interval(mean, max(mean - margin, -100.0), min(mean + margin, 100.0))
            for mean in self.means.tolist()
        ]

    def _margin(self, errors: Floats) -> float:
        """Return the 95th percentile of the errors, widened as the bootstrap is too sure on few passages."""
        from scipy.special import ndtri, stdtrit  # Answering from an export does without scipy.

        n = self._passages
        if n < 2:
            return 100.0
        margin = float(np.quantile(errors, _CONFIDENCE))
        tail = (1 + _CONFIDENCE) / 2
        student = float(stdtrit(n - 1, tail) / ndtri(tail)) * math.sqrt(n / (n - 1))
        # The rule of three: what none of n passages shows may still be true of 3 in n.
        return max(margin * student, 300 / n)
