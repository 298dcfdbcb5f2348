"""Estimating the chance that an answer is right, and judging such estimates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from debiasqa._evaluation.intervals import Floats

_BINS = 10
_COVERAGES = range(5, 101, 5)
_RIDGE = 1.0
_NEWTON_STEPS = 50


def fit_weights(features: Floats, right: Sequence[float]) -> list[float]:
    """Fit a logistic regression by Newton's method.

    A light ridge keeps the weights finite on few or separable questions.
    """
    weights = np.zeros(features.shape[1])
    ridge = _RIDGE * np.eye(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = probabilities(features, weights.tolist())
        gradient = features.T @ (chance - right) + ridge @ weights
        curvature = (features.T * chance * (1 - chance)) @ features + ridge
        weights -= np.linalg.solve(curvature, gradient)
    return [float(weight) for weight in weights]


def probabilities(features: Floats, weights: Sequence[float]) -> Floats:
    """Return the chance that each answer is right. The sigmoid uses tanh, which cannot overflow."""
    sigmoid: Floats = 0.5 + 0.5 * np.tanh(features @ weights / 2)
    return sigmoid


def judge(confidences: Sequence[float], right: Sequence[float]) -> dict[str, Any]:
    """Return the expected calibration error over ten bins of equal width, and risk against coverage.

    Risk is the share of wrong answers, in percent, among the most confident share of the questions.
    """
    claimed = np.array(confidences)
    actual = np.array(right)
    bins = np.minimum((claimed * _BINS).astype(int), _BINS - 1)
    order = np.argsort(-claimed, kind="stable")
    curve = []
    for coverage in _COVERAGES:
        kept = order[: math.ceil(len(order) * coverage / 100)]
        risk = 100 * (1 - float(actual[kept].mean()))
        curve.append({"coverage": coverage, "risk": risk, "min_confidence": float(claimed[kept[-1]])})
    return {
        "ece": float(np.abs(np.bincount(bins, claimed - actual)).sum() / len(claimed)),
        "risk_coverage": curve,
    }
