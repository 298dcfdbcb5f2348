"""Running a model over windows in batches, and handing back its logits question by question."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from debiasqa._util.progress import progress
from debiasqa._windows.batching import Array, Batch, collate, pieces, prediction_batches
from debiasqa._windows.tokens import Ints
from debiasqa._windows.windows import Windows

TOKEN_BUDGET = {"cpu": 1536, "cuda": 32768, "mps": 8192}
"""Tokens in a prediction batch. A CPU is fastest while a batch's activations stay in its cache."""
QUESTIONS_AT_ONCE = 2048
"""The questions whose windows are batched together, and whose logits are held at once."""


class Reading(NamedTuple):
    """A model's logits for one question."""

    number: int
    """The example's index."""
    rows: range
    """The indices of its windows."""
    logits: list[Array]
    """For each window, [..., 2, tokens] without padding."""


class _Chunk(NamedTuple):
    """Some examples whose batches have been started."""

    numbers: Ints
    """The examples' indices."""
    results: Iterator[tuple[Ints, Array]]
    """For each batch, the indices of its windows and their logits."""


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
    """Yield the logits of a `share` of the examples, in order. `model` gives [..., windows, 2, tokens].

    With `threads`, those run the batches, a chunk ahead of the caller. A device then has the next batch
    while the host collates, waits or decodes.
    """
    by_example = windows.by_example()
    lengths = windows.lengths
    pool = ThreadPoolExecutor(threads or 1)

    def run_batch(rows: Ints) -> tuple[Ints, Array]:
        return rows, model(collate(windows, rows))

    def start_chunk(numbers: Ints) -> _Chunk:
        rows = np.array([row for number in numbers for row in by_example[number]])
        groups = prediction_batches(lengths[rows], TOKEN_BUDGET[device], batch_limit)
        batches = [rows[group] for group in groups]
        if threads and len(batches) > 1:
            return _Chunk(numbers, pool.map(run_batch, batches))
        return _Chunk(numbers, map(run_batch, batches))

    chosen = np.arange(len(by_example))[share]
    with progress(label, sum(len(rows) for rows in by_example[share])) as advance:
        try:
            for chunk in _one_ahead(map(start_chunk, pieces(chosen, QUESTIONS_AT_ONCE))):
                by_row: dict[int, Array] = {}
                for rows, logits in chunk.results:
                    for place, row in enumerate(rows.tolist()):
                        by_row[row] = logits[..., place, :, : lengths[row]]
                    advance(len(rows), "")
                for number in chunk.numbers.tolist():
                    yield Reading(number, by_example[number], [by_row[row] for row in by_example[number]])
        finally:
            pool.shutdown(cancel_futures=True)


def _one_ahead(chunks: Iterator[_Chunk]) -> Iterator[_Chunk]:
    """Yield each chunk only once the next has been started."""
    current = next(chunks, None)
    while current is not None:
        following = next(chunks, None)
        yield current
        current = following
