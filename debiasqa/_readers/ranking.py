"""Ranking the answers of several documents by what was learned from labelled lists.

One logistic regression scores each candidate. A second turns that score, and its lead over the best other
candidate, into the chance of an exact match. Stored weights are those of the first, then of the second.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from debiasqa._data.example import Example
from debiasqa._evaluation.confidence import fit_weights, probabilities
from debiasqa._evaluation.intervals import Floats
from debiasqa._evaluation.metrics import score_answer
from debiasqa._readers.reader import Answer
from debiasqa._util.errors import DebiasQAError

_SECOND = 3
"""How many weights the second regression has."""
_LONE_LEAD = 10.0
"""The lead of a candidate that has no rival."""


def ranked(candidates: Sequence[Answer], weights: Sequence[float]) -> tuple[Answer, ...]:
    """Best first, each with its confidence."""
    scores = _features(candidates) @ weights[:-_SECOND]
    chances = probabilities(_standing(scores), weights[-_SECOND:])
    order = np.argsort(-scores, kind="stable")
    return tuple(replace(candidates[number], confidence=float(chances[number])) for number in order)


def fit(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> list[float]:
    lists = [
        (_features(answer._candidates), [score_answer(c.text, e.answers, scorer) for c in answer._candidates])
        for e, answer in zip(examples, answers, strict=True)
        if answer._candidates
    ]
    if not lists:
        raise DebiasQAError("No question of `fit_confidence` has a document with any answer to learn from.")
    first = fit_weights(np.concatenate([rows for rows, _ in lists]), [f1 for _, s in lists for _, f1 in s])
    standings, right = [], []
    for rows, scores in lists:
        best = int((rows @ first).argmax())
        standings.append(_standing(rows @ first)[best])
        right.append(scores[best][0])
    return first + fit_weights(np.array(standings), right)


def _features(candidates: Sequence[Answer]) -> Floats:
    return np.array([(1.0, *candidate._features) for candidate in candidates])


def _standing(scores: Floats) -> Floats:
    second, best = np.sort(np.append(scores, scores.max() - _LONE_LEAD))[-2:]
    return np.column_stack([np.ones_like(scores), scores, scores - np.where(scores == best, second, best)])
