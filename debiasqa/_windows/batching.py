"""Grouping windows of similar length, and padding each group no further than its longest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from debiasqa._data.example import Example
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import Windows

A = TypeVar("A")
B = TypeVar("B")
Array = NDArray[Any]

_POOL = 100
"""Training windows are sorted within pools of this many batches, so batches differ from epoch to epoch."""


class Source(NamedTuple):
    """Which windows a batch holds. It stays on the host."""

    windows: Windows
    rows: Ints

    @property
    def examples(self) -> tuple[Example, ...]:
        return tuple(self.windows.examples[n] for n in self.windows.rows["example"][self.rows].tolist())


class Batch(NamedTuple, Generic[A]):
    """NumPy arrays, or tensors on a device. They are [windows, tokens] unless stated."""

    input_ids: A
    token_types: A
    mask: A
    sentence_index: A
    word_index: A
    offsets: A
    """[windows, tokens, 2]: characters of the passage, or -1 outside it."""
    labels: A
    """[windows, 2]"""
    source: Source | None = None

    def map(self, change: Callable[[A], B]) -> Batch[B]:
        return Batch._make([*map(change, self[:-1]), self.source])


def can_bound(batch: Batch[Array]) -> Array:
    """True where an answer can start or end: in the passage, and not on a blank token."""
    return batch.offsets[..., 1] > batch.offsets[..., 0]


def collate(windows: Windows, indices: Ints) -> Batch[Array]:
    rows = {name: column[indices, None] for name, column in windows.rows.items()}
    passage_stop = rows["head_length"] + rows["passage_length"]
    place = np.arange(passage_stop.max() + windows.tail_length)[None]
    mask = place < passage_stop + windows.tail_length
    source = np.select(
        [place < rows["head_length"], place < passage_stop, mask],
        [rows["head"] + place, windows.token_rows(indices, place), 1 + place - passage_stop],
    )
    tokens = {name: column[source].astype(np.int64) for name, column in windows.tokens.items()}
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
    """One epoch's batches, in random order. Every window is in exactly one."""
    random = np.random.default_rng([seed, epoch])
    batches = []
    for pool in pieces(random.permutation(len(lengths)), size * _POOL):
        batches += pieces(pool[np.argsort(lengths[pool], kind="stable")], size)
    return [batches[i] for i in random.permutation(len(batches))]


def prediction_batches(lengths: Ints, token_budget: int, max_size: int | None) -> list[Ints]:
    """Batches of at most `token_budget` tokens. The longest come first, so a lack of memory shows at once."""
    order = np.argsort(-lengths, kind="stable")
    batches: list[Ints] = []
    while len(order):
        size = min(max(1, token_budget // int(lengths[order[0]])), max_size or len(order))
        batches.append(order[:size])
        order = order[size:]
    return batches


def pieces(indices: Ints, size: int) -> list[Ints]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
