"""From the scores of a passage's spans to an answer."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import replace

import numpy as np

from debiasqa._readers.reader import Answer, Request
from debiasqa._windows.batching import Array
from debiasqa._windows.decoding import Spans, ranked

_LOWEST = -1e9
"""In place of a logit of -inf, which JSON cannot hold."""


def best_answer(spans: Spans, request: Request) -> Answer:
    """Return the best span as an answer, with the `n_best` that the request asks for."""
    scores = spans.scores
    # Choosing one answer rules out up to this many spans: those with its offsets, or all that overlap it.
    spans_per_answer = 2 * scores.shape[-1] ** 2
    first, last = ranked(scores, 1 + (request.n_best - 1) * spans_per_answer)
    if not len(first):
        return Answer(id=spans.example.id, text="", start=None, end=None, score=0.0)

    null = max(float(spans.null), _LOWEST)
    answers = _choose_answers(spans, first, last, null, request)
    features: tuple[float, ...] = ()
    if request.features:
        features = _features(scores, int(first[0]), int(last[0]), answers[0].score, null)
    return replace(answers[0], n_best=tuple(answers), _features=features)


def _choose_answers(spans: Spans, first: Array, last: Array, null: float, request: Request) -> list[Answer]:
    """Turn ranked spans, given by their first and last tokens, into up to `n_best` different answers."""
    example = spans.example
    starts, ends = spans.starts[first], spans.ends[last]
    logits = spans.scores[first, last - first]
    top = float(logits[0])
    softmax_total = float(np.exp(spans.scores - top).sum())

    answers: list[Answer] = []
    while len(logits) and len(answers) < request.n_best:
        start, end, logit = int(starts[0]), int(ends[0]), float(logits[0])
        if request.overlapping:
            remaining = (starts != start) | (ends != end)
        else:
            remaining = (starts >= end) | (ends <= start)
        starts, ends, logits = starts[remaining], ends[remaining], logits[remaining]

        end = _after_combining_marks(example.context, end)
        answer = Answer(
            id=example.id,
            text=example.context[start:end],
            start=start,
            end=end,
            score=math.exp(logit - top) / softmax_total,
            null_margin=null - logit,
            logit=logit,
        )
        answers.append(answer)
    return answers


def _after_combining_marks(text: str, end: int) -> int:
    """Move `end` past any combining marks, which a tokenizer that strips accents leaves out of a token."""
    while end < len(text) and unicodedata.category(text[end]) == "Mn":
        end += 1
    return end


def _features(scores: Array, first: int, last: int, share: float, null: float) -> tuple[float, ...]:
    """Measure what the confidence in the best span is estimated from.

    That is its share and its length, and its leads over the next best span, over the best that does not
    overlap it, and over "no answer". Stored confidence weights are in this order.
    """
    top = float(scores[first, last - first])
    starts = np.arange(len(scores))[:, None]
    further = np.arange(scores.shape[1])
    is_another = (starts != first) | (further != last - first)
    is_elsewhere = (starts > last) | (starts + further < first)
    runner_up = scores.max(initial=-np.inf, where=is_another)
    elsewhere = scores.max(initial=-np.inf, where=is_elsewhere)
    leads = top - np.array([runner_up, elsewhere, null], dtype=float)
    damped_leads = np.arcsinh(np.clip(leads, -30, 30))
    return share, math.log(share), math.log(1 + last - first), *damped_leads.tolist()
