"""The difference between two methods, and how much of it may be chance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import stdev, variance

import numpy as np
from scipy.special import stdtrit

from debiasqa._evaluation.intervals import Bootstrap
from debiasqa._leaderboard.rows import Gain
from debiasqa._leaderboard.seeds import Method


def pooled_seed_margin(methods: Sequence[Method]) -> float:
    """Return Student's 95% margin for one run's F1, from the methods' pooled variance between seeds.

    It is 0 if no method has two seeds.
    """
    repeated = [method.f1_by_seed for method in methods if len(method.entries) > 1]
    freedom = sum(len(scores) - 1 for scores in repeated)
    if not freedom:
        return 0.0
    pooled_variance = sum((len(scores) - 1) * variance(scores) for scores in repeated) / freedom
    return float(stdtrit(freedom, 0.975)) * math.sqrt(pooled_variance)


def least_margin(passages: Sequence[int]) -> float:
    """Return the floor of a margin over these passages.

    By the rule of three, a change that none of n passages shows may still happen on 3 in n.
    """
    return Bootstrap(np.zeros((len(passages), 1)), passages).margin(0)


def gain_over(method: Method, other: Method, seed_margin: float) -> Gain:
    """Subtract the F1 of `other` from that of `method`. `seed_margin` is the board's pooled one.

    Methods that score alike on every question, with every seed, differ by exactly 0.
    """
    of_seeds = seed_margin * math.sqrt(1 / len(method.entries) + 1 / len(other.entries))
    return _gain(method, other, of_seeds)


def gain_on_same_models(method: Method, models: Method, seed_margin: float) -> Gain:
    """Subtract the F1 of the very models that `method` ran on, seed by seed.

    What a seed does to both then cancels. One seed shows no spread, so it takes the board's pooled margin.
    """
    count = len(method.entries)
    if count == 1:
        return gain_over(method, models, seed_margin)
    changes = [after - before for after, before in zip(method.f1_by_seed, models.f1_by_seed, strict=True)]
    of_seeds = float(stdtrit(count - 1, 0.975)) * stdev(changes) / math.sqrt(count)
    return _gain(method, models, of_seeds)


def _gain(method: Method, other: Method, of_seeds: float) -> Gain:
    if [entry.spans.f1 for entry in method.entries] == [entry.spans.f1 for entry in other.entries]:
        return Gain(value=0.0, passage_margin=0.0, noise=0.0)
    differences = method.f1_by_question - other.f1_by_question
    of_passages = Bootstrap(differences[:, None], method.first.spans.passages).margin(0)
    return Gain(
        value=method.f1 - other.f1, passage_margin=of_passages, noise=math.hypot(of_passages, of_seeds)
    )
