"""From logits to the best spans of each window, on the device."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad


class Spans(NamedTuple):
    """The best spans of some windows. All are float32, and start with the logits' leading dimensions."""

    first: Tensor
    """[..., n]: each span's first token."""
    last: Tensor
    score: Tensor
    """[..., n]: start logit plus end logit, descending; -inf once the window has no more spans."""
    log_total: Tensor
    """[..., 1]: the logsumexp of all the window's span scores."""
    null: Tensor
    """[..., 1]: the score of "no answer"."""


def best_spans(logits: Tensor, can_bound: Tensor, max_answer: int, n: int) -> Spans:
    """Search every span of up to `max_answer` tokens. `logits` are [..., windows, 2, tokens]."""
    start, end = logits.masked_fill(~can_bound[:, None], -torch.inf).unbind(-2)
    width = min(max_answer, logits.shape[-1])
    ends = pad(end, (0, width - 1), value=-torch.inf).unfold(-1, width, 1)
    scores = (start[..., None] + ends).flatten(-2)
    if scores.shape[-1] < n:
        scores = pad(scores, (0, n - scores.shape[-1]), value=-torch.inf)
    # Of equal scores, max takes the first, whatever the padding; topk makes no such promise.
    score, index = scores.max(-1, keepdim=True) if n == 1 else scores.topk(n)
    first = index // width
    return Spans(
        first=first.float(),
        last=(first + index % width).float(),
        score=score,
        log_total=scores.logsumexp(-1, keepdim=True),
        null=logits[..., 0].sum(-1, keepdim=True),
    )
