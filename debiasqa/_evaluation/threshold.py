"""Choosing when to answer "no answer"."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise

from debiasqa._data.example import Example
from debiasqa._evaluation.metrics import has_unanswerable, score_answer


def best_null_threshold(
    examples: Sequence[Example], texts: Sequence[str], margins: Sequence[float], scorer: str = "en"
) -> float:
    """Find the finite threshold that maximises F1.

    `texts` are the best spans, and `margins` the null score less the best span's score. A question gets no
    answer when its margin is above the threshold. Of equally good thresholds, the one nearest 0 is returned.
    """
    squad_v2 = has_unanswerable(examples)
    # By margin, the F1 that answering gains over abstaining.
    gains: defaultdict[float, float] = defaultdict(float)
    for example, text, margin in zip(examples, texts, margins, strict=True):
        if math.isfinite(margin):  # No finite threshold changes the other questions' answers.
            _, answered = score_answer(text, example.answers, scorer, squad_v2=squad_v2)
            _, abstained = score_answer("", example.answers, scorer, squad_v2=squad_v2)
            gains[float(margin)] += answered - abstained
    if not gains:
        return 0.0

    # Try one threshold below all the margins, one between each two, and one above them all.
    levels = sorted(gains)
    below = min(levels[0] - 1, math.nextafter(levels[0], -math.inf))
    between = [_midpoint(low, high) for low, high in pairwise(levels)]
    thresholds = [below, *between, levels[-1] + 1]
    totals = list(accumulate((gains[level] for level in levels), initial=0.0))
    best = max(range(len(thresholds)), key=lambda n: (round(totals[n], 9), -abs(thresholds[n])))
    return thresholds[best]


def _midpoint(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low  # Neighbouring floats have nothing between them.
