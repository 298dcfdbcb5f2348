"""`python -m benchmarks.reread_rules MODEL DATA`: F1 and cost for ways to join the readings of `reread`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import click
import numpy as np
from scipy.special import log_softmax, logsumexp

from debiasqa._cli.output import print_json
from debiasqa._data.corpus import load
from debiasqa._evaluation.metrics import score_examples
from debiasqa._model.network import TorchNetwork
from debiasqa._plugins.stack import PluginStack
from debiasqa._readers.extractive.answers import best_answer
from debiasqa._readers.extractive.model import TorchModel
from debiasqa._readers.reader import Request
from debiasqa._store.settings import Settings
from debiasqa._windows.batching import Array, Batch, can_bound, collate
from debiasqa._windows.logits import Reading
from debiasqa._windows.views import distinct, read_view

_ALL = 64
"""A limit on the readings of a window that is high enough to take them all."""
_DEFAULT = 8
"""The plugin's own limit."""


class _Rule(NamedTuple):
    """A way to turn a window's logits, [readings, 2, tokens], into those that are decoded."""

    take: Callable[[Array], Array]
    """Which readings it uses."""
    join: Callable[[Array], Array]
    """How it joins them."""


def _spaced(most: int, logits: Array) -> Array:
    """Take at most this many readings, evenly spaced."""
    return logits[np.unique(np.arange(most) * len(logits) // most)]


def _until_agreed(first: int, logits: Array) -> Array:
    """Take the first readings alone if they have the same best start and end, and otherwise the default's."""
    best = _spaced(first, logits).argmax(-1)
    agreed = (best == best[0]).all()
    return _spaced(first if agreed else _DEFAULT, logits)


def _until_sure(probability: float, logits: Array) -> Array:
    """Take one reading alone if it is that sure of its start and end, and otherwise the default's."""
    sure = np.exp(log_softmax(logits[0], -1).max(-1).sum()) >= probability
    return _spaced(1 if sure else _DEFAULT, logits)


def _mean(logits: Array) -> Array:
    return np.asarray(logits.mean(0))


def _mean_of_probabilities(logits: Array) -> Array:
    return np.asarray(logsumexp(log_softmax(logits, -1), 0) - np.log(len(logits)))


def _rules() -> dict[str, _Rule]:
    rules = {}
    for most in (1, 2, 3, 4, 6, 8, _ALL):
        rules[f"mean of logits, at most {most}"] = _Rule(partial(_spaced, most), _mean)
    rules["stop if two readings agree"] = _Rule(partial(_until_agreed, 2), _mean)
    for probability in (0.1, 0.2, 0.3, 0.5):
        rules[f"stop if the first has {probability}"] = _Rule(partial(_until_sure, probability), _mean)
    rules["mean of probabilities"] = _Rule(partial(_spaced, _ALL), _mean_of_probabilities)
    rules["maximum"] = _Rule(partial(_spaced, _ALL), partial(np.max, axis=0))
    return rules


def _read_every_view(network: TorchNetwork, stack: PluginStack, batch: Batch[Array]) -> Array:
    """Return the logits of a batch of one window, as [readings, 2, tokens]."""
    orders = network.views(stack, batch)
    assert orders is not None
    model = partial(network.logits, [stack])
    # Each reading has one stack and one window.
    logits = np.stack([read_view(model, batch, rows, order)[0, 0] for rows, order in distinct(orders)])
    is_no_answer = np.arange(logits.shape[-1]) == 0
    return np.where(can_bound(batch) | is_no_answer, logits, -np.inf)


@click.command()
@click.argument("model")
@click.argument("data")
def main(model: str, data: str) -> None:
    """Read each window from every sentence once, and decode under each rule."""
    saved = TorchModel(model)
    examples = load(data).examples
    given = {"plugins": "reread", "options": {"reread.max_readings": _ALL}}
    stack, network = saved.ready(saved.settings(Settings, given))
    windows = network.windower.cut(examples)

    rules = _rules()
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    counts: dict[str, list[int]] = defaultdict(list)
    for number, rows in enumerate(windows.by_example()):
        by_window = [_read_every_view(network, stack, collate(windows, np.array([row]))) for row in rows]
        for name, rule in rules.items():
            taken = [rule.take(logits) for logits in by_window]
            counts[name] += [len(logits) for logits in taken]
            reading = Reading(number, rows, [rule.join(logits)[None] for logits in taken])
            [spans] = network.spans(windows, reading, [stack])
            texts[name][examples[number].id] = best_answer(spans, Request()).text

    figures = {}
    for name in rules:
        scores = score_examples(examples, texts[name])
        parts = [part for part in ("first", "later", "all") if scores[part]["n"]]
        figures[name] = {part: round(scores[part]["f1"], 1) for part in parts}
        figures[name]["readings"] = round(float(np.mean(counts[name])), 1)
    print_json(figures)


if __name__ == "__main__":
    main()
