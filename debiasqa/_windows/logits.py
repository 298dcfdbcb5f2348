"""Running a model over windows in batches, and handing back its logits question by question."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from debiasqa._util.progress import progress
from debiasqa._windows.batching import Array, Batch, collate, pieces, prediction_batches
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import Windows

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
    threads: int = 0,
) -> Iterator[Reading]:
    """Read a `share` of the examples, in order. `model` gives [..., windows, 2, tokens].

    With `threads`, those take the batches, a chunk ahead of the caller. A device then has the next batch
    while the host collates, waits or decodes.
    """
    by_example, lengths = windows.by_example(), windows.lengths

    def start(chunk: Ints) -> tuple[Ints, Iterator[tuple[Ints, Array]]]:
        rows = np.array([row for number in chunk for row in by_example[number]])
        batches = [
            rows[batch] for batch in prediction_batches(lengths[rows], TOKEN_BUDGET[device], batch_limit)
        ]
        each = pool.map if threads and len(batches) > 1 else map
        return chunk, each(lambda batch: (batch, model(collate(windows, batch))), batches)

    pool = ThreadPoolExecutor(threads or 1)
    with progress(label, sum(map(len, by_example[share]))) as advance, ExitStack() as ending:
        ending.callback(pool.shutdown, cancel_futures=True)
        started = map(start, pieces(np.arange(len(by_example))[share], _CHUNK))
        # Pairing each chunk with the next starts that one early.
        for (chunk, batches), _ in pairwise(chain(started, [(np.arange(0), iter(()))])):
            by_row: dict[int, Array] = {}
            for rows, logits in batches:
                by_row |= {row: logits[..., i, :, : lengths[row]] for i, row in enumerate(rows.tolist())}
                advance(len(rows), "")
            for number in chunk.tolist():
                yield Reading(number, by_example[number], [by_row[row] for row in by_example[number]])
