"""Grouping windows of similar length, and padding each group no further than its longest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from debiasqa._data.example import Example
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import PADDING_ROW, TAIL_ROW, Windows

A = TypeVar("A")
B = TypeVar("B")
Array = NDArray[Any]

_POOL = 100
"""Training windows are sorted within pools of this many batches, so batches differ from epoch to epoch."""


class Source(NamedTuple):
    """The windows that a batch was made from. It is never moved to a device."""

    windows: Windows
    rows: Ints

    @property
    def examples(self) -> tuple[Example, ...]:
        """Return each window's example."""
        numbers = self.windows.rows["example"][self.rows].tolist()
        return tuple(self.windows.examples[number] for number in numbers)


class Batch(NamedTuple, Generic[A]):
    """Padded windows, as NumPy arrays or as tensors on a device. Each is [windows, tokens] unless stated."""

    input_ids: A
    token_types: A
    mask: A
    sentence_index: A
    word_index: A
    offsets: A
    """[windows, tokens, 2]: characters of the passage, or -1 outside it."""
    labels: A
    """[windows, 2]: the answer's first and last token, or 0 and 0 for "no answer"."""
    source: Source | None = None

    def map(self, change: Callable[[A], B]) -> Batch[B]:
        """Return the batch with `change` applied to each of its arrays."""
        return Batch(
            input_ids=change(self.input_ids),
            token_types=change(self.token_types),
            mask=change(self.mask),
            sentence_index=change(self.sentence_index),
            word_index=change(self.word_index),
            offsets=change(self.offsets),
            labels=change(self.labels),
            source=self.source,
        )


def can_bound(batch: Batch[Array]) -> Array:
    """Mark the tokens on which an answer can start or end: those of the passage that are not blank."""
    return batch.offsets[..., 1] > batch.offsets[..., 0]


def collate(windows: Windows, indices: Ints) -> Batch[Array]:
    """Make a batch of the windows with these indices, padded to the longest of them."""
    rows = {name: column[indices, None] for name, column in windows.rows.items()}
    passage_stop = rows["head_length"] + rows["passage_length"]
    places = np.arange(passage_stop.max() + windows.tail_length)[None]
    mask = places < passage_stop + windows.tail_length

    # Find each place's row in the table of tokens. The first condition that holds decides.
    in_head = rows["head"] + places
    in_passage = windows.token_rows(indices, places)
    in_tail = TAIL_ROW + places - passage_stop
    token_rows = np.select(
        [places < rows["head_length"], places < passage_stop, mask],
        [in_head, in_passage, in_tail],
        default=PADDING_ROW,
    )
    tokens = {name: column[token_rows].astype(np.int64) for name, column in windows.tokens.items()}
    return Batch(
        input_ids=tokens["id"],
        token_types=tokens["type"],
        mask=mask,
        sentence_index=tokens["sentence"],
        word_index=tokens["word"],
        offsets=np.stack([tokens["start"], tokens["end"]], axis=-1),
        labels=np.hstack([rows["first"], rows["last"]]),
        source=Source(windows, indices),
    )


def training_batches(lengths: Ints, size: int, seed: int, epoch: int) -> list[Ints]:
    """Return one epoch's batches, in random order. Every window is in exactly one."""
    rng = np.random.default_rng([seed, epoch])
    batches = []
    for pool in pieces(rng.permutation(len(lengths)), size * _POOL):
        by_length = pool[np.argsort(lengths[pool], kind="stable")]
        batches += pieces(by_length, size)
    return [batches[number] for number in rng.permutation(len(batches))]


def prediction_batches(lengths: Ints, token_budget: int, max_size: int | None) -> list[Ints]:
    """Return batches of at most `token_budget` tokens and `max_size` windows.

    The longest windows come first, so that a lack of memory shows at once.
    """
    remaining = np.argsort(-lengths, kind="stable")
    batches: list[Ints] = []
    while len(remaining):
        longest = int(lengths[remaining[0]])
        size = max(1, token_budget // longest)
        if max_size:
            size = min(size, max_size)
        batches.append(remaining[:size])
        remaining = remaining[size:]
    return batches


def pieces(indices: Ints, size: int) -> list[Ints]:
    """Split `indices` into consecutive pieces of `size`. The last may be shorter."""
    return [indices[start : start + size] for start in range(0, len(indices), size)]
