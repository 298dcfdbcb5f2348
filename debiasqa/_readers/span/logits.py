"""Running a model over windows in batches, and handing back its logits question by question."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from debiasqa._progress import progress
from debiasqa._readers.span.batching import Array, Batch, collate, pieces, prediction_batches
from debiasqa._readers.span.windows import Windows

TOKEN_BUDGET = {"cpu": 1536, "cuda": 32768, "mps": 8192}
"""Tokens in a prediction batch. A CPU is fastest while a batch's activations stay in its cache."""
_CHUNK = 2048
"""The questions whose logits are held at once."""


class Reading(NamedTuple):
    """A model's logits for one question."""

    number: int
    """Of the example."""
    rows: range
    """Of its windows."""
    logits: list[Array]
    """For each window, [..., 2, tokens] without padding."""


def read(
    windows: Windows,
    model: Callable[[Batch[Array]], Array],
    *,
    device: str = "cpu",
    batch_limit: int | None = None,
    share: slice = slice(None),
    label: str | None = None,
) -> Iterator[Reading]:
    """Read a `share` of the examples, in order. `model` gives [..., windows, 2, tokens]."""
    by_example, lengths = windows.by_example(), windows.lengths
    with progress(label, sum(map(len, by_example[share]))) as advance:
        for chunk in pieces(np.arange(len(by_example))[share], _CHUNK):
            rows_of = {number: by_example[number] for number in chunk.tolist()}
            rows = np.array([row for some in rows_of.values() for row in some])
            by_row: dict[int, Array] = {}
            for batch in prediction_batches(lengths[rows], TOKEN_BUDGET[device], batch_limit):
                logits = model(collate(windows, rows[batch]))
                by_row |= {
                    row: logits[..., i, :, : lengths[row]] for i, row in enumerate(rows[batch].tolist())
                }
                advance(len(batch), "")
            for number, some in rows_of.items():
                yield Reading(number, some, [by_row[row] for row in some])
