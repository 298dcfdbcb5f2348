"""Ranking the answers of several documents by what was learned from labelled lists.

One logistic regression scores each candidate. A second turns that score, and its lead over the best other
candidate, into the chance of an exact match. Stored weights are those of the first, then of the second.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from debiasqa._data.example import Example
from debiasqa._evaluation.confidence import fit_weights, probabilities
from debiasqa._evaluation.intervals import Floats
from debiasqa._evaluation.metrics import score_answer
from debiasqa._readers.reader import Answer
from debiasqa._util.errors import DebiasQAError

_SECOND_SIZE = 3
"""How many weights the second regression has."""
_LONE_LEAD = 10.0
"""The lead of a candidate that has no rival, and the most that any lead counts for."""


def ranked(candidates: Sequence[Answer], weights: Sequence[float]) -> tuple[Answer, ...]:
    """Return the candidates best first, each with its confidence."""
    first_weights, second_weights = weights[:-_SECOND_SIZE], weights[-_SECOND_SIZE:]
    scores = _first_inputs(candidates) @ first_weights
    chances = probabilities(_second_inputs(scores), second_weights)
    order = np.argsort(-scores, kind="stable")
    return tuple(replace(candidates[number], confidence=float(chances[number])) for number in order)


def fit(examples: Sequence[Example], answers: Sequence[Answer], scorer: str) -> list[float]:
    """Fit both regressions on labelled questions, and return their weights as one list."""
    # Each of these has an item for each question, with a row or a value for each of its candidates.
    inputs, exact_matches, f1s = [], [], []
    for example, answer in zip(examples, answers, strict=True):
        if answer._candidates:
            scores = [score_answer(one.text, example.answers, scorer) for one in answer._candidates]
            inputs.append(_first_inputs(answer._candidates))
            exact_matches.append([exact for exact, _ in scores])
            f1s.append([f1 for _, f1 in scores])
    if not inputs:
        raise DebiasQAError("No question of `fit_confidence` has a document with any answer to learn from.")
    first_weights = fit_weights(np.concatenate(inputs), list(chain.from_iterable(f1s)))

    # The second regression learns from the candidate that the first puts on top.
    winners, right = [], []
    for rows, is_exact in zip(inputs, exact_matches, strict=True):
        first_scores = rows @ first_weights
        best = int(first_scores.argmax())
        winners.append(_second_inputs(first_scores)[best])
        right.append(is_exact[best])
    return first_weights + fit_weights(np.array(winners), right)


def _first_inputs(candidates: Sequence[Answer]) -> Floats:
    """Return a row for each candidate: a constant, and its features."""
    return np.array([(1.0, *candidate._features) for candidate in candidates])


def _second_inputs(scores: Floats) -> Floats:
    """Return a row for each candidate: a constant, its score, and its lead over the best other candidate."""
    with_rival = np.append(scores, scores.max() - _LONE_LEAD)
    second, best = np.sort(with_rival)[-2:]
    best_other = np.where(scores == best, second, best)
    return np.column_stack([np.ones_like(scores), scores, scores - best_other])
