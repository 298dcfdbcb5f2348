"""Adding up a question's logits by place, which shows where a model tends to answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from debiasqa._evaluation.intervals import Floats
from debiasqa._readers.reader import Answer, LogitTotals
from debiasqa._windows.logits import Reading
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import Windows


def with_logit_totals(answers: Sequence[Answer], windows: Windows, reading: Reading) -> list[Answer]:
    """Give one question's answer under each stack the totals of the logits that it was chosen from."""
    tokens = []
    sentences = []
    logits = []
    for row, window_logits in zip(reading.rows, reading.logits, strict=True):
        places = windows.rows["head_length"][row] + np.arange(windows.rows["passage_length"][row])
        sentence = windows.tokens["sentence"][windows.token_rows(np.array([row]), places[None])[0]]
        tokens.append(places // LogitTotals.STEP)
        sentences.append(np.minimum(sentence - sentence[:1], LogitTotals.SENTENCES - 1))
        logits.append(window_logits[..., places])

    by_token, by_sentence = np.concatenate(tokens), np.concatenate(sentences)
    return [
        replace(answer, _logits=LogitTotals(_totals(by_sentence, own), _totals(by_token, own)))
        for answer, own in zip(answers, np.concatenate(logits, axis=-1), strict=True)
    ]


def _totals(places: Ints, logits: Floats) -> Floats:
    """Count the tokens in each place, and add up their logits, which are [2, tokens]."""
    can_answer = np.isfinite(logits).all(axis=0)
    columns = (np.ones(len(places)), *logits)
    return np.stack([np.bincount(places[can_answer], column[can_answer]) for column in columns], axis=1)
