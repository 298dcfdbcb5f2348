"""Reading a batch in several orders of its tokens, and joining the readings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from debiasqa._windows.batching import Array, Batch

Model = Callable[[list[int], Batch[Array]], Array]
"""Gives [stacks, windows, 2, tokens] for the stacks with these numbers."""


def are_reorderings(orders: Array, batch: Batch[Array]) -> bool:
    """Whether each view has every token once, and moves only the passage's."""
    places = np.arange(orders.shape[-1])
    return bool((np.sort(orders) == places).all() and (orders == places)[:, batch.sentence_index < 0].all())


def mean_logits(model: Model, batch: Batch[Array], orders: Sequence[Array | None]) -> Array:
    """Each stack's mean over its views. Stacks that have a view in common share the pass over it."""
    as_written = np.broadcast_to(np.arange(batch.mask.shape[1]), (1, *batch.mask.shape))
    passes: dict[bytes, tuple[Array, Array, list[int]]] = {}
    for number, views in enumerate(orders):
        for rows, order in distinct(as_written if views is None else views):
            passes.setdefault(rows.tobytes() + order.tobytes(), (rows, order, []))[2].append(number)
    total = np.zeros((len(orders), len(batch.mask), 2, batch.mask.shape[1]), dtype=np.float32)
    count = np.zeros_like(total)
    for rows, order, numbers in passes.values():
        cells = np.array(numbers)[:, None], rows
        total[cells] += read_view(partial(model, numbers), batch, rows, order)
        count[cells] += 1
    return total / count


def distinct(views: Array) -> Iterator[tuple[Array, Array]]:
    """For each view, the windows that it is new to, and its order of their tokens."""
    for number, order in enumerate(views):
        rows = np.flatnonzero((views[:number] != order).any(-1).all(0))
        if len(rows):
            yield rows, order[rows]


def read_view(
    model: Callable[[Batch[Array]], Array], batch: Batch[Array], rows: Array, order: Array
) -> Array:
    """The logits of some windows in another order, with the tokens back in place."""
    if order.shape == batch.mask.shape and (order == np.arange(order.shape[1])).all():
        return model(batch)
    back = np.argsort(order)[None, :, None]
    return np.take_along_axis(model(_reordered(batch, rows, order)), back, axis=-1)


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
