"""Reading a batch in several orders of its tokens, and joining the readings."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from debiasqa._readers.span.batching import Array, Batch

Model = Callable[[Batch[Array]], Array]
"""Gives [stacks, windows, 2, tokens]."""


def are_reorderings(orders: Array, batch: Batch[Array]) -> bool:
    """Whether each view has every token once, and moves only the passage's."""
    places = np.arange(orders.shape[-1])
    return bool((np.sort(orders) == places).all() and (orders == places)[:, batch.sentence_index < 0].all())


def readings(model: Model, batch: Batch[Array], orders: Array) -> Iterator[tuple[Array, Array]]:
    """For each view, the windows that it is new to, and their logits with the tokens back in place."""
    for number, order in enumerate(orders):
        rows = np.flatnonzero((orders[:number] != order).any(-1).all(0))
        if len(rows):
            back = np.argsort(order[rows])[None, :, None]
            yield rows, np.take_along_axis(model(_reordered(batch, rows, order[rows])), back, axis=-1)


def mean_logits(model: Model, batch: Batch[Array], orders: Array) -> Array:
    each = readings(model, batch, orders)
    _, total = next(each)
    count = np.ones(len(batch.mask), dtype=total.dtype)
    for rows, logits in each:
        total[:, rows] += logits
        count[rows] += 1
    return total / count[:, None, None]


def _reordered(batch: Batch[Array], rows: Array, order: Array) -> Batch[Array]:
    """Sentences and words are numbered anew, so that other plugins see the passage as the model does."""
    places = rows[:, None], order
    return Batch(
        input_ids=batch.input_ids[places],
        token_types=batch.token_types[places],
        mask=batch.mask[places],
        sentence_index=_renumbered(batch.sentence_index[places]),
        word_index=_renumbered(batch.word_index[places]),
        offsets=batch.offsets[places],
        labels=batch.labels[rows],
        source=batch.source and batch.source._replace(rows=batch.source.rows[rows]),
    )


def _renumbered(index: Array) -> Array:
    inside = index >= 0
    first = index.min(axis=1, keepdims=True, initial=index.max(), where=inside)
    return np.where(inside, first + np.cumsum(np.diff(index, prepend=-1) != 0, axis=1) - 1, -1)
