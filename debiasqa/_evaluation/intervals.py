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
        self._errors = np.empty((_RESAMPLES, rows.shape[1]))
        generator = np.random.default_rng(0)
        for error in self._errors:
            draws = np.bincount(generator.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
            error[:] = draws @ totals / (draws @ sizes) - self.means
        # Kish's effective count: a few passages that hold most questions weigh as few passages.
        self._passages = float(sizes.sum() ** 2 / (sizes**2).sum())

    def interval(self, norm: Callable[[Floats], Floats]) -> Interval:
        """Bound `norm(means)`, where `norm` is a seminorm over the last axis with values up to 100.

        By the triangle inequality, the estimate is off by at most the norm of the means' error. So the bounds
        hold for a statistic that picks its own columns, such as the best position less the worst.
        """
        value = float(norm(self.means))
        margin = self._widen(float(np.quantile(norm(self._errors), _CONFIDENCE)))
        return Interval(value, max(value - margin, 0.0), min(value + margin, 100.0))

    def column(self, index: int) -> Interval:
        """Bound the mean of one column."""
        return self.interval(lambda means: np.abs(means[..., index]))

    def margin(self, index: int) -> float:
        """Half the width of one column's interval. The column may be a difference, and so negative."""
        return self._widen(float(np.quantile(np.abs(self._errors[:, index]), _CONFIDENCE)))

    def differences(self) -> list[Interval]:
        """Bound columns that are differences of scores, all at once, to allow for picking the best."""
        margin = self._widen(float(np.quantile(np.abs(self._errors).max(axis=1), _CONFIDENCE)))
        if self._passages < 2:
            margin = math.inf
        return [
            Interval(mean, max(mean - margin, -100.0), min(mean + margin, 100.0))
            for mean in self.means.tolist()
        ]

    def _widen(self, margin: float) -> float:
        """Correct for the bootstrap's overconfidence on few passages."""
        from scipy.special import ndtri, stdtrit  # Answering from an export does without scipy.

        n, tail = self._passages, (1 + _CONFIDENCE) / 2
        if n < 2:
            return 100.0
        student = float(stdtrit(n - 1, tail) / ndtri(tail)) * math.sqrt(n / (n - 1))
        # The rule of three: what none of n passages shows may still be true of 3 in n.
        return max(margin * student, 300 / n)
