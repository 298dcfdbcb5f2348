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
    example, scores, null = spans.example, spans.scores, max(float(spans.null), _LOWEST)
    # One answer can stand for many spans: those with the same offsets, or all that overlap it.
    first, last = ranked(scores, 1 + (request.n_best - 1) * 2 * scores.shape[-1] ** 2)
    if not len(first):
        return Answer(id=example.id, text="", start=None, end=None, score=0.0)
    starts, ends, logits = spans.starts[first], spans.ends[last], scores[first, last - first]
    top = float(logits[0])
    total = float(np.exp(scores - top).sum())
    options: list[Answer] = []
    while len(logits) and len(options) < request.n_best:
        start, end, logit = int(starts[0]), int(ends[0]), float(logits[0])
        others = (
            (starts != start) | (ends != end) if request.overlapping else (starts >= end) | (ends <= start)
        )
        starts, ends, logits = starts[others], ends[others], logits[others]
        # A tokenizer that strips accents leaves a final combining mark outside the token's offsets.
        while end < len(example.context) and unicodedata.category(example.context[end]) == "Mn":
            end += 1
        text, share = example.context[start:end], math.exp(logit - top) / total
        options.append(
            Answer(
                id=example.id,
                text=text,
                start=start,
                end=end,
                score=share,
                null_margin=null - logit,
                logit=logit,
            )
        )
    features = (
        _features(scores, int(first[0]), int(last[0]), options[0].score, null) if request.features else ()
    )
    return replace(options[0], n_best=tuple(options), _features=features)


def _features(scores: Array, first: int, last: int, share: float, null: float) -> tuple[float, ...]:
    """The span's share and length, and its leads over the next span, any elsewhere and "no answer".

    Stored confidence weights are in this order.
    """
    top = float(scores[first, last - first])
    starts, further = np.arange(len(scores))[:, None], np.arange(scores.shape[1])
    runner_up = scores.max(initial=-np.inf, where=(starts != first) | (further != last - first))
    elsewhere = scores.max(initial=-np.inf, where=(starts > last) | (starts + further < first))
    leads = np.arcsinh(np.clip(top - np.array([runner_up, elsewhere, null], dtype=float), -30, 30))
    return share, math.log(share), math.log(1 + last - first), *leads.tolist()
