"""`python -m benchmarks.reread_rules MODEL DATA`: F1 and cost for ways to join the readings of `reread`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import click
import numpy as np
from scipy.special import log_softmax, logsumexp

from debiasqa._cli.output import print_json
from debiasqa._data.corpus import load
from debiasqa._evaluation.metrics import score_examples
from debiasqa._readers.extractive.answers import best_answer
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.reader import Request
from debiasqa._store.settings import Settings
from debiasqa._windows.batching import Array, can_bound, collate
from debiasqa._windows.logits import Reading
from debiasqa._windows.views import distinct, read_view

_ALL = 64


def _spaced(most: int, logits: Array) -> Array:
    return logits[np.unique(np.arange(most) * len(logits) // most)]


def _until_agreed(first: int, logits: Array) -> Array:
    """The first readings alone if they have the same best start and end, and otherwise the default's."""
    best = _spaced(first, logits).argmax(-1)
    return _spaced(first if (best == best[0]).all() else 8, logits)


def _until_sure(probability: float, logits: Array) -> Array:
    """One reading alone if it is that sure of its start and end, and otherwise the default's."""
    sure = np.exp(log_softmax(logits[0], -1).max(-1).sum()) >= probability
    return _spaced(1 if sure else 8, logits)


def _mean(logits: Array) -> Array:
    return np.asarray(logits.mean(0))


_RULES: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    **{
        f"mean of logits, at most {most}": (partial(_spaced, most), _mean)
        for most in (1, 2, 3, 4, 6, 8, _ALL)
    },
    "stop if two readings agree": (partial(_until_agreed, 2), _mean),
    **{f"stop if the first has {p}": (partial(_until_sure, p), _mean) for p in (0.1, 0.2, 0.3, 0.5)},
    "mean of probabilities": (
        partial(_spaced, _ALL),
        lambda logits: logsumexp(log_softmax(logits, -1), 0) - np.log(len(logits)),
    ),
    "maximum": (partial(_spaced, _ALL), partial(np.max, axis=0)),
}
"""Which readings each rule takes, and how it joins them."""


@click.command()
@click.argument("model")
@click.argument("data")
def main(model: str, data: str) -> None:
    """Read each window from every sentence once, and decode under each rule."""
    saved, examples = TorchModel(model), load(data).examples
    given = {"plugins": "reread", "options": {"reread.max_readings": _ALL}}
    stack, network = saved.ready(saved.settings(Settings, given))
    stacks = [stack]
    windows = network.windower.cut(examples)
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    counts: dict[str, list[int]] = defaultdict(list)
    for number, rows in enumerate(windows.by_example()):
        each = []
        for row in rows:
            batch = collate(windows, np.array([row]))
            orders = network.views(stack, batch)
            assert orders is not None
            read = partial(read_view, partial(network.logits, stacks), batch)
            logits = np.stack([read(*view)[0] for view in distinct(orders)])
            each.append(
                np.where(can_bound(batch) | (np.arange(logits.shape[-1]) == 0), logits[:, 0], -np.inf)
            )
        for name, (take, join) in _RULES.items():
            taken = list(map(take, each))
            counts[name] += map(len, taken)
            reading = Reading(number, rows, [join(logits)[None] for logits in taken])
            texts[name][examples[number].id] = best_answer(
                network.spans(windows, reading, stacks)[0], Request()
            ).text
    figures = {}
    for name in _RULES:
        scores = score_examples(examples, texts[name])
        parts = [part for part in ("first", "later", "all") if scores[part]["n"]]
        figures[name] = {part: round(scores[part]["f1"], 1) for part in parts}
        figures[name]["readings"] = round(float(np.mean(counts[name])), 1)
    print_json(figures)


if __name__ == "__main__":
    main()
