"""From the scores of a passage's spans to an answer."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass, replace

import numpy as np

from debiasqa._inference.decoding import Spans, ranked


@dataclass(frozen=True, kw_only=True)
class Answer:
    """A model's answer. `text` is `context[start:end]`; for "no answer" it is "" and the offsets are None."""

    id: str
    text: str
    start: int | None
    end: int | None
    score: float
    """From 0 to 1: the span's share of a softmax over the passage's spans."""
    null_margin: float | None = None
    """The score of "no answer" less the best span's, in logits. None if the passage has no span."""
    n_best: tuple[Answer, ...] = ()
    """The best spans, best first."""


def best_answer(spans: Spans, n_best: int = 1) -> Answer:
    scores, null, starts, ends, example = spans
    # Tokens can share their offsets, so more spans are ranked than will be reported.
    first, last = ranked(scores, 1 if n_best == 1 else 4 * n_best)
    if not len(first):
        return Answer(id=example.id, text="", start=None, end=None, score=0.0)
    logits = scores[first, last - first]
    shares = np.exp(logits - logits[0]) / np.exp(scores - logits[0]).sum()
    best: dict[tuple[int, int], Answer] = {}
    for start, end, share in zip(starts[first].tolist(), ends[last].tolist(), shares.tolist(), strict=True):
        # A tokenizer that strips accents leaves a final combining mark outside the token's offsets.
        while end < len(example.context) and unicodedata.category(example.context[end]) == "Mn":
            end += 1
        text = example.context[start:end]
        best.setdefault((start, end), Answer(id=example.id, text=text, start=start, end=end, score=share))
    options = tuple(best.values())[:n_best]
    return replace(options[0], null_margin=float(null) - float(logits[0]), n_best=options)


def abstaining(answer: Answer, threshold: float | None) -> Answer:
    """Turn an answer into "no answer" if its null margin exceeds the threshold."""
    if threshold is None or answer.null_margin is None or answer.null_margin <= threshold:
        return answer
    confidence = 1 / (1 + math.exp(threshold - answer.null_margin))
    return replace(answer, text="", start=None, end=None, score=confidence)
