"""From the best spans of each window to one answer for each question."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass, replace

import numpy as np

from debiasqa._data.example import Example
from debiasqa._inference.decoding import Spans
from debiasqa._modeling.windows import Windows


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


def collect_answers(windows: Windows, spans: Spans, n_best: int) -> list[Answer]:
    """Merge the windows of each example. `spans` has one row for each window, on the CPU."""
    every = np.arange(len(windows))
    score = spans.score.numpy()
    real = np.isfinite(score)
    start, end = (
        windows.tokens[column][windows.token_rows(every, place.long().numpy()) * real].tolist()
        for column, place in (("start", spans.first), ("end", spans.last))
    )
    scores, log_totals, nulls = score.tolist(), spans.log_total[:, 0].tolist(), spans.null[:, 0].tolist()
    edges = np.searchsorted(windows.rows["example"], np.arange(len(windows.examples) + 1)).tolist()

    answers = []
    for example, low, high in zip(windows.examples, edges, edges[1:], strict=False):
        found = [span for w in range(low, high) for span in zip(scores[w], start[w], end[w], strict=True)]
        # Windows overlap, so adding up their totals would count spans twice: take the largest.
        answers.append(_answer(example, found, max(log_totals[low:high]), min(nulls[low:high]), n_best))
    return answers


def abstaining(answer: Answer, threshold: float | None) -> Answer:
    """Turn an answer into "no answer" if its null margin exceeds the threshold."""
    if threshold is None or answer.null_margin is None or answer.null_margin <= threshold:
        return answer
    confidence = 1 / (1 + math.exp(threshold - answer.null_margin))
    return replace(answer, text="", start=None, end=None, score=confidence)


def _answer(
    example: Example, found: list[tuple[float, int, int]], log_total: float, null: float, n_best: int
) -> Answer:
    ranked = sorted((span for span in found if span[0] > -math.inf), key=lambda span: -span[0])
    best: dict[tuple[int, int], Answer] = {}
    for score, start, end in ranked:
        if len(best) == n_best:
            break
        # A tokenizer that strips accents leaves a final combining mark outside the token's offsets.
        while end < len(example.context) and unicodedata.category(example.context[end]) == "Mn":
            end += 1
        text, share = example.context[start:end], min(1.0, math.exp(score - log_total))
        best.setdefault((start, end), Answer(id=example.id, text=text, start=start, end=end, score=share))
    if not best:
        return Answer(id=example.id, text="", start=None, end=None, score=0.0)
    options = tuple(best.values())
    return replace(options[0], null_margin=null - ranked[0][0], n_best=options)
