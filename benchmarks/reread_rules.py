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
from debiasqa._readers.reader import Request
from debiasqa._readers.span.answers import best_answer
from debiasqa._readers.span.batching import Array, can_bound, collate
from debiasqa._readers.span.logits import Reading
from debiasqa._readers.span.pytorch.checkpoint import Checkpoint
from debiasqa._readers.span.views import readings
from debiasqa._store.settings import Settings

_ALL = 64


def _spaced(most: int, logits: Array) -> Array:
    return logits[np.unique(np.arange(most) * len(logits) // most)]


_RULES: dict[str, tuple[int, Callable[[Array], Array]]] = {
    **{
        f"mean of logits, at most {most}": (most, lambda logits: logits.mean(0))
        for most in (1, 2, 3, 4, 6, 8, _ALL)
    },
    "mean of probabilities": (
        _ALL,
        lambda logits: logsumexp(log_softmax(logits, -1), 0) - np.log(len(logits)),
    ),
    "maximum": (_ALL, partial(np.max, axis=0)),
}


@click.command()
@click.argument("model")
@click.argument("data")
def main(model: str, data: str) -> None:
    """Read each window from every sentence once, and decode under each rule."""
    saved, examples = Checkpoint(model), load(data).examples
    given = {"plugins": "reread", "options": {"reread.max_readings": _ALL}}
    stack, network = saved.ready(saved.settings(Settings, given))
    stacks = [stack]
    windows = network.windower.cut(examples)
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    counts = []
    for number, rows in enumerate(windows.by_example()):
        each = []
        for row in rows:
            batch = collate(windows, np.array([row]))
            orders = network.views(stack, batch)
            assert orders is not None
            logits = np.stack([own[0] for _, own in readings(partial(network.logits, stacks), batch, orders)])
            each.append(
                np.where(can_bound(batch) | (np.arange(logits.shape[-1]) == 0), logits[:, 0], -np.inf)
            )
            counts.append(len(logits))
        for name, (most, join) in _RULES.items():
            reading = Reading(number, rows, [join(_spaced(most, logits))[None] for logits in each])
            texts[name][examples[number].id] = best_answer(
                network.spans(windows, reading, stacks)[0], Request()
            ).text
    figures = {}
    for name, (most, _) in _RULES.items():
        scores = score_examples(examples, texts[name])
        figures[name] = {part: round(scores[part]["f1"], 1) for part in ("first", "later", "all")}
        figures[name]["readings"] = round(float(np.minimum(counts, most).mean()), 1)
    print_json(figures)


if __name__ == "__main__":
    main()
