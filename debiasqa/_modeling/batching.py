"""Grouping windows of similar length, and padding each group no further than its longest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from debiasqa._modeling.tokens import Ints
from debiasqa._modeling.windows import Windows

_POOL = 100
"""Training windows are sorted within pools of this many batches, so batches differ from epoch to epoch."""


class Batch(NamedTuple):
    """Tensors are [windows, tokens], but for `labels`, which is [windows, 2]."""

    input_ids: Tensor
    token_types: Tensor
    mask: Tensor
    sentence_index: Tensor
    word_index: Tensor
    can_bound: Tensor
    """True where an answer can start or end: in the passage, and not on a blank token."""
    labels: Tensor


def collate(windows: Windows, chosen: Ints) -> Batch:
    rows = {name: column[chosen, None] for name, column in windows.rows.items()}
    passage_stop = rows["head_length"] + rows["passage_length"]
    place = np.arange(passage_stop.max() + windows.tail_length)[None]
    mask = place < passage_stop + windows.tail_length
    source = np.select(
        [place < rows["head_length"], place < passage_stop, mask],
        [rows["head"] + place, windows.token_rows(chosen, place), 1 + place - passage_stop],
    )
    tokens = {name: torch.from_numpy(column[source]).long() for name, column in windows.tokens.items()}
    return Batch(
        input_ids=tokens["id"],
        token_types=tokens["type"],
        mask=torch.from_numpy(mask),
        sentence_index=tokens["sentence"],
        word_index=tokens["word"],
        can_bound=tokens["end"] > tokens["start"],
        labels=torch.from_numpy(np.hstack([rows["first"], rows["last"]])),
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
