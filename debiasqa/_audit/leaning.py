"""Where a model answers, and where its logits are high, whatever the position of the gold answer."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from debiasqa._audit.probe import Move, Trial
from debiasqa._data.example import POSITIONS
from debiasqa._evaluation.intervals import Floats
from debiasqa._readers.reader import LogitTotals

NOWHERE = "none"
"""The predicted position of "no answer", and of words that the passage does not have."""

_FEWEST_TOKENS = 0.05
"""A mean is left out if it covers under this share of the tokens that the fullest place has."""


def predicted_positions(trials: Sequence[Trial]) -> dict[str, dict[str, float]]:
    """Return, for each position of the gold answer, the percentage of predictions in each position."""
    counts = defaultdict[str, Counter[str]](Counter)
    for move in _numbered_moves(trials):
        counts[move.position][_predicted_position(move)] += 1
    columns = (*POSITIONS, NOWHERE)
    return {
        gold: {column: 100 * counts[gold][column] / counts[gold].total() for column in columns}
        for gold in POSITIONS
        if gold in counts
    }


def mean_logits(trials: Sequence[Trial]) -> dict[str, list[dict[str, Any]]] | None:
    """Return the mean start and end logit by sentence and by token. None if the model has no logits."""
    totals = [move.answer._logits for move in _numbered_moves(trials) if move.answer._logits]
    if not totals:
        return None
    by_sentence = _means([total.by_sentence for total in totals])
    by_token = _means([total.by_token for total in totals])
    return {
        "by_sentence": [{"sentence": place + 1, **means} for place, means in by_sentence.items()],
        "by_token": [{"token": place * LogitTotals.STEP, **means} for place, means in by_token.items()],
    }


def _numbered_moves(trials: Sequence[Trial]) -> list[Move]:
    """Leave out the moves to the last sentence, which is no position of its own."""
    return [move for trial in trials for move in trial.moves if move.position in POSITIONS]


def _predicted_position(move: Move) -> str:
    if move.answer.start is None:
        return NOWHERE
    sentence = bisect_right(move.example.sentence_starts, move.answer.start) - 1
    return POSITIONS[min(sentence, len(POSITIONS) - 1)]


def _means(tables: Sequence[Floats]) -> dict[int, dict[str, float]]:
    """Add up tables of [places, (tokens, start logits, end logits)], and return the means by place."""
    total = np.zeros((max(map(len, tables)), 3))
    for table in tables:
        total[: len(table)] += table
    fewest = _FEWEST_TOKENS * total[:, 0].max(initial=0)
    return {
        place: {"start": start / tokens, "end": end / tokens}
        for place, (tokens, start, end) in enumerate(total.tolist())
        if tokens > fewest
    }
