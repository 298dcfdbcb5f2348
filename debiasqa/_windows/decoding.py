"""From the logits of a question's windows to the scores of its passage's spans."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from debiasqa._data.example import Example
from debiasqa._windows.batching import Array
from debiasqa._windows.logits import Reading
from debiasqa._windows.windows import Windows


class Spans(NamedTuple):
    """The scores of every span of one passage. A leading dimension, if there is one, counts the stacks."""

    scores: Array
    """[..., tokens, max_answer]: `scores[i, n]` is token i's start logit plus token i + n's end logit.

    Where windows overlap it is the highest of them. It is -inf for a span that cannot be an answer.
    """
    null: Array
    """[...]: the lowest score of "no answer" in any window."""
    starts: Array
    """[tokens]: the offset in the passage at which each token starts."""
    ends: Array
    """[tokens]: the offset at which it ends."""
    words: Array
    """[tokens]: the number of its word."""
    example: Example

    def of(self, stack: int) -> Spans:
        """Return the spans under the stack with this number."""
        return self._replace(scores=self.scores[stack], null=self.null[stack])


def span_scores(windows: Windows, reading: Reading, max_answer: int) -> Spans:
    """Score every span of up to `max_answer` tokens, over all the windows of one example."""
    rows = slice(reading.rows.start, reading.rows.stop)
    head_lengths = windows.rows["head_length"][rows].tolist()
    first_tokens = windows.rows["passage"][rows].tolist()
    lengths = windows.rows["passage_length"][rows].tolist()

    passage = slice(first_tokens[0], first_tokens[-1] + lengths[-1])
    starts = windows.tokens["start"][passage]
    ends = windows.tokens["end"][passage]
    can_bound = ends > starts

    width = max(1, min(max_answer, max(lengths)))
    leading_shape = reading.logits[0].shape[:-2]
    scores = np.full((*leading_shape, len(starts), width), -np.inf, dtype=np.float32)
    for logits, head, first, length in zip(reading.logits, head_lengths, first_tokens, lengths, strict=True):
        part = slice(first - passage.start, first - passage.start + length)
        passage_logits = np.where(can_bound[part], logits[..., head : head + length], -np.inf)
        np.maximum(scores[..., part, :], pair_up(passage_logits, width), out=scores[..., part, :])

    null = np.min([logits[..., 0].sum(-1) for logits in reading.logits], axis=0)
    words = windows.tokens["word"][passage]
    return Spans(scores, null, starts, ends, words, windows.examples[reading.number])


def pair_up(logits: Array, width: int) -> Array:
    """Add each start logit to the `width` end logits from that token on.

    The logits are [..., 2, tokens], and the result is [..., tokens, width].
    """
    start, end = logits[..., 0, :], logits[..., 1, :]
    beyond_the_end = np.full((*end.shape[:-1], width), -np.inf, dtype=end.dtype)
    padded = np.concatenate([end, beyond_the_end], axis=-1)
    following_ends = np.lib.stride_tricks.sliding_window_view(padded, width, axis=-1)[..., :-1, :]
    scores: Array = start[..., None] + following_ends
    return scores


def ranked(scores: Array, most: int) -> tuple[Array, Array]:
    """Return the first and the last tokens of the `most` best spans in `scores`, which is [tokens, width].

    The best comes first, and of equal ones the earliest.
    """
    flat = scores.ravel()
    best = _highest(flat, most)
    possible = best[flat[best] > -np.inf]
    first, further = np.divmod(possible, scores.shape[-1])
    return first, first + further


def _highest(values: Array, most: int) -> Array:
    """Return the indices of the `most` highest values in falling order, without sorting all of them."""
    if most == 1 and values.size:
        return np.array([values.argmax()])
    if values.size > most:
        lowest_kept = np.partition(values, -most)[-most]
        candidates = np.flatnonzero(values >= lowest_kept)
    else:
        candidates = np.arange(values.size)
    return candidates[np.argsort(-values[candidates], kind="stable")][:most]
