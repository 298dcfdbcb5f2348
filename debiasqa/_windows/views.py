"""Reading a batch in several orders of its tokens, and joining the readings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from debiasqa._windows.batching import Array, Batch

Model = Callable[[list[int], Batch[Array]], Array]
"""Gives [stacks, windows, 2, tokens] for the stacks with these numbers."""


class _Pass(NamedTuple):
    """One pass of the model over some windows of a batch."""

    rows: Array
    """Which windows."""
    order: Array
    """[rows, tokens]: which token stands at each place."""
    stacks: list[int]
    """The numbers of the stacks that asked for it."""


def are_reorderings(orders: Array, batch: Batch[Array]) -> bool:
    """Tell whether each view has every token once, and moves only those of the passage."""
    places = np.arange(orders.shape[-1])
    if not (np.sort(orders) == places).all():
        return False
    stays = orders == places
    return bool(stays[:, batch.sentence_index < 0].all())


def mean_logits(model: Model, batch: Batch[Array], orders: Sequence[Array | None]) -> Array:
    """Return each stack's mean logits over its views, as [stacks, windows, 2, tokens].

    `orders` has each stack's views, or None for a stack that reads the batch once, as it is written.
    """
    windows, tokens = batch.mask.shape
    total = np.zeros((len(orders), windows, 2, tokens), dtype=np.float32)
    count = np.zeros_like(total)
    for rows, order, stacks in _plan_passes(orders, windows, tokens):
        cells = np.ix_(np.array(stacks), rows)
        total[cells] += read_view(partial(model, stacks), batch, rows, order)
        count[cells] += 1
    return total / count


def _plan_passes(orders: Sequence[Array | None], windows: int, tokens: int) -> list[_Pass]:
    """List the passes that the views need. Stacks that have a view in common share the pass over it."""
    as_written = np.broadcast_to(np.arange(tokens), (1, windows, tokens))
    passes: dict[bytes, _Pass] = {}
    for stack, views in enumerate(orders):
        for rows, order in distinct(as_written if views is None else views):
            key = rows.tobytes() + order.tobytes()
            if key not in passes:
                passes[key] = _Pass(rows, order, [])
            passes[key].stacks.append(stack)
    return list(passes.values())


def distinct(views: Array) -> Iterator[tuple[Array, Array]]:
    """Yield, for each view, the windows that no earlier view has in that order, and their orders."""
    for number, order in enumerate(views):
        differs = (views[:number] != order).any(-1)  # [earlier views, windows]
        rows = np.flatnonzero(differs.all(0))
        if len(rows):
            yield rows, order[rows]


def read_view(
    model: Callable[[Batch[Array]], Array], batch: Batch[Array], rows: Array, order: Array
) -> Array:
    """Read some windows in another order, and return their logits with the tokens back in place."""
    is_as_written = order.shape == batch.mask.shape and (order == np.arange(order.shape[1])).all()
    if is_as_written:
        return model(batch)
    logits = model(_reordered(batch, rows, order))
    back = np.argsort(order)[None, :, None]
    return np.take_along_axis(logits, back, axis=-1)


def _reordered(batch: Batch[Array], rows: Array, order: Array) -> Batch[Array]:
    """Return a batch of these windows with their tokens in `order`.

    Sentences and words are numbered anew, so that other plugins see the passage as the model does.
    """
    source = batch.source
    if source is not None:
        source = source._replace(rows=source.rows[rows])
    places = rows[:, None], order
    return Batch(
        input_ids=batch.input_ids[places],
        token_types=batch.token_types[places],
        mask=batch.mask[places],
        sentence_index=_renumbered(batch.sentence_index[places]),
        word_index=_renumbered(batch.word_index[places]),
        offsets=batch.offsets[places],
        labels=batch.labels[rows],
        source=source,
    )


def _renumbered(index: Array) -> Array:
    """Renumber each window's sentences or words from left to right, starting at its lowest number."""
    in_passage = index >= 0
    lowest = index.min(axis=1, keepdims=True, initial=index.max(), where=in_passage)
    starts_another = np.diff(index, prepend=-1) != 0
    return np.where(in_passage, lowest + np.cumsum(starts_another, axis=1) - 1, -1)
