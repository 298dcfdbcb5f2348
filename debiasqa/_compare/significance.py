"""One t-test that gives both the p-value and the interval, so that the two always agree."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr, stdtrit

from debiasqa._evaluation.intervals import Floats

Part = tuple[float, float]
"""A source of variance of the mean difference, and its degrees of freedom."""


def t_test(a: Floats, b: Floats, passages: Sequence[int], *, paired_seeds: bool) -> dict[str, float]:
    """`a` and `b` are scores from 0 to 100, [runs, questions]."""
    differences = b.mean(0) - a.mean(0)
    difference = float(b.mean() - a.mean())
    by_run = [b.mean(1) - a.mean(1)] if paired_seeds else [a.mean(1), b.mean(1)]
    parts = [_of_passages(differences, passages)]
    parts += [(float(means.var(ddof=1)) / len(means), len(means) - 1) for means in by_run if len(means) > 1]
    margin, p_value = 0.0, 1.0
    if (variance := sum(part for part, _ in parts)) > 1e-18:
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)  # Welch and Satterthwaite.
        margin = float(stdtrit(freedom, 0.975)) * math.sqrt(variance)
        p_value = 2 * float(stdtr(freedom, -abs(difference) / math.sqrt(variance)))
    return {
        "a": float(a.mean()),
        "b": float(b.mean()),
        "difference": difference,
        "low": max(difference - margin, -100.0),
        "high": min(difference + margin, 100.0),
        "p_value": p_value,
    }


def _of_passages(differences: Floats, passages: Sequence[int]) -> Part:
    """Clustered by passage. Only those that changed tell of the spread, so only they count as freedom."""
    _, groups, sizes = np.unique(passages, return_inverse=True, return_counts=True)
    totals = np.bincount(groups, differences)
    residuals = totals - sizes * differences.mean()
    if np.allclose(residuals, 0):  # All changed alike, which few passages may do by chance.
        residuals = totals
    variance = float(residuals @ residuals) / len(differences) ** 2 * len(sizes) / max(len(sizes) - 1, 1)
    # Kish's effective count: a few passages that hold most questions weigh as few passages.
    effective = min(sizes.sum() ** 2 / (sizes**2).sum(), np.count_nonzero(totals.round(9)))
    return variance, max(float(effective) - 1, 1)
