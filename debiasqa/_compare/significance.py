"""One t-test that gives both the p-value and the interval, so that the two always agree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from debiasqa._evaluation.intervals import Floats


class _Noise(NamedTuple):
    """One source of variance of the mean difference."""

    variance: float
    freedom: float
    """Its degrees of freedom."""


def t_test(a: Floats, b: Floats, passages: Sequence[int], *, paired_seeds: bool) -> dict[str, float]:
    """Test the mean of `b` minus that of `a`. Both hold scores from 0 to 100, as [runs, questions]."""
    difference = float(b.mean() - a.mean())
    sources = [_passage_noise(b.mean(axis=0) - a.mean(axis=0), passages), *_seed_noise(a, b, paired_seeds)]
    variance = sum(source.variance for source in sources)

    margin, p_value = 0.0, 1.0
    if variance > 1e-18:
        # The Welch-Satterthwaite approximation.
        freedom = variance**2 / sum(source.variance**2 / source.freedom for source in sources)
        standard_error = math.sqrt(variance)
        margin = float(stdtrit(freedom, 0.975)) * standard_error
        p_value = 2 * float(stdtr(freedom, -abs(difference) / standard_error))
    return {
        "a": float(a.mean()),
        "b": float(b.mean()),
        "difference": difference,
        "low": max(difference - margin, -100.0),
        "high": min(difference + margin, 100.0),
        "p_value": p_value,
    }


def _passage_noise(differences: Floats, passages: Sequence[int]) -> _Noise:
    """Estimate the variance that comes from the choice of passages, with questions clustered by passage."""
    _, passage_of_question, sizes = np.unique(passages, return_inverse=True, return_counts=True)
    totals = np.bincount(passage_of_question, weights=differences)
    residuals = totals - sizes * differences.mean()
    if np.allclose(residuals, 0):  # All passages changed alike, which a few may do by chance.
        residuals = totals
    variance = float(residuals @ residuals) / len(differences) ** 2 * len(sizes) / max(len(sizes) - 1, 1)

    # Kish's effective count: a few passages that hold most questions weigh as few passages.
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    # Only the passages that changed tell of the spread, so only they count as degrees of freedom.
    changed = np.count_nonzero(totals.round(9))
    return _Noise(variance, freedom=max(float(min(effective, changed)) - 1, 1))


def _seed_noise(a: Floats, b: Floats, paired: bool) -> list[_Noise]:
    """Estimate the variance between seeds: of their differences if paired, or else of each system."""
    a_means, b_means = a.mean(axis=1), b.mean(axis=1)
    samples = [b_means - a_means] if paired else [a_means, b_means]
    return [
        _Noise(float(means.var(ddof=1)) / len(means), freedom=len(means) - 1)
        for means in samples
        if len(means) > 1
    ]
