"""From the scores of a passage's spans to an answer."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass, field, replace

import numpy as np

from debiasqa._inference.decoding import Spans, ranked
from debiasqa._inference.words import whole_words
from debiasqa._modeling.batching import Array

_LOWEST = -1e9
"""In place of a logit of -inf, which JSON cannot hold."""


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A model's answer. `text` is `context[start:end]`; for "no answer" it is "" and the offsets are None."""

    id: str
    text: str
    start: int | None
    end: int | None
    score: float
    """From 0 to 1: the span's share of a softmax over all spans. It ranks them, and is not calibrated."""
    null_margin: float | None = None
    """The score of "no answer" less the span's, in logits. None if the passage has no span."""
    n_best: tuple[Answer, ...] = ()
    """The best spans, best first."""
    logit: float | None = None
    """The span's start logit plus its end logit."""
    confidence: float | None = None
    """The calibrated chance that this is an exact match. None unless that was fitted for the model."""
    document: int | None = None
    """From `answer_documents`, the index of the passage."""
    _signs: tuple[float, ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Decoding:
    n_best: int = 1
    whole_words: bool = False
    overlapping: bool = True
    """Whether the n best may overlap each other."""
    signs: bool = False
    """Whether to measure what confidence is estimated from."""


def best_answer(spans: Spans, decoding: Decoding) -> Answer:
    spans = whole_words(spans) if decoding.whole_words else spans
    example, scores, null = spans.example, spans.scores, max(float(spans.null), _LOWEST)
    # One answer can stand for many spans: those with the same offsets, or all that overlap it.
    first, last = ranked(scores, 1 + (decoding.n_best - 1) * 2 * scores.shape[-1] ** 2)
    if not len(first):
        return Answer(id=example.id, text="", start=None, end=None, score=0.0)
    starts, ends, logits = spans.starts[first], spans.ends[last], scores[first, last - first]
    top = float(logits[0])
    total = float(np.exp(scores - top).sum())
    options: list[Answer] = []
    while len(logits) and len(options) < decoding.n_best:
        start, end, logit = int(starts[0]), int(ends[0]), float(logits[0])
        others = (
            (starts != start) | (ends != end) if decoding.overlapping else (starts >= end) | (ends <= start)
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
    signs = _signs(scores, int(first[0]), int(last[0]), options[0].score, null) if decoding.signs else ()
    return replace(options[0], n_best=tuple(options), _signs=signs)


def abstaining(answer: Answer, threshold: float | None) -> Answer:
    """Turn an answer into "no answer" if its null margin exceeds the threshold."""
    if threshold is None or answer.null_margin is None or answer.null_margin <= threshold:
        return answer
    return replace(no_answer(answer), score=1 / (1 + math.exp(threshold - answer.null_margin)))


def no_answer(answer: Answer) -> Answer:
    return replace(answer, text="", start=None, end=None, logit=None)


def _signs(scores: Array, first: int, last: int, share: float, null: float) -> tuple[float, ...]:
    """The span's share and length, and its leads over the next span, any elsewhere and "no answer".

    Stored confidence weights are in this order.
    """
    top = float(scores[first, last - first])
    starts, further = np.arange(len(scores))[:, None], np.arange(scores.shape[1])
    runner_up = scores.max(initial=-np.inf, where=(starts != first) | (further != last - first))
    elsewhere = scores.max(initial=-np.inf, where=(starts > last) | (starts + further < first))
    leads = np.arcsinh(np.clip(top - np.array([runner_up, elsewhere, null], dtype=float), -30, 30))
    return share, math.log(share), math.log(1 + last - first), *leads.tolist()
