"""An answer's confidence: fitting it on labelled questions, and applying it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from debiasqa._evaluation.confidence import chances, fit_weights
from debiasqa._evaluation.intervals import Floats
from debiasqa._inference.answers import Answer


def fit_confidence(answers: Sequence[Answer], right: Sequence[float]) -> list[float]:
    usable = [i for i, answer in enumerate(answers) if answer._signs]
    return fit_weights(np.array([_signs(answers[i]) for i in usable]), [right[i] for i in usable])


def with_confidence(answer: Answer, weights: Sequence[float] | None) -> Answer:
    if weights is None:
        return answer
    return replace(answer, confidence=float(chances(_signs(answer), weights)) if answer._signs else 0.0)


def _signs(answer: Answer) -> Floats:
    """What speaks for a span speaks against "no answer", so each of the two has weights of its own."""
    own = np.array([1.0, *answer._signs])
    return np.concatenate([own * (answer.start is not None), own * (answer.start is None)])
