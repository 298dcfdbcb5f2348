"""From the logits of a question's windows to the scores of its passage's spans."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from debiasqa._data.example import Example
from debiasqa._windows.batching import Array
from debiasqa._windows.logits import Reading
from debiasqa._windows.windows import Windows


class Spans(NamedTuple):
    """Every span of one passage."""

    scores: Array
    """[..., tokens, max_answer]: by first token and further tokens, the start logit plus the end logit.

    Where windows overlap it is the highest, and for what is no span -inf.
    """
    null: Array
    """[...]: the lowest score of "no answer" in any window."""
    starts: Array
    """[tokens]: offsets in the passage."""
    ends: Array
    words: Array
    example: Example

    def of(self, stack: int) -> Spans:
        """Choose along the leading dimension."""
        return self._replace(scores=self.scores[stack], null=self.null[stack])


def span_scores(windows: Windows, reading: Reading, max_answer: int) -> Spans:
    head, first, length = (
        windows.rows[column][reading.rows.start : reading.rows.stop].tolist()
        for column in ("head_length", "passage", "passage_length")
    )
    tokens = slice(first[0], first[-1] + length[-1])
    starts, ends = windows.tokens["start"][tokens], windows.tokens["end"][tokens]
    can_bound = ends > starts
    width = max(1, min(max_answer, max(length)))
    scores = np.full((*reading.logits[0].shape[:-2], len(can_bound), width), -np.inf, dtype=np.float32)
    for logits, skip, row, size in zip(reading.logits, head, first, length, strict=True):
        place = slice(row - tokens.start, row - tokens.start + size)
        inside = np.where(can_bound[place], logits[..., skip : skip + size], -np.inf)
        np.maximum(scores[..., place, :], pair_up(inside, width), out=scores[..., place, :])
    null = np.min([logits[..., 0].sum(-1) for logits in reading.logits], axis=0)
    return Spans(scores, null, starts, ends, windows.tokens["word"][tokens], windows.examples[reading.number])


def pair_up(logits: Array, width: int) -> Array:
    """From [..., 2, tokens] to [..., tokens, width]: each start logit plus the end logits from there on."""
    start, end = logits[..., 0, :], logits[..., 1, :]
    padded = np.concatenate([end, np.full((*end.shape[:-1], width), -np.inf, dtype=end.dtype)], axis=-1)
    ends = np.lib.stride_tricks.sliding_window_view(padded, width, axis=-1)[..., :-1, :]
    scores: Array = start[..., None] + ends
    return scores


def ranked(scores: Array, most: int) -> tuple[Array, Array]:
    """The first and last tokens of the best spans of [tokens, width]. Of equal ones, the earliest leads."""
    flat = scores.ravel()
    if most == 1 and flat.size:
        order = np.array([flat.argmax()])
    else:
        order = (
            np.flatnonzero(flat >= np.partition(flat, -most)[-most])
            if flat.size > most
            else np.arange(flat.size)
        )
        order = order[np.argsort(-flat[order], kind="stable")][:most]
    first, further = np.divmod(order[flat[order] > -np.inf], scores.shape[-1])
    return first, first + further
